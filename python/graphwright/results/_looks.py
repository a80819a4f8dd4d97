"""The results of `inspect`, `diff`, `report` and `passes`."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .. import _html
from ._base import Json, Result, record
from ._checks import Verification, verification_in


class Inspection(Result):
    """A summary of a model.

    Attributes:
        opsets: The version of each imported domain.
        inputs: The declared type of each input, as in "float[N,3]".
        outputs: The same for each output.
        metadata: The model's own metadata.
        nodes: The nodes, those of subgraphs and local functions included.
        operators: How many nodes of each operator there are.
        weight_bytes: The size of the stored tensors.
        flops: The operations of one run at the given sizes.
        graph: The graph in ONNX's text syntax, if that was asked for.
        plan: The native engine's stages, if they were asked for. Each has its `buffers` and its `steps`.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.opsets: dict[str, int] = data["opsets"]
        self.inputs: dict[str, str] = {port["name"]: port["type"] for port in data["inputs"]}
        self.outputs: dict[str, str] = {port["name"]: port["type"] for port in data["outputs"]}
        self.metadata: dict[str, str] = dict(data["metadata"])
        self.nodes: int = data["nodes"]
        self.operators: dict[str, int] = data["operators"]
        self.weight_bytes: int = data["weight_bytes"]
        self.flops: float = data["cost"]["flops"]
        self.graph: str | None = data["graph"]
        self.plan: list[Json] | None = data.get("plan")

    def _repr_html_(self) -> str:
        return _html.ports(self.inputs, self.outputs) + _html.table(("operator", "nodes"), self.operators.items())


@dataclass(frozen=True)
class Region:
    """A part of the graph that differs, as text before and after. Regions that differ alike have the same `kind`."""

    kind: str
    before: list[str]
    after: list[str]


class Diff(Result):
    """How two graphs differ.

    Attributes:
        same: Whether they are the same, apart from names and order.
        gone: How many nodes of each operator the later graph has fewer.
        new: How many it has more.
        interface: The changes to inputs and outputs.
        regions: The parts that differ.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.same: bool = data["same"]
        self.gone: dict[str, int] = data["gone"]
        self.new: dict[str, int] = data["new"]
        self.interface: list[str] = data["interface"]
        self.regions = [record(Region, region) for region in data["regions"]]

    def _repr_html_(self) -> str:
        rows = ((name, self.gone.get(name, 0), self.new.get(name, 0)) for name in sorted({*self.gone, *self.new}))
        summary = "The graphs are the same." if self.same else f"Regions that differ: {len(self.regions)}"
        return _html.lines([summary, *self.interface]) + _html.table(("operator", "gone", "new"), rows)


class Page(Result):
    """What `report` wrote.

    Attributes:
        written: The files.
        nodes: The nodes at each level.
        verifications: The comparison of each level's outputs with the original's, where one was made.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.written = [Path(file["path"]) for file in data["written"]]
        self.nodes: dict[str, int] = {level["level"]: level["nodes"] for level in data["levels"]}
        found = {level["level"]: verification_in(level) for level in data["levels"]}
        self.verifications: dict[str, Verification] = {name: it for name, it in found.items() if it is not None}

    def _repr_html_(self) -> str:
        verdicts = {name: found.verdict for name, found in self.verifications.items()}
        rows = ((name, nodes, verdicts.get(name)) for name, nodes in self.nodes.items())
        return _html.table(("level", "nodes", "outputs"), rows) + _html.lines(f"Wrote {path}" for path in self.written)


@dataclass(frozen=True)
class PassInfo:
    """A built-in pass: the first level that runs it, whether it keeps every bit and writes standard ONNX, and whether
    the options turn it on."""

    name: str
    summary: str
    level: str
    exact: bool
    portable: bool
    on: bool
    off_because: str | None


class Passes(Result):
    """The built-in passes.

    Attributes:
        passes: Each pass by its name, in the order in which they first run.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.passes = {entry["name"]: record(PassInfo, entry) for entry in data["passes"]}

    def _repr_html_(self) -> str:
        rows = ((it.name, it.level, it.on, it.exact, it.summary) for it in self.passes.values())
        return _html.table(("pass", "level", "on", "exact", "what it does"), rows)
