"""Measure how many damaged copies of a model `graphwright verify` catches.

Each copy has one fault, at a random place. A copy that is not caught is checked again on the .npz files beside the
model, if there are any: a fault that real inputs do not show either may well be harmless.

    pip install -r scripts/requirements.txt
    cargo build --release
    python scripts/damage.py MODEL.onnx ... [--count 16]
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper

ACTIVATIONS = {"Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Erf", "Gelu", "Softmax"}
WRONG_OPERATORS = {"Add": "Sub", "Sub": "Add", "Sin": "Cos", "Cos": "Sin", "ReduceMean": "ReduceMax", "Max": "Min"}
WEIGHT_TYPES = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.UINT8}


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


@dataclass
class Places:
    """The parts of a model that can be damaged."""

    nodes: list[NodeProto]
    tensors: list[tuple[str, TensorProto]]

    @staticmethod
    def of(model: onnx.ModelProto) -> Places:
        nodes = [node for graph in graphs(model.graph) for node in graph.node]
        tensors = [(tensor.name, tensor) for graph in graphs(model.graph) for tensor in graph.initializer]
        tensors += [(node.output[0], node.attribute[0].t) for node in nodes if node.op_type == "Constant"]
        read = {name for node in nodes for name in node.input}
        return Places(nodes, [(name, t) for name, t in tensors if name in read and t.data_type in WEIGHT_TYPES])


# Makes one fault and names its place, or returns None if the model has no place for it.
Damage = Callable[[Places, random.Random], str | None]


def of_tensor(change: Callable[[np.ndarray, random.Random], np.ndarray], *, scalar: bool = False) -> Damage:
    def damage(places: Places, chance: random.Random) -> str | None:
        for name, tensor in chance.sample(places.tensors, len(places.tensors)):
            if (np.prod(tensor.dims) == 1) != scalar:
                continue
            old = numpy_helper.to_array(tensor)
            new = np.asarray(change(old.copy(), chance)).astype(old.dtype)
            if not np.array_equal(old, new):
                tensor.CopyFrom(numpy_helper.from_array(new, tensor.name))
                return name
        return None

    return damage


def of_node(kinds: set[str], change: Callable[[NodeProto], None]) -> Damage:
    def damage(places: Places, chance: random.Random) -> str | None:
        nodes = [node for node in places.nodes if node.op_type in kinds]
        if not nodes:
            return None
        node = chance.choice(nodes)
        place = f"{node.op_type} {node.output[0]}"
        change(node)
        return place

    return damage


def zero_a_slice(values: np.ndarray, chance: random.Random) -> np.ndarray:
    if values.size:
        values[chance.randrange(len(values))] = 0
    return values


def swap_operands(node: NodeProto) -> None:
    node.input[-2], node.input[-1] = node.input[-1], node.input[-2]


def drop(node: NodeProto) -> None:
    node.op_type = "Identity"
    del node.input[1:], node.attribute[:]


def mistake(node: NodeProto) -> None:
    node.op_type = WRONG_OPERATORS[node.op_type]


DAMAGES: dict[str, Damage] = {
    "zeroed weight": of_tensor(lambda values, _: values * 0),
    "swapped operands": of_node({"Sub", "Div", "Where"}, swap_operands),
    "dropped activation": of_node(ACTIVATIONS, drop),
    "weight 3% off": of_tensor(lambda values, _: values * 0.97),
    "wrong operator": of_node(set(WRONG_OPERATORS), mistake),
    "zeroed slice of a weight": of_tensor(zero_a_slice),
    "scalar 3% off": of_tensor(lambda values, _: values * 0.97, scalar=True),
    "reversed weight": of_tensor(lambda values, _: np.flip(values)),
}


def verdict(program: Path, reference: Path, candidate: Path, *flags: str) -> str | None:
    """None if the copy cannot be run at all, which would be no test of the comparison."""
    command = [str(program), "verify", str(reference), str(candidate), "--json", "--threads", "1", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    found = json.loads(done.stdout) if done.stdout else {}
    return found["verdict"] if found.get("trials") else None


def outcomes(program: Path, path: Path, count: int, seed: int, copy: Path) -> Iterator[str]:
    """Takes the kinds of damage in turn, until `count` copies have run."""
    chance, content, tried = random.Random(seed), onnx.load(path).SerializeToString(), set()
    real = [flag for feed in sorted(path.parent.glob("*.npz")) for flag in ("--inputs", str(feed))]
    for kind in list(DAMAGES) * count:
        model = onnx.load_from_string(content)
        place = DAMAGES[kind](Places.of(model), chance)
        if place is None or (kind, place) in tried:
            continue
        tried.add((kind, place))
        onnx.save(model, copy)
        found = verdict(program, path, copy)
        if found is None:
            continue
        outcome = {"different": "caught", "same": "missed"}.get(found, "no verdict")
        if outcome == "missed" and real and verdict(program, path, copy, *real) == "same":
            outcome = "unseen on real inputs too"
        if outcome != "caught":
            print(f"  {outcome}: {kind} at {place}", flush=True)
        yield outcome
        count -= 1
        if count == 0:
            return


def summary(counts: Counter[str]) -> str:
    others = "".join(f", {count} {outcome}" for outcome, count in counts.items() if outcome != "caught")
    return f"{counts['caught']} of {counts.total()} caught{others}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=16, help="damaged copies of each model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--program", type=Path, default=Path("target/release/graphwright"))
    arguments = parser.parse_args()
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for path in arguments.models:
            copy = Path(scratch) / "damaged.onnx"
            counts = Counter(outcomes(arguments.program, path, arguments.count, arguments.seed, copy))
            print(f"{path}: {summary(counts)}", flush=True)
            total += counts
    print(f"In all: {summary(total)}")


if __name__ == "__main__":
    main()
