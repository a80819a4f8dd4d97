"""What ONNX Runtime says of its execution providers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from onnxruntime.capi import _pybind_state  # type: ignore[import-untyped]

from .table import ALL_LATER, Line

DOMAINS = ("", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")


def full_name(domain: str, name: str) -> str:
    """An operator's name as the tables spell it."""
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


def kernels(provider: str) -> list[Line]:
    """The kernels that a provider registers."""
    schemas = defaultdict(list)
    for schema in sorted(_pybind_state.get_all_operator_schema(), key=lambda schema: schema.since_version):
        schemas[schema.domain, schema.name].append(schema)
    lines = []
    for kernel in _pybind_state.get_all_opkernel_def():
        if kernel.provider != provider or kernel.domain not in DOMAINS:
            continue
        (first, last), versions = kernel.version_range, schemas[kernel.domain, kernel.op_name]
        for schema, successor in zip(versions, [*versions[1:], None], strict=False):
            # A kernel without a last version serves its first version only.
            is_served = schema.since_version == first or first < schema.since_version <= last < ALL_LATER
            if is_served and not schema.deprecated:
                end = successor.since_version - 1 if successor else ALL_LATER
                types = dict(kernel_types(kernel.type_constraints, schema))
                lines.append(Line(full_name(kernel.domain, kernel.op_name), schema.since_version, end, types))
    if not lines:
        raise SystemExit(f"the installed ONNX Runtime has no {provider}")
    return lines


def kernel_types(constraints: dict[str, list[str]], schema: Any) -> Iterator[tuple[str, frozenset[str]]]:  # noqa: ANN401
    """The element types of each type variable that the kernel narrows, under a slot that has the variable."""
    inputs = [(f"in{index}", formal) for index, formal in enumerate(schema.inputs)]
    outputs = [(f"out{index}", formal) for index, formal in enumerate(schema.outputs)]
    slots = sorted(inputs + outputs, key=lambda slot: str(slot[1].option).endswith("Optional"))
    for constraint in schema.type_constraints:
        variable, allowed = constraint.type_param_str, elements(constraint.allowed_type_strs)
        slot = next((name for name, formal in slots if formal.typeStr == variable), None)
        taken = elements(constraints.get(variable, ())) & allowed
        if slot and taken and taken != allowed:
            yield slot, taken


def elements(types: Iterable[str]) -> frozenset[str]:
    """The element types in names such as `seq(tensor(float))`."""
    return frozenset(found[1] for name in types if (found := re.search(r"\btensor\((\w+)\)", name)))


def core_ml(text: str) -> list[Line]:
    """Reads rows such as `|ai.onnx:Add||`. The list is careless about capitals."""
    spellings = {schema.name.lower(): schema.name for schema in onnx.defs.get_all_schemas()}
    rows = re.findall(r"^\|([\w.]+):(\w+)\|", text, re.MULTILINE)
    return [Line(full_name(domain, spellings.get(name.lower(), name)), 1) for domain, name in rows]


def web_gpu(text: str) -> list[Line]:
    """Reads rows such as `| Gelu | ai.onnx(20+); com.microsoft(1+) | |`."""
    lines = []
    for name, cell in re.findall(r"^\| (\w+) \| ([^|]+) \|", text, re.MULTILINE):
        for domain, opsets in re.findall(r"(ai\.onnx|com\.microsoft)\(([^)]+)\)", cell):
            for first, last, is_open in re.findall(r"(\d+)(?:-(\d+))?(\+)?", opsets):
                lines.append(Line(full_name(domain, name), int(first), ALL_LATER if is_open else int(last or first)))
    return lines
