"""The result of `explain`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from .. import _html
from .._errors import in_keywords
from ._base import Json, Result, record
from ._proof import Verdict, proof_in


@dataclass(frozen=True)
class Rewrite:
    """One rewrite. Its number counts from 1, as `stop_after=` does, and `at` names the node that was matched."""

    number: int
    pass_name: str
    pattern: str
    at: str
    removed: list[str]
    added: list[str]
    proof: Verdict | None = None


@dataclass(frozen=True)
class NearMiss:
    """A place where a pass matched, and why it declined."""

    pass_name: str
    node: str
    reason: str


class Explanation(Result):
    """What the passes did to a model, and why they declined the rest.

    Attributes:
        nodes_before: The nodes of the model.
        nodes_after: The nodes of the result.
        fired: The rewrites that were asked about, in order.
        declined: The near misses that were asked about.
        higher: How often each pass of a higher level would fire.
        proof: The verdicts, counted, after `prove=True`. Each rewrite in `fired` then has its own.
        hints: What would let the passes do more.
    """

    def __init__(self, data: Json, text: str) -> None:
        stories = data["nodes"]
        fired = {rewrite["number"]: rewrite for group in data["fired"] + stories for rewrite in group["rewrites"]}
        declined = [miss for group in data["declined"] for miss in group["places"]]
        declined += [miss for story in stories for miss in story["declined"] + story["declined_nearby"]]
        self.nodes_before: int = data["nodes_before"]
        self.nodes_after: int = data["nodes_after"]
        self.fired = [_rewrite(fired[number]) for number in sorted(fired)]
        self.declined = list(dict.fromkeys(record(NearMiss, m, reason=in_keywords(m["reason"])) for m in declined))
        self.higher: dict[str, int] = {prospect["pass"]: prospect["rewrites"] for prospect in data["higher"]}
        self.proof = proof_in(data)
        self.hints: list[str] = list(map(in_keywords, data["hints"]))
        super().__init__(data, text + "".join(f"\nhint: {hint}" for hint in self.hints))

    def _repr_html_(self) -> str:
        # Layers repeat, so each pattern and reason takes one row, with its first place.
        patterns = Counter((rewrite.pass_name, rewrite.pattern) for rewrite in self.fired)
        places = {(rewrite.pass_name, rewrite.pattern): rewrite.at for rewrite in reversed(self.fired)}
        groups = [group["places"] for group in self._data["declined"]]
        declined = [
            (first["pass"], in_keywords(first["reason"]), 1 + len(rest), first["node"]) for first, *rest in groups
        ]
        declined = declined or [(miss.pass_name, miss.reason, 1, miss.node) for miss in self.declined]
        return (
            _html.line(f"Nodes: {self.nodes_before} before, {self.nodes_after} after")
            + _html.table(("fired", "pattern", "times", "first at"), ((*k, n, places[k]) for k, n in patterns.items()))
            + _html.table(("declined", "because", "times", "first at"), declined)
            + _html.table(("at a higher level", "times"), self.higher.items())
            + ("" if self.proof is None else self.proof._repr_html_())
            + _html.lines(self.hints)
        )


def _rewrite(data: Json) -> Rewrite:
    return record(Rewrite, data, proof=data["proof"] and record(Verdict, data["proof"]))
