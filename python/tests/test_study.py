import math
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from models import conv_norm, dense, floats, operators, oracle, parse

import graphwright as gw


@pytest.mark.parametrize("engine", ["ort", "native"])
def test_verify_tells_same_from_different(engine: str) -> None:
    relu, absolute = (parse(f"g (float[N] x) => (float[N] y) {{ y = {op}(x) }}") for op in ("Relu", "Abs"))
    assert gw.verify(relu, absolute.SerializeToString(), engine=engine, ranges={"x": (0, 1)})
    found = gw.verify(relu, absolute, engine=engine, dims={"N": 50}, ranges={"x": (-1, 1)})
    assert not found
    assert (found.verdict, found.engine, found.trials[0].shapes) == ("different", engine, {"x": [50]})
    assert found.worst.name == "y" and found.worst.difference > found.worst.tolerance


def test_no_verdict_is_not_true_and_a_nan_is_an_infinite_difference(tmp_path: Path) -> None:
    root, same = (parse(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}") for op in ("Sqrt", "Identity"))
    np.savez(tmp_path / "x.npz", x=np.float32([-1, -2]))
    found = gw.verify(root, root, inputs=tmp_path / "x.npz")
    assert found.verdict == "blank" and not found
    assert gw.verify(same, root, inputs=tmp_path / "x.npz").worst.difference == math.inf


def test_levels_sit_beside_onnx_runtimes() -> None:
    found = gw.levels(dense(), ort=True)
    assert [(level.nodes, level.ort.nodes) for level in found] == [(4, 4), (2, 2), (1, 1), (1, 1)]
    assert all(level.verification for level in found)
    assert found["basic"].portability and not found["extended"].portability
    assert gw.levels(dense(), verify=False, exact=True)[-1].verification is None


def test_explain_lists_rewrites_and_near_misses() -> None:
    found = gw.explain(dense())
    assert [(rewrite.number, rewrite.pass_name) for rewrite in found.fired] == [(1, "identity"), (2, "matmul-add")]
    assert found.higher == {"gemm-activation": 1}
    assert [rewrite.pass_name for rewrite in gw.explain(dense(), node="product").fired] == ["matmul-add"]
    [miss] = gw.explain(conv_norm(), keep="conv", pass_name="fold-batch-norm").declined
    assert "conv" in miss.reason


def test_explain_names_the_node_at_which_a_fusion_stopped_matching() -> None:
    model = parse("g (float[N] x, float[N] k) => (float[N] y) { a = Mul(x, k)  s = Sigmoid(a)  y = Mul(x, s) }")
    [miss] = gw.explain(model, pass_name="swish").declined
    assert "stopped at Mul `a`: expected one constant number in place of `k`" in miss.reason


def test_portable_checks_and_fixes() -> None:
    fused = gw.optimize(dense(), level="extended")
    found = gw.portable(fused)
    assert gw.portable(dense()) and not found
    assert [use.operator for use in found.operators] == ["com.microsoft.FusedGemm"]
    fixed, repair = gw.portable(fused, fix=True, verify=True, report=True)
    assert operators(fixed) == ["Gemm", "Relu"]
    assert repair.verification and repair.replaced == {"com.microsoft.FusedGemm": 1}
    with pytest.raises(gw.UsageError, match="fix=True"):
        gw.portable(fused, "out.onnx")


def test_a_target_is_checked_fixed_for_and_optimized_for() -> None:
    fused = gw.optimize(dense(), level="extended")
    assert gw.portable(fused, target="ort-cpu")
    found = gw.portable(fused, target="tensorrt")
    assert not found and [(gap.operator, gap.consequence) for gap in found.gaps] == [
        ("com.microsoft.FusedGemm", "fails")
    ]
    assert operators(gw.portable(fused, fix=True, target="ort-cuda")) == ["Gemm", "Relu"]
    assert operators(gw.optimize(dense(), level="extended", target="opencv")) == ["Gemm", "Relu"]
    with pytest.raises(gw.UsageError, match="ort-cuda"):
        gw.optimize(dense(), target="cuda")  # type: ignore[call-overload]


def samples() -> Iterator[dict[str, np.ndarray]]:
    """Fills one array again and again, as some loaders do."""
    x = floats(8, 32)
    for seed in range(4):
        x[:] = floats(8, 32, seed=seed) * (4 - seed)
        yield {"x": x}


def test_quantize_takes_a_generator_files_or_a_cache(tmp_path: Path) -> None:
    result, report = gw.quantize(dense(), calibration=samples(), save_cache=tmp_path / "cache", report=True)
    assert "QuantizeLinear" in operators(result)
    assert (report.calibration_runs, report.quantized_layers) == (4, 1)
    assert 0 < report.outputs["y"].rms_error < 0.05
    x = floats(8, 32) * 4
    want = oracle(dense(), x=x)
    np.testing.assert_allclose(oracle(result, x=x), want, atol=0.05 * want.max())

    for number, sample in enumerate(samples()):
        np.savez(tmp_path / f"{number}.npz", **sample)
    assert gw.quantize(dense(), calibration=tmp_path) == result
    cached = gw.quantize(dense(), cache=tmp_path / "cache")
    np.testing.assert_allclose(oracle(cached, x=x), want, atol=0.05 * want.max())
    assert gw.quantize(dense(), cache=tmp_path / "cache", method="percentile", percentile=90) != cached


def test_quantize_takes_a_scheme_and_bits() -> None:
    result, report = gw.quantize(dense(), report=True)
    assert (report.scheme, report.loss, "MatMulInteger" in operators(result)) == ("dynamic", None, True)
    result, report = gw.quantize(dense(), calibration=samples(), bits=4, group_size=16, target="ort-cpu", report=True)
    assert (report.precisions, report.integer_layers) == ({"4-bit blocks": 1}, {"MatMulNBits": 1})
    with pytest.warns(gw.GraphwrightWarning, match="quantized already"):
        assert gw.quantize(result, report=True)[1].was_quantized


def test_a_limit_on_the_loss_is_kept_or_nothing_is_returned() -> None:
    _, report = gw.quantize(dense(), calibration=samples(), bits=4, target="ort-cpu", max_loss=0.02, report=True)
    assert report.loss is not None
    assert report.loss <= 0.02
    assert [layer.precision for layer in report.raised_layers.values()] == ["8-bit blocks"]
    with pytest.raises(gw.VerificationError, match="loses too much"):
        gw.quantize(dense(), calibration=samples(), max_loss=1e-9)
    with pytest.raises(gw.VerificationError, match="loses too much"):
        gw.optimize(dense(), fp16=True, fp16_interface=True, inputs=samples(), max_loss=1e-9)


def test_quantize_refuses_bad_samples() -> None:
    with pytest.raises(gw.UsageError, match="calibration="):
        gw.quantize(dense(), scheme="static")
    with pytest.raises(gw.UsageError, match="sample 1: input `x` must be"):
        gw.quantize(dense(), calibration=[{"x": floats(1, 32)}, {"x": floats(1, 31)}])
    with pytest.raises(TypeError, match="dictionary of arrays"):
        gw.quantize(dense(), calibration=[floats(1, 32)])


def test_results_show_as_tables_with_names_escaped() -> None:
    model, name = dense(), "<b>y&"
    model.graph.output[0].name = model.graph.node[-1].output[0] = name
    fused, optimization = gw.optimize(model, level="extended", verify=True, report=True)
    with_names = [
        optimization,
        gw.verify(model, fused),
        gw.explain(model, level="extended"),
        gw.portable(fused),
        gw.portable(fused, fix=True, verify=True, report=True)[1],
        gw.quantize(model, calibration=samples(), report=True)[1],
        gw.Session(model),
    ]
    for result, cell in [*((result, name) for result in with_names), (gw.levels(model), "extended")]:
        page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
        assert cell in [element.text for element in page.iter("td")], result
        assert page.find(".//b") is None


def test_verify_takes_a_folder_of_inputs(tmp_path: Path) -> None:
    for rows in (2, 5):
        np.savez(tmp_path / f"{rows}.npz", x=floats(rows, 32))
    found = gw.verify(dense(), dense(), inputs=tmp_path)
    assert found and [trial.shapes["x"] for trial in found.trials] == [[2, 32], [5, 32]]


def test_verify_accepts_a_conversion_only_when_told_of_it() -> None:
    half, fixed = gw.optimize(dense(), fp16=True), gw.optimize(dense(), dims={"N": 2})
    assert not gw.verify(dense(), half) and gw.verify(dense(), half, fp16=True)
    assert not gw.verify(dense(), fixed) and gw.verify(dense(), fixed, answers_only=True)
