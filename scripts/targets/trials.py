"""Finding out what a runtime takes by trying."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice

import numpy as np
import onnx
from onnx.defs import OpSchema

from .cases import Case, by_operator
from .lists import DOMAINS, elements, full_name
from .runtimes import Runtime
from .table import ALL_LATER, Limits, Line

TYPES = ("float16", "float", "double", "int8", "int32", "int64", "uint8", "bool")

# Before this opset broadcasting had other rules, and no pass touches such a model.
OLDEST_OPSET = 7


@cache
def schemas() -> dict[str, list[OpSchema]]:
    """The versions of each standard operator, the oldest first."""
    found: dict[str, list[OpSchema]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if schema.domain in DOMAINS:
            found.setdefault(full_name(schema.domain, schema.name), []).append(schema)
    return found


def operators() -> list[str]:
    """The standard operators, and the others that have a case."""
    return sorted(schemas().keys() | by_operator().keys())


def limits(runtime: Runtime) -> Limits:
    """The newest opset and IR version in which a model of one Relu runs."""

    def runs(opset: int, ir_version: int) -> bool:
        header = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>'
        model = onnx.parser.parse_model(f"{header} probe (float[2, 2] x) => (float[2, 2] y) {{ y = Relu(x) }}")
        return runtime.run(model, {"x": np.ones((2, 2), np.float32)}) is not None

    opsets = range(onnx.defs.onnx_opset_version(), OLDEST_OPSET, -1)
    ir_versions = range(onnx.IR_VERSION, 3, -1)
    return Limits(next(opset for opset in opsets if runs(opset, 7)), next(v for v in ir_versions if runs(13, v)))


def lines_for(runtime: Runtime, operator: str) -> Iterator[Line]:
    """What a runtime makes of one operator."""
    cases, versions = by_operator().get(operator, []), schemas().get(operator, [])
    if not cases:
        yield Line(operator, versions[0].since_version, mark="untried")
        return
    working = [case for case in cases if case.works_in(runtime)]
    mark = "partly" if len(working) < len(cases) else ""
    if not versions:
        yield from [Line(operator, 1, mark=mark)] * bool(working)
        return
    # No case fits a version whose attributes have since become inputs. It counts as the next one does.
    last = ALL_LATER
    types: dict[str, frozenset[str]] | None = {} if working else None
    for schema in reversed(versions):
        opset = schema.since_version if schema.domain else max(schema.since_version, OLDEST_OPSET)
        # A runtime that fails the cases as they are written may still have an older version.
        is_open = opset <= last and bool(working or not any(is_in(schema, last, case) for case in cases))
        fitting = [moved for case in working or cases[:3] if is_open and (moved := case.in_opset(schema.domain, opset))]
        if fitting:
            example = next((case for case in fitting if case.works_in(runtime)), None)
            types = types_in(runtime, schema, example) if example else None
        if types is not None:
            yield Line(operator, schema.since_version, last, types, mark)
        last = schema.since_version - 1


def is_in(schema: OpSchema, last: int, case: Case) -> bool:
    """Whether a case is written in this version of its operator."""
    imports = case.model.opset_import
    return any(entry.domain == schema.domain and schema.since_version <= entry.version <= last for entry in imports)


def types_in(runtime: Runtime, schema: OpSchema, case: Case) -> dict[str, frozenset[str]]:
    """The types of the operator's data in which a working case runs, unless that is all of them."""
    slot = int(schema.name == "Where")
    if len(case.model.graph.node) > 1 or not schema.inputs or not schema.inputs[slot].is_homogeneous:
        return {}
    variable = schema.inputs[slot].type_str
    constraints = (c for c in schema.type_constraints if c.type_param_str == variable)
    allowed = elements(name for constraint in constraints for name in constraint.allowed_type_strs) & set(TYPES)
    taken = frozenset(name for name in allowed if runs_in_type(runtime, schema, case, variable, name))
    return {} if taken == allowed else {f"in{slot}": taken}


VERDICTS: dict[tuple[str, str, str], bool] = {}


def runs_in_type(runtime: Runtime, schema: OpSchema, case: Case, variable: str, element: str) -> bool:
    """Tries each type in the newest version that takes it only, since kernels do not depend on the version."""
    key = runtime.name, schema.name, element
    if key not in VERDICTS:
        VERDICTS[key] = case.in_type(schema, variable, element).works_in(runtime)
    return VERDICTS[key]


def inlined_functions(runtime: Runtime, kernels: Sequence[Line], newest_opset: int) -> Iterator[Line]:
    """Where ONNX Runtime has no kernel, but runs the function by which ONNX defines the operator."""
    for operator, versions in schemas().items():
        if not any(schema.has_function or schema.has_context_dependent_function for schema in versions):  # type: ignore[attr-defined]
            continue
        own = [line for line in kernels if line.operator == operator]
        cases = by_operator().get(operator, [])
        if not cases and not own:
            yield Line(operator, versions[0].since_version, mark="untried")
        # A function's body need not hold in every opset that its operator does.
        for opset in range(versions[0].since_version, newest_opset + 1):
            if any(line.first <= opset <= line.last for line in own):
                continue
            fitting = islice(filter(None, (case.in_opset("", opset) for case in cases)), 3)
            if any(case.works_in(runtime) for case in fitting):
                yield Line(operator, opset, opset, mark="inlined")
