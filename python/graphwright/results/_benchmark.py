"""The result of `bench`."""

from __future__ import annotations

from dataclasses import dataclass

from .. import _html
from ._base import Json, Result, record
from ._checks import Placement, placement_in


@dataclass(frozen=True)
class Ratio:
    """One median time over another, so that below 1 is faster, and whether the noise could explain it."""

    ratio: float
    within_noise: bool


@dataclass(frozen=True)
class StepTime:
    """One step of the native engine, which may cover several nodes."""

    node: str
    op: str
    kernel: str
    seconds: float
    flops: int


@dataclass(frozen=True)
class Timing:
    """One model at one level, on one engine, at one batch size.

    `spread` is half the interquartile range as a share of the median, and `throughput` is batch entries per second.
    """

    model: str
    level: str
    engine: str
    threads: int
    batch: int
    nodes: int
    median_seconds: float
    spread: float
    throughput: float
    against_disable: Ratio | None
    against_first_model: Ratio | None
    profile: list[StepTime]
    placement: Placement | None


class Benchmark(Result):
    """The times that `bench` measured.

    Attributes:
        rows: One for each combination of model, engine, level and batch size.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        self.rows = list(map(_timing, data["rows"]))

    def _repr_html_(self) -> str:
        rows = ((it.model, it.engine, it.level, it.batch, f"{it.median_seconds * 1e3:.3f}") for it in self.rows)
        return _html.table(("model", "engine", "level", "batch", "ms"), rows)


def _timing(row: Json) -> Timing:
    ratios = {name: row[name] and record(Ratio, row[name]) for name in ("against_disable", "against_first_model")}
    profile = [record(StepTime, step) for step in row.get("profile", ())]
    return record(Timing, row, profile=profile, placement=placement_in(row), **ratios)
