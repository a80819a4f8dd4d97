"""`inspect`, `diff`, `report`, `passes`, `bench`, generated inputs and providers."""

from pathlib import Path

import numpy as np
import pytest
from models import dense, floats, oracle

import graphwright as gw

pytestmark = pytest.mark.filterwarnings("ignore:this is a debug build")


def test_inspect_counts_at_the_given_sizes() -> None:
    found = gw.inspect(dense(), dims={"N": 10}, graph=True)
    assert (found.inputs, found.nodes, found.weight_bytes) == ({"x": "float[N,32]"}, 4, 33 * 16 * 4)
    assert found.flops == 10 * gw.inspect(dense()).flops > 10 * 2 * 32 * 16
    assert "MatMul(x, weight)" in (found.graph or "")
    assert "float[N,32]" in found._repr_html_()


def test_diff_lists_what_changed() -> None:
    found = gw.diff(dense(), gw.optimize(dense()))
    assert (found.same, found.new, found.gone) == (False, {"Gemm": 1}, {"Add": 1, "Identity": 1, "MatMul": 1})
    assert any("Gemm" in line for region in found.regions for line in region.after)
    assert "Gemm" in found._repr_html_()
    assert gw.diff(dense(), dense()).same


def test_report_writes_each_format(tmp_path: Path) -> None:
    page = gw.report(dense(), [tmp_path / "page.html", tmp_path / "graph.dot"], level="extended")
    assert page.written == [tmp_path / "page.html", tmp_path / "graph.dot"]
    assert "FusedGemm" in page.written[1].read_text()
    assert (page.nodes["basic"], page.verifications["all"].verdict) == (2, "same")
    assert "extended" in page._repr_html_()
    assert gw.report(dense(), tmp_path / "graph.svg", verify=False).verifications == {}
    with pytest.raises(gw.UsageError, match="must end in"):
        gw.report(dense(), tmp_path / "page.pdf")


def test_passes_follow_the_options() -> None:
    listed = gw.passes(skip="matmul-add")
    assert (listed.passes["dead-code"].on, listed.passes["matmul-add"].on) == (True, False)
    assert "dead-code" in listed._repr_html_()
    assert list(gw.passes("matmul-add").passes) == ["matmul-add"]


def test_bench_has_a_row_for_each_combination() -> None:
    found = gw.bench(dense(), dense(), engine=["native", "ort"], level=1, batch=[1, 4], rounds=1, round_time=0)
    rows = {(row.model, row.engine, row.level, row.batch): row for row in found.rows}
    assert len(rows) == 16
    assert rows["model 2", "ort", "basic", 4].against_first_model is not None
    assert "model 2" in found._repr_html_()
    profiled = gw.bench(dense(), inputs={"x": floats(7, 32)}, profile=True, rounds=1, round_time=0).rows[-1]
    assert profiled.batch == 7
    assert profiled.profile[0].flops > 0


def test_generated_inputs_follow_the_seed_and_the_sizes() -> None:
    x = gw.generate_inputs(dense(), dims={"N": 5}, ranges={"x": (3, 4)})["x"]
    assert x.shape == (5, 32)
    assert 3 <= x.min() < x.max() <= 4
    assert (gw.generate_inputs(dense(), seed=1)["x"] != gw.generate_inputs(dense())["x"]).any()


def test_a_provider_runs_within_its_profile_and_tells_what_it_ran() -> None:
    session = gw.Session(dense(), engine="ort", level="basic", provider="cpu", batch_profile=(1, 2, 4))
    x = floats(3, 32)
    np.testing.assert_allclose(session.run({"x": x})["y"], oracle(dense(), x=x), atol=1e-5)
    assert [node.operator for node in (session.placement or {})["CPUExecutionProvider"]] == ["Gemm", "Relu"]
    with pytest.raises(gw.UsageError, match="profile"):
        session.run({"x": floats(5, 32)})

    found = gw.verify(dense(), dense(), provider="cpu", shape_profile={"x": [(1, 32), (2, 32), (9, 32)]})
    assert [trial.shapes["x"][0] for trial in found.trials] == [1, 2, 9]
    assert list(found.placement or {}) == ["CPUExecutionProvider"]
    assert gw.bench(dense(), engine="ort", provider="cpu", rounds=1, round_time=0).rows[0].placement


def test_provider_keywords_that_do_not_fit_are_refused() -> None:
    with pytest.raises(gw.UsageError, match='`provider=` needs `engine="ort"`'):
        gw.Session(dense(), provider="cuda")
    with pytest.raises(gw.UsageError, match="`device=` needs `provider=`"):
        gw.verify(dense(), dense(), device=1)
    with pytest.raises(gw.UsageError, match="the least, the usual and the greatest"):
        gw.Session(dense(), engine="ort", provider="cpu", batch_profile=(1, 2))
    with pytest.raises(gw.UsageError, match="only TensorRT chooses a precision"):
        gw.Session(dense(), engine="ort", provider="cpu", precision="fp16")
