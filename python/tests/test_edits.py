"""Renaming, exposing, raw images and `merge`."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from models import conv_norm, dense, floats, operators, oracle, parse, sizes

import graphwright as gw


def head(opset: int = 13) -> onnx.ModelProto:
    graph = "head (float[rows,16] x) => (float[rows,2] scores) { scores = MatMul(x, weight) }"
    return parse(graph, opset=opset, weight=floats(16, 2, seed=5))


def test_an_exposed_value_can_be_renamed_in_the_same_call() -> None:
    model = gw.optimize(dense(), level="extended", expose="sum", rename={"x": "product", "sum": "logits"}, verify=True)
    x = floats(3, 32)
    outputs = gw.Session(model).run({"product": x})
    assert list(outputs) == ["y", "logits"]
    assert outputs["logits"].min() < 0
    np.testing.assert_allclose(np.maximum(outputs["logits"], 0), oracle(dense(), x=x), atol=1e-5)


def test_a_model_takes_the_images_of_opencv() -> None:
    mean, std = np.float32([124, 116, 104]), (58, 57, 56)
    model = gw.optimize(conv_norm(), image_input={"x": "uint8,nhwc,bgr"}, mean=mean, std=std, verify=True)
    assert (operators(model), sizes(model.graph.input[0])) == (["Cast", "Transpose", "Conv"], ["N", 8, 8, 3])
    raw = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    normalized = ((raw[..., ::-1] - mean) / np.float32(std)).transpose(0, 3, 1, 2)
    np.testing.assert_allclose(oracle(model, x=raw), oracle(conv_norm(), x=normalized), atol=1e-4)


def test_mistakes_in_an_edit_are_told_in_keywords() -> None:
    with pytest.raises(gw.UsageError, match="`mean=` needs `image_input=`"):
        gw.optimize(conv_norm(), mean=1)
    with pytest.raises(gw.UsageError, match="`std=` has 2 numbers"):
        gw.optimize(conv_norm(), image_input={"x": "uint8"}, std=[1, 2])
    with pytest.raises(gw.UsageError, match="did you mean `product`"):
        gw.optimize(dense(), expose="prodcut")
    with pytest.warns(gw.GraphwrightWarning, match="by 255"):
        gw.optimize(conv_norm(), image_input={"x": "uint8"}, mean=0.45, std=0.22)


def test_merge_gives_back_the_kind_of_its_first_model(tmp_path: Path) -> None:
    merged, report = gw.merge(dense(), head().SerializeToString(), connect={"y": "x"}, verify=True, report=True)
    onnx.checker.check_model(merged, full_check=True)
    x = floats(3, 32)
    np.testing.assert_allclose(oracle(merged, x=x), oracle(head(), x=oracle(dense(), x=x)), atol=1e-5)
    assert (report.inputs, report.outputs) == ({"x": "float[N,32]"}, {"scores": "float[N,2]"})
    assert report.verification
    assert "scores" in report._repr_html_()

    path = gw.merge(dense(), head(), tmp_path / "both.onnx", connect=[("y", "x")], keep_outputs=True, opset=18)
    assert (list(gw.inspect(path).outputs), gw.inspect(path).opsets) == (["y", "scores"], {"ai.onnx": 18})


def test_merge_keeps_the_external_data_of_both(tmp_path: Path) -> None:
    weights = {"a": floats(32, 64), "b": floats(64, 32, seed=1)}
    for name, weight in weights.items():
        model = parse(f"g (float[N,{len(weight)}] x) => (float[N,?] y) {{ y = MatMul(x, w) }}", w=weight)
        (tmp_path / name).mkdir()
        onnx.save(model, tmp_path / name / "model.onnx", save_as_external_data=True, location="weights")
    paths = [tmp_path / name / "model.onnx" for name in weights]
    merged = gw.merge(paths[0], paths[1], tmp_path / "both.onnx", connect={"y": "x"}, verify=True)
    assert merged.stat().st_size < 1000
    x = floats(2, 32)
    np.testing.assert_allclose(oracle(onnx.load(merged), x=x), x @ weights["a"] @ weights["b"], atol=1e-3)
