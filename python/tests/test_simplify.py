import inspect
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from models import conv_norm, dense, endless, floats, operators, oracle, parse, sizes

import graphwright as gw
from graphwright import _native
from graphwright._onnxsim_names import OPTIMIZERS, WITHOUT_COUNTERPART


def test_a_proto_or_a_path_gives_a_proto(tmp_path: Path) -> None:
    model = dense()
    onnx.save(model, tmp_path / "in.onnx")
    result, ok = gw.simplify(model)
    assert ok is True and operators(result) == ["Gemm", "Relu"] and model == dense()
    assert gw.simplify(str(tmp_path / "in.onnx"), output_path=tmp_path / "out.onnx") == (result, True)
    assert onnx.load(tmp_path / "out.onnx") == result


def test_the_positional_order_is_onnxsims() -> None:
    order = """model check_n perform_optimization skip_fuse_bn overwrite_input_shapes test_input_shapes
        skipped_optimizers skip_constant_folding skip_shape_inference input_data dynamic_input_shape custom_lib
        include_subgraph unused_output tensor_size_threshold mutable_initializer"""
    assert list(inspect.signature(gw.simplify).parameters)[:16] == order.split()


def test_ok_is_false_when_answers_differ(tmp_path: Path) -> None:
    with pytest.warns(gw.GraphwrightWarning, match="did not pass its check.*was not written"):
        assert gw.simplify(conv_norm(), check_rtol=0, output_path=tmp_path / "out.onnx")[1] is False
    assert not any(tmp_path.iterdir())


def test_ok_is_false_when_nothing_can_run_the_model() -> None:
    model = parse("g (float[1] x) => (float[1] y) { a = Identity(x) \n y = custom.Strange(a) }")
    with pytest.warns(gw.GraphwrightWarning, match="could not be checked"):
        result, ok = gw.simplify(model)
    assert (operators(result), ok) == (["Strange"], False)


def test_the_check_uses_the_given_count_shapes_and_data(monkeypatch: pytest.MonkeyPatch) -> None:
    shapes, verify = [], _native.verify

    def watching(*arguments: Any) -> _native.Reply:  # noqa: ANN401
        reply = verify(*arguments)
        shapes.extend(trial.shapes["x"] for trial in gw.results.Verification._of(reply).trials)
        return reply

    monkeypatch.setattr(_native, "verify", watching)
    result, ok = gw.simplify(dense(), 6, test_input_shapes={None: [7, 32]})
    assert ok and sizes(result.graph.input[0]) == ["N", 32]
    assert gw.simplify(dense(), 6, input_data={"x": floats(9, 32)})[1]
    assert len(shapes) > 6 and shapes == [[7, 32]] * (len(shapes) - 1) + [[9, 32]]


@pytest.mark.parametrize(
    ("batch", "shape", "expected"), [("N", [4, 32], 4), (1, [4, 32], 4), ("N", [-1, 32], "N"), (2, [0, 32], 2)]
)
def test_input_shapes_are_overwritten(batch: int | str, shape: list[int], expected: int | str) -> None:
    result, ok = gw.simplify(dense(batch), overwrite_input_shapes={"x": shape})
    assert ok and (sizes(result.graph.input[0]), sizes(result.graph.output[0])) == ([expected, 32], [expected, 16])
    onnx.checker.check_model(result, full_check=True)


def test_skipping() -> None:
    assert operators(gw.simplify(conv_norm())[0]) == ["Conv"]
    for keywords in ({"skip_fuse_bn": True}, {"skipped_optimizers": ["fuse_bn_into_conv"]}):
        assert operators(gw.simplify(conv_norm(), **keywords)[0]) == ["Conv", "BatchNormalization"]
    assert operators(gw.simplify(dense(), skipped_optimizers=list(OPTIMIZERS))[0]) == operators(dense())
    model = parse("g (float[1] x) => (float[1] y) { d = Exp(c) \n e = Identity(x) \n y = Max(e, d) }", c=floats(1))
    assert operators(gw.simplify(model, skip_constant_folding=True)[0]) == ["Exp", "Max"]
    assert operators(gw.simplify(model, perform_optimization=False)[0]) == ["Identity", "Max"]


def test_initializers_are_constants_unless_they_are_mutable() -> None:
    model = parse("g (float[1] x, float[1] c) => (float[1] y) { d = Exp(c) \n y = Max(x, d) }", c=floats(1))
    assert [port.name for port in gw.simplify(model)[0].graph.input] == ["x"]
    result, ok = gw.simplify(model, mutable_initializer=True)
    assert ok and oracle(result, x=np.float32([0]), c=np.float32([0])) == 1


def test_unused_outputs_go_and_inputs_stay() -> None:
    model = parse("g (float[1] a, float[1] b) => (float[1] y, float[1] z) { y = Exp(a) \n z = Sin(b) }")
    result, ok = gw.simplify(model, unused_output=["z"])
    assert ok and operators(result) == ["Exp"] and (len(result.graph.input), len(result.graph.output)) == (2, 1)


def test_the_threshold_limits_folding() -> None:
    graph = "g (float[4096] x) => (float[4096] y) { big = Tile(part, times) \n y = Add(x, big) }"
    model = parse(graph, part=floats(4), times=np.int64([1024]))
    assert operators(gw.simplify(model, tensor_size_threshold="1KB")[0]) == ["Tile", "Add"]
    assert operators(gw.simplify(model, tensor_size_threshold="1.5GB")[0]) == ["Add"]


def test_the_opset_is_converted() -> None:
    assert gw.simplify(dense(), target_opset_version=13)[0].opset_import[0].version == 13


@pytest.mark.parametrize("name", WITHOUT_COUNTERPART)
def test_a_keyword_without_a_counterpart_is_an_error_unless_it_asks_for_nothing(name: str) -> None:
    assert gw.simplify(dense(), **{name: WITHOUT_COUNTERPART[name][0]})[1]
    with pytest.raises(gw.UsageError, match=f"{name}=.* cannot be honoured"):
        gw.simplify(dense(), **{name: "something"})


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"skipped_optimizers": ["fuse_everything"]}, "fuse_everything"),
        ({"overwrite_input_shapes": {"z": [1]}}, "no input `z`"),
        ({"overwrite_input_shapes": {"x": [1, 1]}}, "has 1 axes"),
        ({"unused_output": ["z"]}, "no output `z`"),
        ({"unused_output": ["y"]}, "leaves no output"),
        ({"include_subgraph": False}, "cannot be honoured"),
    ],
)
def test_what_does_not_fit_the_model_is_an_error(keywords: dict[str, Any], words: str) -> None:
    with pytest.raises(gw.UsageError, match=words):
        gw.simplify(endless(), **keywords)


def test_an_unknown_keyword_is_an_error() -> None:
    with pytest.raises(TypeError, match="check_m"):
        gw.simplify(dense(), check_m=1)
