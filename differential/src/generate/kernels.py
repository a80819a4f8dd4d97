"""Prints kernels.txt: the types and opsets at which ONNX allows each operator and ONNX Runtime's CPU runs it."""

import itertools

import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnxruntime.capi import _pybind_state  # type: ignore[import-untyped]

TYPES = ["float", "float16", "double", "int32", "int64", "int8", "uint8", "bool"]
OPSETS = range(7, 29)
KERNELS = [k for k in _pybind_state.get_all_opkernel_def() if (k.provider, k.domain) == ("CPUExecutionProvider", "")]


def runs(name: str, dtype: str, opset: int) -> bool:
    """Whether the operator's data, which is its first input except in Where, may have this type."""
    if not onnx.defs.has(name, opset):
        return False
    schema = onnx.defs.get_schema(name, opset)
    data = schema.inputs[1 if name == "Where" else 0]
    if schema.deprecated or f"tensor({dtype})" not in data.types:
        return False
    kernels = [k for k in KERNELS if k.op_name == name and k.version_range[0] <= schema.since_version]
    kernels = [k for k in kernels if schema.since_version == k.version_range[0] or opset <= k.version_range[1] < 99]
    if not kernels:
        has_body = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        return dtype in ("float", "float16") and bool(has_body)
    # float16 runs through the float kernel, between Casts.
    wanted = {f"tensor({dtype})", "tensor(float)" if dtype == "float16" else ""}
    return any(wanted & set(k.type_constraints.get(data.type_str, wanted)) for k in kernels)


print(f"# Version 1. Printed by kernels.py from ONNX Runtime {onnxruntime.__version__}.")
print("# Operator, first opset, last opset, types of its data.")
for name in sorted({s.name for s in onnx.defs.get_all_schemas() if s.domain == "" and s.inputs}):
    rows = [(opset, " ".join(dtype for dtype in TYPES if runs(name, dtype, opset))) for opset in OPSETS]
    for types, run in itertools.groupby(rows, key=lambda row: row[1]):
        opsets = [opset for opset, _ in run]
        if types:
            print(name, opsets[0], opsets[-1], types)
