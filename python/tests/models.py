"""Small models for the tests, and ONNX Runtime as their oracle."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray


def parse(graph: str, opset: int = 17, **weights: ArrayLike) -> onnx.ModelProto:
    custom = ', "custom": 1' if "custom." in graph else ""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{custom}]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def floats(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def dense(batch: int | str = "N") -> onnx.ModelProto:
    """Becomes Gemm and Relu at `basic`, and FusedGemm at `extended`."""
    graph = f"""dense (float[{batch},32] x) => (float[{batch},16] y) {{
        product = MatMul(x, weight)
        sum = Add(product, bias)
        copy = Identity(sum)
        y = Relu(copy)
    }}"""
    return parse(graph, weight=floats(32, 16, seed=1), bias=floats(16, seed=2))


def conv_norm() -> onnx.ModelProto:
    """Folding its BatchNormalization changes how the answers round."""
    graph = """g (float[N,3,8,8] x) => (float[N,4,6,6] y) {
        conv = Conv(x, w)
        y = BatchNormalization(conv, scale, bias, mean, variance)
    }"""
    statistics = {name: floats(4, seed=seed) for seed, name in enumerate(["scale", "bias", "mean"])}
    return parse(graph, w=floats(4, 3, 3, 3), variance=floats(4) ** 2 + 1, **statistics)


def endless() -> onnx.ModelProto:
    """Counts to 2**60, so only an interruption ends a run."""
    graph = """g (float[1] x) => (float[1] y) <int64 trips = {1152921504606846976}, bool go = {1}> {
        y = Loop(trips, go, x) <body = body (int64 i, bool on, float[1] a) => (bool again, float[1] b) {
            again = Identity(on)
            b = Sin(a)
        }>
    }"""
    return parse(graph)


def operators(model: onnx.ModelProto) -> list[str]:
    return [node.op_type for node in model.graph.node]


def sizes(port: onnx.ValueInfoProto) -> list[int | str]:
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def oracle(model: onnx.ModelProto, **inputs: NDArray[Any]) -> Any:  # noqa: ANN401
    """The first output, from ONNX Runtime's own Python package."""
    import onnxruntime  # Some tests import this module without it.

    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)[0]
