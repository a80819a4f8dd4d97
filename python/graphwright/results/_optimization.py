"""The results of `optimize` and `levels`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from .. import _html
from .._errors import in_keywords
from ._base import Json, Result, record
from ._checks import Portability, Verification, verification_in
from ._proof import proof_in


@dataclass(frozen=True)
class Census:
    """What a model is made of. Constant nodes do not count."""

    nodes: int
    operators: dict[str, int]
    domains: list[str]
    weight_bytes: int


@dataclass(frozen=True)
class Activity:
    """How often a pass fired, and how often it declined."""

    rewrites: int
    declines: int


@dataclass(frozen=True)
class Bisection:
    """The first rewrite that changes the outputs, and the text of the smallest golden case that shows it."""

    rewrite: int
    pass_name: str
    removed: list[str]
    added: list[str]
    fault: str
    case: str | None


@dataclass(frozen=True)
class TuningTrial:
    """One change, timed on the whole model. `ratio` is its time over that without it, unless it had a `fault`."""

    change: str
    ratio: float | None
    kept: bool
    fault: str | None


@dataclass(frozen=True)
class Tuning:
    """What tuning tried, and the seconds of one run before and after."""

    runtime: str
    original_seconds: float
    untuned_seconds: float
    tuned_seconds: float
    trials: list[TuningTrial]


class Optimization(Result):
    """What `optimize` did.

    Attributes:
        before: What the model was made of.
        after: What the result is made of.
        passes: What each pass did, by name.
        portability: Whether a standard runtime can open the result.
        tuning: What was timed, after `tune=True`.
        verification: The comparison of outputs, after `verify=True` or `fp16=True`.
        proof: The verdicts on the rewrites, after `prove=True`.
        bisection: The rewrite at fault, if the outputs differ.
        hints: What would let the passes do more.
    """

    def __init__(self, data: Json, text: str) -> None:
        self.before = record(Census, data["before"])
        self.after = record(Census, data["after"])
        self.passes: dict[str, Activity] = {name: record(Activity, did) for name, did in data["passes"].items()}
        self.portability = Portability(data["portability"])
        self.tuning = None if data["tuning"] is None else _tuning(data["tuning"])
        self.verification = verification_in(data)
        self.proof = proof_in(data)
        self.bisection = None if data["bisection"] is None else record(Bisection, data["bisection"])
        self.hints: list[str] = list(map(in_keywords, data["hints"]))
        super().__init__(data, text + "".join(f"\nhint: {hint}" for hint in self.hints))

    def _repr_html_(self) -> str:
        before, after = self.before.operators, self.after.operators
        operators = [(name, before.get(name, 0), after.get(name, 0)) for name in sorted(before | after)]
        passes = ((name, did.rewrites, did.declines) for name, did in self.passes.items())
        html = _html.table(("operator", "before", "after"), [*operators, ("all", self.before.nodes, self.after.nodes)])
        html += _html.table(("pass", "rewrites", "declined"), passes)
        html += _html.lines([f"The result is {self.portability}", *self.hints])
        if self.tuning is not None:
            trials = ((trial.change, trial.fault or f"{trial.ratio:.2f}", trial.kept) for trial in self.tuning.trials)
            html += _html.table(("tried", "time", "kept"), trials)
        if self.verification is not None:
            html += self.verification._repr_html_()
        if self.proof is not None:
            html += self.proof._repr_html_()
        if (found := self.bisection) is not None:
            html += _html.line(f"Rewrite {found.rewrite}, by {found.pass_name}, is at fault: {found.fault}")
        return html


def _tuning(data: Json) -> Tuning:
    return record(Tuning, data, trials=[record(TuningTrial, trial) for trial in data["trials"]])


@dataclass(frozen=True)
class LevelOutcome:
    """A model at one level.

    Attributes:
        level: The level's name.
        nodes: How many nodes are left.
        operators: How many of each operator.
        vanished: The nodes that the level before has, and this one lacks.
        appeared: The nodes that this level has, and the one before lacks.
        portability: Whether a standard runtime can open it.
        verification: The comparison with the unoptimized model's outputs, if it was made.
        unverified: Why the comparison could not be made.
        ort: What ONNX Runtime's own result is made of, after `ort=True`.
    """

    level: str
    nodes: int
    operators: dict[str, int]
    vanished: dict[str, int]
    appeared: dict[str, int]
    portability: Portability
    verification: Verification | None
    unverified: str | None
    ort: Census | None


class Levels(Result):
    """The four levels of a model. Iterate over it, or index it by a level's name or position."""

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self._levels = list(map(_level_outcome, data["levels"]))

    def __iter__(self) -> Iterator[LevelOutcome]:
        return iter(self._levels)

    def __len__(self) -> int:
        return len(self._levels)

    def __getitem__(self, level: str | int) -> LevelOutcome:
        return {outcome.level: outcome for outcome in self}[level] if isinstance(level, str) else self._levels[level]

    def _repr_html_(self) -> str:
        def row(outcome: LevelOutcome) -> dict[str, object]:
            found = outcome.verification
            worst = None if found is None else found.worst
            return {
                "level": outcome.level,
                "nodes": outcome.nodes,
                **({} if outcome.ort is None else {"ONNX Runtime's nodes": outcome.ort.nodes}),
                "difference": worst and worst.difference,
                "tolerance": worst and worst.tolerance,
                "outputs": outcome.unverified if found is None else found.verdict,
                "portable": outcome.portability.portable,
            }

        rows = list(map(row, self))
        names = sorted({name for outcome in self for name in outcome.operators})
        counts = ([name, *(outcome.operators.get(name, 0) for outcome in self)] for name in names)
        summary = _html.table(list(rows[0]), (list(cells.values()) for cells in rows))
        return summary + _html.table(["operator", *(outcome.level for outcome in self)], counts)


def _level_outcome(data: Json) -> LevelOutcome:
    ort = None if data["ort"] is None else record(Census, data["ort"])
    portability = Portability(data["portability"])
    return record(LevelOutcome, data, portability=portability, verification=verification_in(data), ort=ort)
