"""The files that the examples in the documentation expect to find."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from models import floats, parse

from .pages import ROOT

COPIED = ["examples", "golden/matmul-add", "docs/reference"]


def classifier(batch: int | str) -> onnx.ModelProto:
    """Gives each level something to do, and has the Neg that the example rules look for."""
    graph = f"""classifier (float[{batch},3,8,8] image) => (float[{batch},10] scores) {{
        convolved = Conv <pads = [1, 1, 1, 1]> (image, filters)
        active = Relu(convolved)
        pooled = GlobalAveragePool(active)
        features = Flatten(pooled)
        product = MatMul(features, weight)
        logits = Add(product, bias)
        squashed = Tanh(logits)
        negated = Neg(squashed)
        scores = Add(negated, logits)
    }}"""
    return parse(graph, filters=floats(16, 3, 3, 3) / 5, weight=floats(16, 10, seed=1), bias=floats(10, seed=2))


def decomposed_layer_norm() -> onnx.ModelProto:
    graph = """norm (float[batch,8] x) => (float[batch,8] y) <float two = {2}, float epsilon = {0.00001}> {
        mean = ReduceMean <axes = [-1]> (x)
        centred = Sub(x, mean)
        squares = Pow(centred, two)
        variance = ReduceMean <axes = [-1]> (squares)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        normalized = Div(centred, deviation)
        y = Mul(normalized, scale)
    }"""
    return parse(graph, opset=11, scale=floats(8))


def write_samples(folder: Path) -> None:
    for path in COPIED:
        shutil.copytree(ROOT / path, folder / path)
    models = {
        "model.onnx": classifier("batch"),
        "models/model.onnx": classifier("batch"),
        "net.onnx": classifier(1),
        "opset11.onnx": decomposed_layer_norm(),
    }
    for path, model in models.items():
        (folder / path).parent.mkdir(exist_ok=True)
        onnx.save(model, folder / path)
    for seed, path in enumerate(["in.npz", "samples/0.npz", "samples/1.npz", "held-out/0.npz"]):
        (folder / path).parent.mkdir(exist_ok=True)
        np.savez(folder / path, image=floats(4, 3, 8, 8, seed=seed))
    np.savez(folder / "prompt.npz", input_ids=np.array([[0, 1]]))
    for part, count in [("calibration", 6), ("held-out", 2)]:
        (folder / "photos" / part).mkdir(parents=True)
        for number in range(count):
            pixels = np.random.default_rng([count, number]).integers(0, 256, (1, 8, 8, 3), np.uint8)
            np.savez(folder / "photos" / part / f"{number}.npz", pixels=pixels)
