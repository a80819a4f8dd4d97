"""Small models with known answers, and their variants."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from .lists import full_name
from .runtimes import Array, Feed, Runtime

PLAIN_TYPES = "?bBhHiIlLefd"
RANDOM = ("Bernoulli", "Multinomial", "Random")


@dataclass(frozen=True)
class Case:
    """A model that tries one operator. Without answers, it only has to run."""

    model: onnx.ModelProto
    feed: Feed
    answers: list[Array] | None

    def works_in(self, runtime: Runtime) -> bool:
        """Whether it runs as it is, or with constants in place of inputs, which many runtimes need."""
        counts = sorted({len(self.feed), min(1, len(self.feed)), 0}, reverse=True)
        variants = (self.with_inputs(count) for count in counts)
        return self.is_met(runtime.run(self.model, self.feed)) or any(
            self.is_met(runtime.run(variant.model, variant.feed)) for variant in variants
        )

    def is_met(self, outputs: list[Array] | None) -> bool:
        """Compares values only, since bindings differ in how they return scalars and narrow types."""
        if outputs is None or self.answers is None:
            return outputs is not None
        return len(outputs) == len(self.answers) and all(
            got.size == want.size and np.allclose(got.ravel(), want.ravel(), rtol=2e-2, atol=2e-3, equal_nan=True)
            for got, want in zip(outputs, self.answers, strict=True)
        )

    def with_inputs(self, count: int) -> "Case":
        """Makes the later inputs constant, and the outputs float, which every binding can return."""
        model, names = self.copy(), list(self.feed)
        model.graph.initializer.extend(numpy_helper.from_array(self.feed[name], name) for name in names[count:])
        del model.graph.input[count:]
        model.ir_version = max(model.ir_version, 4)
        if all(entry.domain for entry in model.opset_import):
            model.opset_import.append(helper.make_opsetid("", 17))
        for output in model.graph.output:
            if output.type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
                model.graph.node.append(helper.make_node("Cast", [output.name], [f"{output.name}_float"], to=1))
                output.name, output.type.tensor_type.elem_type = f"{output.name}_float", onnx.TensorProto.FLOAT
        return Case(model, {name: self.feed[name] for name in names[:count]}, self.answers)

    def in_type(self, schema: onnx.defs.OpSchema, variable: str, element: str) -> "Case":
        """Gives a type variable of the case's only node another element type."""
        model, feed = self.copy(), dict(self.feed)
        code, node = onnx.TensorProto.DataType.Value(element.upper()), model.graph.node[0]
        slots = ((node.input, schema.inputs), (node.output, schema.outputs))
        names = {
            name
            for given, formals in slots
            for index, name in enumerate(given)
            if formals[min(index, len(formals) - 1)].type_str == variable
        }
        for port in (*model.graph.input, *model.graph.output):
            if port.name in names:
                port.type.tensor_type.elem_type = code
        dtype = helper.tensor_dtype_to_np_dtype(code)
        for name in names & feed.keys():
            # Small positive integers suit every operator, also as divisors.
            needs_integers = dtype.kind in "iu" and feed[name].dtype.kind == "f"
            values = np.nan_to_num(np.abs(feed[name])).clip(1, 100) if needs_integers else feed[name]
            feed[name] = np.asarray(values).astype(dtype)
        return Case(model, feed, None)

    def in_opset(self, domain: str, opset: int) -> "Case | None":
        """The same nodes under another opset, if they are valid there. Their meaning may differ."""
        model = self.copy()
        for entry in model.opset_import:
            entry.version = opset if entry.domain == domain else entry.version
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            return None
        return Case(model, self.feed, None)

    def copy(self) -> onnx.ModelProto:
        """The model, to be changed."""
        return deepcopy(self.model)


def from_onnx() -> Iterator[tuple[str, Case]]:
    """ONNX's tests of single operators on tensors of everyday types."""
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases()
    for test in tests:
        if test.model is None or not test.data_sets or "_expanded" in test.name or len(test.model.graph.node) != 1:
            continue
        (inputs, outputs), node = test.data_sets[0], test.model.graph.node[0]
        inputs, outputs = (
            [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in values]
            for values in (inputs, outputs)
        )
        if all(
            isinstance(v, np.ndarray | np.generic) and v.dtype.isbuiltin == 1 and v.dtype.char in PLAIN_TYPES
            for v in (*inputs, *outputs)
        ):
            feed = {port.name: np.asarray(value) for port, value in zip(test.model.graph.input, inputs, strict=True)}
            answers = None if node.op_type.startswith(RANDOM) else [np.asarray(value) for value in outputs]
            yield full_name(node.domain, node.op_type), Case(test.model, feed, answers)


def from_text() -> Iterator[tuple[str, Case]]:
    """The graphs of models.txt, with ONNX Runtime's answers."""
    oracle, random = Runtime("ort-cpu"), np.random.default_rng(0)
    header = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    text = Path(__file__).with_name("models.txt").read_text(encoding="utf-8")
    for operator, graph in re.findall(r"^([\w.]+): (.+(?:\n .+)*)", text, re.MULTILINE):
        model, feed = onnx.parser.parse_model(f"{header} probe {graph}"), {}
        for port in model.graph.input:
            tensor = port.type.tensor_type
            values = random.uniform(0.5, 2.0, [dim.dim_value for dim in tensor.shape.dim])
            feed[port.name] = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(tensor.elem_type))
        if (answers := oracle.run(model, feed)) is None:
            raise SystemExit(f"ONNX Runtime does not run the model of {operator}")
        yield operator, Case(model, feed, None if operator.startswith(RANDOM) else answers)


@cache
def by_operator() -> dict[str, list[Case]]:
    """Every case, the smallest of each operator first."""
    cases = defaultdict(list)
    for operator, case in (*from_onnx(), *from_text()):
        cases[operator].append(case)
    return {name: sorted(found, key=lambda case: case.model.ByteSize()) for name, found in cases.items()}
