"""`graphwright.testing` and its pytest plugin, and the manual's page on rules."""

from __future__ import annotations

import subprocess
from pathlib import Path

import onnx
import onnx.parser
import pytest
from docs.examples import PYTEST, python
from docs.pages import ROOT, blocks

import graphwright as gw
from graphwright.rules import Answer, Node
from graphwright.testing import GoldenMismatch, check_cases, check_model, find_cases

PAGE = (ROOT / "docs/guide/custom-passes.md").read_text(encoding="utf-8")
PAGE_PYTHON = [block.code for block in blocks(PAGE) if block.language == "python"]
HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
MODEL = f"""{HEADER} g (float[N,2] a, float[N,2] b) => (float[N,2] y) <float[2] w = {{2, 3}}, float[2] v = {{5, 7}}> {{
    m = Neg(b)  s = Add(m, a)  p = Mul(s, w)  y = Mul(v, p) }}"""


@gw.rule("Add")
def subtract(add: Node) -> Answer:
    neg = add.input(0).made_by("Neg")
    return neg and gw.op.Sub(add.input(1), neg.input(0))


def run_pytest(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return python(folder, *PYTEST, *arguments)


@pytest.fixture
def model(tmp_path: Path) -> Path:
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_a_missing_snapshot_fails_and_is_not_written(model: Path) -> None:
    with pytest.raises(GoldenMismatch, match="no snapshot yet"):
        check_model(model)
    assert not model.with_suffix(".snapshot").exists()


def test_the_command_reads_the_same_snapshot(model: Path) -> None:
    check_model(model, level="extended", skip=["identity"], directives={"dims": "N=3"}, bless=True)
    assert "# level: extended\n# skip: identity\n# dims: N=3\n" in model.with_suffix(".snapshot").read_text()
    assert (
        "1 of 1 case passed" in python(model.parent, "-m", "graphwright", "golden", "model.onnx", "--engine=ort").stdout
    )
    check_model(model.read_bytes(), model.with_suffix(".snapshot"))


def test_a_failure_says_what_moved(model: Path) -> None:
    check_model(model, rules=[subtract], bless=True)
    with pytest.raises(GoldenMismatch, match="Sub: 1 became none"):
        check_model(model)
    retrained = onnx.parser.parse_model(MODEL.replace("{2, 3}", "{2, 4}"))
    with pytest.raises(GoldenMismatch, match=r'(?s)weights of the model: changed\s+"w".*"y" moved by'):
        check_model(retrained, model.with_suffix(".snapshot"), rules=[subtract])


def test_a_model_is_found_under_any_case_of_its_extension(model: Path) -> None:
    shouting = model.rename(model.with_suffix(".ONNX"))
    check_cases(model.parent, bless=True)
    assert find_cases(model.parent) == [shouting]


def test_blessing_does_not_excuse_a_wrong_rule(model: Path) -> None:
    with pytest.raises(GoldenMismatch, match="drop replaces Neg `m`"):
        check_model(model, rules=[gw.rule("Neg", name="drop")(lambda neg: neg.input(0))], bless=True)


def test_text_cases_guard_a_rule(tmp_path: Path) -> None:
    (folder := tmp_path / "subtract").mkdir()
    (folder / "fires.onnxtxt").write_text(f"# golden: 1\n{MODEL}")
    shared = MODEL.replace("Mul(s, w)", "Mul(s, m)")
    (folder / "shared.onnxtxt").write_text(f"# golden: 1\n# declines: is also used by Mul\n{shared}")
    with pytest.raises(GoldenMismatch, match="none is stored yet"):
        check_cases(tmp_path, rules=[subtract])
    check_cases(tmp_path, rules=[subtract], bless=True)
    check_cases(tmp_path, rules=[subtract])
    with pytest.raises(GoldenMismatch, match="nothing was rewritten"):
        check_cases(tmp_path, rules=[gw.rule("Add", name="subtract")(lambda _: None)])
    with pytest.raises(ZeroDivisionError):
        check_cases(tmp_path, rules=[gw.rule("Add", name="subtract")(lambda _: 1 / 0)])


def test_a_folder_without_cases_is_an_error(tmp_path: Path) -> None:
    with pytest.raises(gw.UsageError, match="there is no .onnx model"):
        check_cases(tmp_path)


def test_importing_needs_no_pytest(tmp_path: Path) -> None:
    assert python(tmp_path, "-c", "import sys; sys.modules['pytest'] = None; import graphwright.testing").stderr == ""


def test_each_test_gets_snapshots_of_its_own(model: Path) -> None:
    (model.parent / "test_export.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('name', ['a/b', 'a_b'])\n"
        "def test_it(graphwright_golden, name):\n"
        "    for level in ('basic', 'extended'):\n"
        "        graphwright_golden.check_model(open('model.onnx', 'rb').read(), level=level)\n"
    )
    assert "2 passed" in run_pytest(model.parent, "--graphwright-bless").stdout
    names = [path.name for path in (model.parent / "snapshots/test_export").iterdir()]
    assert len(names) == 4 and {"test_it[a_b].snapshot", "test_it[a_b].2.snapshot"} < set(names)


def test_the_first_example_of_the_page_runs_by_itself(model: Path) -> None:
    run = python(model.parent, "-c", PAGE_PYTHON[0])
    assert "subtract x1" in run.stdout, run.stderr
    assert onnx.load(model.with_name("small.onnx")).graph.node[0].op_type == "Sub"


def test_the_second_rule_of_the_page_merges_scales(model: Path) -> None:
    merging = """
merged = gw.optimize(open("model.onnx", "rb").read(), rules=[merge_scales], passes=["merge_scales"], verify=True)
assert merged.count(b"Mul") == 1
"""
    run = python(model.parent, "-c", "\n".join([*PAGE_PYTHON, merging]))
    assert run.stdout.count("drop_neg") and run.returncode == 0, run.stderr
