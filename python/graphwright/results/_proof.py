"""The verdicts of `prove=True`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .. import _html
from ._base import Json, record


@dataclass(frozen=True)
class Verdict:
    """What the check says of one rewrite: the method if it is proved, and the reason if it is skipped."""

    verdict: Literal["proved", "tested", "skipped"]
    method: str | None
    reason: str | None


@dataclass(frozen=True)
class Refutation:
    """A rewrite that changes the answers: what differs, at which sizes, and the text of a golden case that shows it."""

    rewrite: int
    pass_name: str
    removed: list[str]
    added: list[str]
    difference: str
    sizes: dict[str, int]
    case: str | None


@dataclass(frozen=True)
class Counts:
    """How many rewrites got each verdict."""

    proved: int
    tested: int
    skipped: int
    refuted: int


@dataclass(frozen=True)
class Proof(Counts):
    """The verdicts of a run, in all and by pass. A run ends at its first refutation."""

    passes: dict[str, Counts]
    refutation: Refutation | None

    def _repr_html_(self) -> str:
        rows = ((name, c.proved, c.tested, c.skipped, c.refuted) for name, c in [*self.passes.items(), ("all", self)])
        html = _html.table(("pass", "proved", "tested", "skipped", "refuted"), rows)
        if (found := self.refutation) is not None:
            html += _html.line(f"Rewrite {found.rewrite}, by {found.pass_name}, is refuted: {found.difference}")
        return html


def proof_in(data: Json) -> Proof | None:
    """The `proof` of a report, if one was asked for."""
    if (proof := data["proof"]) is None:
        return None
    passes = {name: record(Counts, counts) for name, counts in proof["passes"].items()}
    refutation = proof["refutation"] and record(Refutation, proof["refutation"])
    return record(Proof, proof, passes=passes, refutation=refutation)
