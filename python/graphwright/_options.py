"""The keywords that several functions share: their types, their defaults, and the checks of their values."""

from __future__ import annotations

import difflib
import math
import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, get_args

from ._arrays import Feed, Packed, pack_feed
from ._errors import UsageError
from ._models import FilePath
from ._timers import Timer

if TYPE_CHECKING:
    from .rules import Rule

Level: TypeAlias = Literal["disable", "basic", "extended", "all", 0, 1, 2, 3]
Engine: TypeAlias = Literal["native", "ort"]
Target: TypeAlias = Literal[
    "any", "ort-cpu", "ort-cuda", "ort-web", "tensorrt", "coreml", "openvino", "opencv", "tract", "native"
]
Names: TypeAlias = str | Iterable[str]
Samples: TypeAlias = Feed | FilePath | Iterable[Feed | FilePath]


class PassOptions(TypedDict, total=False):
    """Which passes run, and within what limits.

    Attributes:
        target: Where the result will run; "any" by default.
        passes: Run only these passes.
        skip: Leave these passes out.
        rules: Rules of your own, from `graphwright.rules`.
        exact: Run only the passes that do not change how numbers round.
        freeze_initializers: Treat inputs that have a default as constants.
        growth_budget: How much folding may add to the weights, in bytes or as in "16M".
        block_size: Channels per block at level "all": 8 for AVX2, 16 for AVX-512.
        keep: Leave these nodes as they are; `*` stands for any text.
        stop_after: Stop after this many rewrites, as `explain` numbers them.
        binary_masks: Vouch that attention masks hold only 0 and 1.
        nonempty_inputs: Vouch that no batch or sequence is empty.
        tuning: Repeat the choices that `save_tuning` has saved in this file.
    """

    target: Target
    passes: Names
    skip: Names
    rules: Iterable[Rule]
    exact: bool
    freeze_initializers: bool
    growth_budget: int | str | None
    block_size: int | None
    keep: Names
    stop_after: int | None
    binary_masks: bool
    nonempty_inputs: bool
    tuning: FilePath | None


class CheckOptions(TypedDict, total=False):
    """How outputs are compared.

    Attributes:
        engine: "ort" or "native". By default it is the first of these that runs the model.
        threads: Threads for each run.
        inputs: Inputs to use instead of generated ones: a dictionary of arrays, a file, a folder, or several of these.
        seed: The seed of generated inputs.
        ranges: The least and greatest value of generated inputs, by name.
        tolerance: The relative difference allowed in floating-point outputs. By default it goes by element type.
    """

    engine: Engine | None
    threads: int | None
    inputs: Samples | None
    seed: int
    ranges: Mapping[str, tuple[float, float]]
    tolerance: float | None


class LevelsOptions(PassOptions, CheckOptions, total=False):
    """The keywords of `levels`."""


class OptimizeOptions(PassOptions, CheckOptions, total=False):
    """The keywords of `optimize`, which describes them."""

    level: Level
    opset: int | None
    verify: bool
    tune: bool
    tune_seconds: float | None
    timer: Timer | Sequence[str] | None
    save_tuning: FilePath | None
    prove: bool
    dims: Mapping[str, int]
    shapes: Mapping[str, Sequence[int]]
    dynamic_batch: str | None
    inputs_at: Names
    outputs_at: Names
    expose: Names
    rename: Mapping[str, str]
    image_input: Mapping[str, str]
    mean: float | Iterable[float] | None
    std: float | Iterable[float] | None
    strip: bool
    metadata: Mapping[str, str | None]
    denote: Mapping[str, str | None]
    fp16: bool
    fp16_interface: bool
    keep_fp32: Names
    max_loss: float | None
    dump: FilePath | None
    save_case: FilePath | None


class QuantizeOptions(PassOptions, total=False):
    """The keywords of `quantize`, which describes them."""

    scheme: Literal["static", "dynamic", "weights"] | None
    bits: Literal[4, 8] | None
    group_size: int | None
    max_loss: float | None
    method: Literal["min-max", "percentile", "entropy", "mse"]
    percentile: float | None
    form: Literal["compact", "tensorrt"]
    exclude: Names
    evaluate: Samples | None
    cache: FilePath | None
    save_cache: FilePath | None
    tensorrt_table: FilePath | None
    tensorrt_version: int
    engine: Engine | None
    threads: int | None


class MergeOptions(CheckOptions, total=False):
    """The keywords of `merge`, which describes them."""

    keep_outputs: bool
    opset: int | None
    verify: bool
    dims: Mapping[str, int]
    shapes: Mapping[str, Sequence[int]]


class RepairOptions(CheckOptions, total=False):
    """The keywords of `portable` with `fix=True`."""

    target: Target
    block_size: int | None
    verify: bool


class Keywords:
    """The keywords of one call. Each getter checks a value, and takes None as not given."""

    def __init__(self, function: str, given: Mapping[str, object], known: Iterable[str]) -> None:
        self._given: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        known = list(known)
        for name in given:
            if name not in known:
                advice = "".join(f"; did you mean {near!r}?" for near in difflib.get_close_matches(name, known, 1))
                raise TypeError(f"{function}() got an unexpected keyword argument {name!r}{advice}")

    def need(self, names: Iterable[str], is_met: bool, condition: str) -> None:
        """Refuses keywords that would have no effect."""
        for name in names:
            if not is_met and self._given.get(name, False) is not False:
                raise UsageError(f"`{name}=` needs {condition}")

    def flag(self, name: str) -> bool:
        value = self._given.get(name, False)
        if value not in (True, False):
            raise TypeError(f"`{name}=` must be True or False, not {value!r}")
        return bool(value)

    def count(self, name: str, least: int = 0) -> int | None:
        return whole(name, self._given[name], least) if name in self._given else None

    def number(self, name: str) -> float | None:
        return _finite(name, self._given[name]) if name in self._given else None

    def text(self, name: str) -> str | None:
        return _text(name, self._given[name]) if name in self._given else None

    def choice(self, name: str, *choices: str) -> str:
        """One of the choices, the first being the default."""
        value: str = self._given.get(name, choices[0])
        if value not in choices:
            raise UsageError(f"`{name}=` must be one of {', '.join(map(repr, choices))}, not {value!r}")
        return value

    def optional_choice(self, name: str, *choices: str) -> str | None:
        return self.choice(name, *choices) if name in self._given else None

    def each(self, name: str) -> list[Any]:
        """One value, or any number of them."""
        value = self._given.get(name, ())
        return list(value) if _is_collection(value) else [value]

    def names(self, name: str) -> list[str]:
        return [_text(name, item) for item in self.each(name)]

    def counts(self, name: str, least: int = 0) -> list[int]:
        return [whole(name, item, least) for item in self.each(name)]

    def numbers(self, name: str) -> list[float]:
        return [_finite(name, item) for item in self.each(name)]

    def pairs(self, name: str) -> list[tuple[str, str]]:
        """Pairs of strings, from a dictionary or as they are."""
        pairs = self.entries(name) if isinstance(self._given.get(name), Mapping) else self.each(name)
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise TypeError(f"`{name}=` must be a dictionary, or pairs of strings")
        return [(_text(name, first), _text(name, second)) for first, second in pairs]

    def path(self, name: str) -> str | None:
        return os.fspath(self._given[name]) if name in self._given else None

    def entries(self, name: str) -> list[tuple[str, Any]]:
        value = self._given.get(name, {})
        if not isinstance(value, Mapping):
            raise TypeError(f"`{name}=` must be a dictionary, not {type(value).__name__}")
        return [(_text(name, key), item) for key, item in value.items()]

    def texts(self, name: str) -> list[tuple[str, str | None]]:
        return [(key, None if value is None else _text(name, value)) for key, value in self.entries(name)]

    def samples(self, name: str) -> list[dict[str, Packed] | str]:
        """Copies each set of inputs as it comes, since a loader may fill the same arrays again."""
        if name not in self._given:
            return []
        value = self._given[name]
        items = [value] if isinstance(value, Mapping) or not _is_collection(value) else value
        samples = [os.fspath(item) if isinstance(item, str | os.PathLike) else pack_feed(item) for item in items]
        if not samples:
            raise UsageError(f"`{name}=` holds no inputs")
        return samples

    def sizes(self) -> dict[str, object]:
        """`dims` and `shapes`."""
        return {
            "dims": [(name, whole("dims", size)) for name, size in self.entries("dims")],
            "shapes": [(name, [whole("shapes", size) for size in shape]) for name, shape in self.entries("shapes")],
        }

    def level(self, default: Level) -> str:
        level = self._given.get("level", default)
        return str(level) if type(level) is int else _text("level", level)

    def passes(self, default_level: Level) -> dict[str, object]:
        """`level` and the `PassOptions`."""
        budget, rules = self._given.get("growth_budget"), self._given.get("rules", ())
        return {
            "level": self.level(default_level),
            "target": self.target(),
            "tuning": self.path("tuning"),
            "rules": list(rules) if _is_collection(rules) else [rules],
            "growth_budget": None if budget is None else byte_size("growth_budget", budget),
            **{name: self.names(name) for name in ("passes", "skip", "keep")},
            **{name: self.flag(name) for name in ("exact", "freeze_initializers", "binary_masks", "nonempty_inputs")},
            "prove": self.flag("prove"),
            **{name: self.count(name) for name in ("block_size", "stop_after")},
        }

    def target(self) -> str:
        return self.choice("target", *get_args(Target))

    def tuning(self) -> dict[str, object]:
        """`tune`, and the keywords that go with it."""
        tune, seconds, timer = self.flag("tune"), self.number("tune_seconds"), self._given.get("timer")
        self.need(("tune_seconds", "timer", "save_tuning"), tune, "`tune=True`")
        self.need(("tune",), not self.flag("fp16"), "a call of its own, after the one with `fp16=True`")
        if seconds is not None and seconds <= 0:
            raise UsageError(f"`tune_seconds=` must be above 0, not {seconds}")
        timer = timer if callable(timer) else self.names("timer")
        return {"tune": tune, "tune_seconds": seconds, "timer": timer, "save_tuning": self.path("save_tuning")}

    def engine(self) -> dict[str, object]:
        """`engine` and `threads`."""
        return {"engine": self.text("engine"), "threads": self.count("threads", least=1)}

    def comparing(self) -> dict[str, object]:
        """The `CheckOptions`."""
        self.need(("seed", "ranges"), "inputs" not in self._given, "generated inputs, so it cannot go with `inputs=`")
        tolerance = self.number("tolerance")
        if tolerance is not None and tolerance < 0:
            raise UsageError(f"`tolerance=` must be 0 or more, not {tolerance}")
        return {
            **self.engine(),
            "tolerance": tolerance,
            "inputs": self.samples("inputs"),
            "seed": self.count("seed") or 0,
            "ranges": [(name, *_bounds(bounds)) for name, bounds in self.entries("ranges")],
            "fp16": False,
            "answers_only": False,
            "provider": None,
            "dims": [],
            "shapes": [],
        }


def whole(name: str, value: Any, least: int = 0) -> int:  # noqa: ANN401
    """An integer that the core can hold."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"`{name}=` takes whole numbers, not {value!r}")
    if not least <= (number := operator.index(value)) < 1 << 63:
        raise UsageError(f"`{name}=` takes numbers from {least} up to 2**63, not {number}")
    return number


def byte_size(name: str, value: object) -> int:
    """Reads 4096, "512K" or "1.5GB"."""
    if not isinstance(value, str):
        return whole(name, value)
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])I?)?B?", value.strip().upper())
    if found is None:
        raise UsageError(f"`{name}=` must be a size such as 4096, '512K' or '16MB', not {value!r}")
    return whole(name, int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")))


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"`{name}=` takes strings, not {value!r}")
    return value


def _finite(name: str, value: Any) -> float:  # noqa: ANN401
    if not hasattr(value, "__float__"):
        raise TypeError(f"`{name}=` takes numbers, not {value!r}")
    if not math.isfinite(value):
        raise UsageError(f"`{name}=` takes finite numbers, not {value}")
    return float(value)


def _bounds(value: object) -> list[float]:
    bounds = [_finite("ranges", bound) for bound in value] if isinstance(value, Iterable) else []
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise UsageError(f"`ranges=` takes a least and a greatest value for each input, not {value!r}")
    return bounds
