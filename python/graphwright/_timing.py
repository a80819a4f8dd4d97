"""Timing models, and making inputs to run them on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from . import _native
from ._arrays import Feed
from ._models import FilePath, ModelLike, read
from ._options import Engine, Keywords, Level, PassOptions
from ._providers import ProviderOptions, provider_in
from .results import Benchmark

if TYPE_CHECKING:
    from typing_extensions import Unpack


class BenchOptions(PassOptions, ProviderOptions, total=False):
    """The keywords of `bench`, which describes them."""

    level: Level | Iterable[Level]
    engine: Engine | Iterable[Engine]
    engine_optimizes: bool
    batch: int | Iterable[int]
    threads: int | None
    rounds: int | None
    round_time: int | None
    profile: bool
    inputs: Feed | FilePath | None
    seed: int
    dims: Mapping[str, int]
    shapes: Mapping[str, Sequence[int]]


def bench(model: ModelLike, *others: ModelLike, **options: Unpack[BenchOptions]) -> Benchmark:
    """Times models, levels, engines and batch sizes on equal terms, as `graphwright bench` does.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        *others: Further models, each of which is compared with the first at the same level.
        level: The levels to time, beside the baseline "disable"; "all" by default.
        engine: "native" (the default), "ort", or both.
        engine_optimizes: Have ONNX Runtime optimize the original at each level itself.
        batch: Sizes for the first axis of the inputs.
        threads: Threads for each run; 1 by default.
        rounds: How many times each row is measured; 9 by default.
        round_time: The milliseconds that one measurement runs for; 100 by default.
        profile: Also time each step of the native engine.
        inputs: The inputs of one run, as a dictionary of arrays or a file, in place of generated ones.
        seed: The seed of generated inputs.
        dims: The sizes of named dimensions in generated inputs.
        shapes: The shapes of generated inputs.
        **options: Also the `PassOptions` and the `ProviderOptions`.
    """
    keywords: dict[str, object] = dict(options)
    lists = Keywords("bench", {name: keywords.pop(name, None) for name in ("level", "engine")}, ("level", "engine"))
    given = Keywords("bench", keywords, BenchOptions.__annotations__)
    given.need(("dims", "shapes", "batch"), options.get("inputs") is None, "generated inputs, so not `inputs=`")
    engines = lists.names("engine") or ["native"]
    job = {
        "levels": [str(level) for level in lists.each("level")] or ["all"],
        "engines": engines,
        "batches": given.counts("batch", least=1),
        "rounds": given.count("rounds", least=1),
        "round_time": given.count("round_time"),
        **{name: given.flag(name) for name in ("engine_optimizes", "profile")},
    }
    inputs = given.comparing() | given.sizes() | {"provider": provider_in(given, engines)}
    labelled = [
        (os.fspath(each) if isinstance(each, str | os.PathLike) else f"model {number}", read(each))
        for number, each in enumerate((model, *others), 1)
    ]
    return Benchmark._of(_native.benchmark(labelled, job, given.passes("disable"), inputs))


def generate_inputs(
    model: ModelLike,
    *,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, NDArray[Any]]:
    """Makes the inputs that `graphwright run` uses if it is given none: masks are masks, and indices are in range.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        seed: The same seed gives the same inputs on every machine.
        dims: The sizes of named dimensions.
        shapes: Whole shapes, by input.
        ranges: The least and greatest value, by input.
    """
    own = {"seed": seed, "dims": dims, "shapes": shapes, "ranges": ranges}
    given = Keywords("generate_inputs", own, own)
    return _native.generate_inputs(read(model), given.comparing() | given.sizes())
