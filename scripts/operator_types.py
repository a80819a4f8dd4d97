"""Writes src/ops/types.txt, the types that each operator takes, from the schemas in ONNX and ONNX Runtime.

Usage: target/python-env/bin/python scripts/operator_types.py > src/ops/types.txt
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime  # type: ignore[import-untyped]
from onnx.defs import OpSchema
from onnxruntime.capi import _pybind_state  # type: ignore[import-untyped]

HEADER = """\
# The types that each operator takes, by version. scripts/operator_types.py writes this file.
# Its sources are the schemas of ONNX {onnx} and ONNX Runtime {ort}.
#
# OPERATOR VERSION INPUTS OUTPUTS VARIABLE=TYPES...
# Each input and output is a variable, and those that share one have one type. A last slot that ends in * repeats, and
# one that ends in ** repeats with any of the variable's types. A line `group NAME TYPES` names several element types.
"""

GROUPS = {
    "floats": "float16,float,double",
    "signed": "int8,int16,int32,int64",
    "unsigned": "uint8,uint16,uint32,uint64",
    "complex": "complex64,complex128",
    "float8": "float8e4m3fn,float8e4m3fnuz,float8e5m2,float8e5m2fnuz",
}
CONTAINERS = {"": "", "seq": "sequence:", "optional": "optional:", "optional(seq": "optional-sequence:"}


def grouped(elements: set[str]) -> list[str]:
    """Shortens a set of element types with the groups that it holds whole."""
    whole = {name: set(members.split(",")) for name, members in GROUPS.items() if set(members.split(",")) <= elements}
    return [*whole, *sorted(elements.difference(*whole.values()))]


def spelled(types: Iterable[str]) -> str:
    """Spells types such as `seq(tensor(float))` by container. Maps and sparse tensors are not checked."""
    elements: dict[str, set[str]] = {container: set() for container in CONTAINERS}
    for name in types:
        if found := re.fullmatch(r"(?:(.*)\()?tensor\((\w+)\)+", name):
            elements.get(found[1] or "", set()).add(found[2])
    parts = [CONTAINERS[container] + ",".join(grouped(names)) for container, names in elements.items() if names]
    return "|".join(parts) or "-"


def line(schema: OpSchema) -> str:
    """One version of one operator."""
    variables = {constraint.type_param_str: constraint.allowed_type_strs for constraint in schema.type_constraints}
    used: dict[str, str] = {}

    def slot(formal: OpSchema.FormalParameter) -> str:
        # ONNX Runtime spells the same fields in camel case.
        written: str = getattr(formal, "typeStr", None) or formal.type_str
        name = written if written in variables else re.sub(r"\W|tensor", "", written)
        used[name] = spelled(variables.get(written, [written]))
        if not str(formal.option).endswith("Variadic"):
            return name
        return f"{name}*" if getattr(formal, "is_homogeneous", getattr(formal, "isHomogeneous", True)) else f"{name}**"

    inputs, outputs = (",".join(map(slot, formals)) or "-" for formals in (schema.inputs, schema.outputs))
    name = f"{schema.domain}.{schema.name}".lstrip(".")
    return " ".join([name, str(schema.since_version), inputs, outputs, *(f"{v}={types}" for v, types in used.items())])


def schemas() -> Iterator[OpSchema]:
    """ONNX's operators, and those of ONNX Runtime that the operator table names."""
    standard = onnx.defs.get_all_schemas_with_history()
    yield from standard
    table = "".join(path.read_text() for path in (Path(__file__).parent.parent / "src/ops").rglob("*.rs"))
    known = {(schema.domain, schema.name, schema.since_version) for schema in standard}
    for schema in _pybind_state.get_all_operator_schema():
        is_new = (schema.domain, schema.name, schema.since_version) not in known
        if is_new and '"' + f"{schema.domain}.{schema.name}".lstrip(".") + '"' in table:
            yield schema


def main() -> None:
    """Prints the file."""
    print(HEADER.format(onnx=onnx.__version__, ort=onnxruntime.__version__))
    for name, members in GROUPS.items():
        print("group", name, members)
    print()
    for schema in sorted(schemas(), key=lambda schema: (schema.domain, schema.name, schema.since_version)):
        print(line(schema))


if __name__ == "__main__":
    main()
