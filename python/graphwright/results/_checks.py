"""The results of `verify`, `portable` and `merge`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from .. import _html
from .._errors import in_keywords
from ._base import Json, Result, magnitude, record

Verdict: TypeAlias = Literal["same", "different", "blank", "unstable", "varies"]


@dataclass(frozen=True)
class OutputCheck:
    """One output, compared on one set of inputs. `difference` and `tolerance` are relative."""

    name: str
    dtype: str
    verdict: Verdict
    difference: float
    tolerance: float
    detail: str


@dataclass(frozen=True)
class Trial:
    """A comparison on one set of inputs, which have these shapes."""

    shapes: dict[str, list[int]]
    outputs: list[OutputCheck]


@dataclass(frozen=True)
class PlacedNode:
    """A node as ONNX Runtime ran it. A whole TensorRT engine is one node."""

    node: str
    operator: str


# The nodes of one run, by ONNX Runtime's name for the provider that ran them.
Placement: TypeAlias = dict[str, list[PlacedNode]]


def placement_in(data: Json) -> Placement | None:
    if "placement" not in data:
        return None
    return {provider: [record(PlacedNode, node) for node in nodes] for provider, nodes in data["placement"].items()}


class Verification(Result):
    """Whether two models give the same outputs. It is true only if they do.

    Attributes:
        verdict: "same" or "different"; or no verdict, because an output of the reference is "blank" (always empty,
            NaN or constant), is "unstable" under rounding, or "varies" from run to run.
        engine: The engine that ran both models.
        trials: One comparison for each set of inputs.
        faults: Differences beyond those of values.
        notes: What else a reader should know.
        placement: Which provider ran which nodes of the candidate, if a provider was chosen.
    """

    def __init__(self, data: Json, text: str = "") -> None:
        self.verdict: Verdict = data["verdict"]
        self.engine: str = data["engine"]
        self.trials = [Trial(trial["shapes"], list(map(_output_check, trial["outputs"]))) for trial in data["trials"]]
        self.faults: list[str] = data["faults"]
        self.notes: list[str] = list(map(in_keywords, data["notes"]))
        self.placement = placement_in(data)
        super().__init__(data, text or self.summary)

    @property
    def worst(self) -> OutputCheck | None:
        """The comparison that comes closest to its tolerance, or exceeds it the most."""
        checks = (check for trial in self.trials for check in trial.outputs)
        # An unstable trial does not count where others decide.
        counted = (check for check in checks if check.verdict != "unstable" or self.verdict not in ("same", "blank"))
        return max(counted, key=_severity, default=None)

    @property
    def summary(self) -> str:
        """The verdict and its main cause, on one line."""
        worst = self.worst
        if self.faults or worst is None:
            cause = "; ".join(self.faults)
        elif self.verdict == "blank":
            cause = f"the reference's output `{worst.name}` is always empty, NaN or constant"
        elif self.verdict == "unstable":
            cause = f"rounding alone moves the reference's output `{worst.name}` too far to tell"
        elif self.verdict == "varies":
            cause = f"the reference's output `{worst.name}` changes between runs"
        else:
            cause = f"output `{worst.name}` is off by {worst.difference:.1e}, and may be by {worst.tolerance:.1e}"
        return f"{self.verdict} on {self.engine}: {cause}"

    def __bool__(self) -> bool:
        return self.verdict == "same"

    def _repr_html_(self) -> str:
        rows = (
            (number, check.name, check.dtype, check.difference, check.tolerance, check.verdict)
            for number, trial in enumerate(self.trials, 1)
            for check in trial.outputs
        )
        header = ("trial", "output", "type", "difference", "tolerance", "outputs")
        return _html.line(f"Outputs: {self.summary}") + _html.table(header, rows) + _html.lines(self.notes)


def verification_in(data: Json) -> Verification | None:
    return None if data["verification"] is None else Verification(data["verification"])


def _output_check(data: Json) -> OutputCheck:
    difference, limit = data["difference"], data["tolerance"]["limit"]
    return record(
        OutputCheck, data, difference=magnitude(difference["size"]), tolerance=limit, detail=difference["detail"]
    )


def _severity(check: OutputCheck) -> tuple[int, float]:
    rank = ("same", "blank", "unstable", "varies", "different").index(check.verdict)
    return rank, check.difference / max(check.tolerance, 1e-300)


@dataclass(frozen=True)
class NonStandard:
    """An operator that a standard runtime lacks: the kind of objection, how many nodes use it, and the first."""

    operator: str
    objection: str
    nodes: int
    first: str


@dataclass(frozen=True)
class Gap:
    """The nodes of one operator that a named target lacks, and whether they fail or fall back to the CPU."""

    operator: str
    consequence: Literal["fails", "falls_back"]
    reason: str
    nodes: list[str]


class Portability(Result):
    """Whether a standard runtime can open a model, or a named target run it. It is true if so.

    Attributes:
        portable: The answer.
        domains: The version of each operator domain.
        target: The runtime that the answer is for.
        operators: The operators that are not standard.
        gaps: The nodes that a named target does not run itself.
        faults: What else is in the way.
        notes: What else a reader should know.
    """

    def __init__(self, data: Json, text: str = "") -> None:
        self.portable: bool = data["portable"]
        self.domains: dict[str, int | None] = {domain["name"]: domain["version"] for domain in data["domains"]}
        self.operators = [record(NonStandard, use, objection=use["objection"]["kind"]) for use in data["operators"]]
        self.faults: list[str] = data["faults"]
        self.notes: list[str] = data["notes"]
        self.target: str = data["target"]
        self.gaps = [record(Gap, gap) for gap in data["gaps"]]
        failing = [gap.operator for gap in self.gaps if gap.consequence == "fails"]
        obstacles = ", ".join(
            ([use.operator for use in self.operators] if self.target == "any" else failing) + self.faults
        )
        super().__init__(data, text or ("portable" if self.portable else f"not portable: {obstacles}"))

    def __bool__(self) -> bool:
        return self.portable

    def _repr_html_(self) -> str:
        operators = ((use.operator, use.objection.replace("_", " "), use.nodes, use.first) for use in self.operators)
        gaps = ((gap.reason, gap.consequence.replace("_", " "), len(gap.nodes), gap.nodes[0]) for gap in self.gaps)
        return (
            _html.line("Portable" if self.portable else "Not portable")
            + _html.table(("domain", "version"), self.domains.items())
            + _html.table(("operator", "objection", "nodes", "first"), operators)
            + _html.table(("lack", "consequence", "nodes", "first"), gaps)
            + _html.lines(self.faults + self.notes)
        )


class Repair(Result):
    """What `portable` did with `fix=True`.

    Attributes:
        replaced: How many nodes of each operator were replaced.
        nodes_before: The nodes of the model.
        nodes_after: The nodes of the result.
        verification: The comparison of their outputs, if one was asked for.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.replaced: dict[str, int] = data["replaced"]
        self.nodes_before: int = data["nodes_before"]
        self.nodes_after: int = data["nodes_after"]
        self.verification = verification_in(data)

    def _repr_html_(self) -> str:
        return (
            _html.line(f"Nodes: {self.nodes_before} before, {self.nodes_after} after")
            + _html.table(("replaced", "nodes"), self.replaced.items())
            + ("" if self.verification is None else self.verification._repr_html_())
        )


class Merge(Result):
    """What `merge` made.

    Attributes:
        inputs: The declared type of each input of the result.
        outputs: The same for each output.
        nodes: The nodes of the result.
        verification: The comparison with the two models in turn, if one was asked for.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.inputs: dict[str, str] = data["inputs"]
        self.outputs: dict[str, str] = data["outputs"]
        self.nodes: int = data["nodes"]
        self.verification = verification_in(data)

    def _repr_html_(self) -> str:
        verdict = "" if self.verification is None else self.verification._repr_html_()
        return _html.ports(self.inputs, self.outputs) + verdict
