"""`prove=True`: the verdicts, and a wrong rule that is refuted with no test written."""

from __future__ import annotations

from pathlib import Path

import onnx
import onnx.parser
import pytest

import graphwright as gw
from graphwright import op
from graphwright.results import Counts, Optimization, Verdict
from graphwright.rules import Answer, Node

NEGATED = (
    '<ir_version: 9, opset_import: ["" : 17]> g (float[N] a, float[N] b) => (float[N] y) { m = Neg(b)  y = Add(m, a) }'
)


@gw.rule("Add")
def subtract(add: Node) -> Answer:
    neg = add.input(0).made_by("Neg")
    return None if neg is None else op.Sub(add.input(1), neg.input(0))


@gw.rule("Add")
def backwards(add: Node) -> Answer:
    neg = add.input(0).made_by("Neg")
    return None if neg is None else op.Sub(neg.input(0), add.input(1))


def test_a_right_rule_is_proved() -> None:
    model = onnx.parser.parse_model(NEGATED)
    _, report = gw.optimize(model, rules=[subtract], prove=True, report=True)
    assert report.proof is not None
    assert (report.proof.passes, report.proof.refutation) == ({"subtract": Counts(1, 0, 0, 0)}, None)
    assert gw.explain(model, rules=[subtract], prove=True).fired[0].proof == Verdict("proved", "polynomials", None)
    assert gw.optimize(model, rules=[subtract], report=True)[1].proof is None


def test_a_wrong_rule_is_refuted_and_leaves_a_case_and_no_model(tmp_path: Path) -> None:
    with pytest.raises(gw.VerificationError, match="backwards replaces Add `y`") as raised:
        gw.optimize(onnx.parser.parse_model(NEGATED), tmp_path / "out.onnx", rules=[backwards], prove=True)
    report = raised.value.report
    assert isinstance(report, Optimization)
    assert report.proof is not None
    assert report.proof.refutation is not None
    assert (report.proof.refuted, report.proof.refutation.sizes) == (1, {"N": 2})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "out.refuted.onnxtxt": report.proof.refutation.case
    }


def test_the_case_goes_where_it_is_asked_for(tmp_path: Path) -> None:
    with pytest.raises(gw.VerificationError):
        gw.optimize(
            onnx.parser.parse_model(NEGATED), rules=[backwards], prove=True, save_case=tmp_path / "case.onnxtxt"
        )
    found = gw.explain(tmp_path / "case.onnxtxt", rules=[backwards], prove=True).proof
    assert found is not None
    assert found.refuted == 1
