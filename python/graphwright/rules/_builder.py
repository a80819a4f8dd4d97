"""`op`, which builds the nodes and constants of a replacement."""

from __future__ import annotations

from functools import partial
from numbers import Integral, Real
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._errors import UsageError
from .._native import OpaqueAttribute
from . import _literals
from ._answer import root
from ._views import Value

Operand: TypeAlias = "Value | ArrayLike | None"

_REQUIRED_OUTPUTS = {"TopK": 2, "DynamicQuantizeLinear": 3}
_MOST_OUTPUTS = 1 << 16


class Operator(Protocol):
    """What `op.Mul` is."""

    def __call__(self, *inputs: Operand, outputs: int | None = None, **attributes: object) -> Any: ...  # noqa: ANN401


class Operators:
    """Builds new values inside a rule: `op.Mul(x, 2)`, `op.microsoft.Gelu(x)`, `op("my.domain.Fused", x)`.

    Positional arguments are inputs: a `Value`, `None` for an omitted one, or a number, list or array, which becomes a
    constant of the type that its place asks for. Keywords are attributes. A node that the rule's answer does not
    depend on is never added.
    """

    def __init__(self, domain: str = "") -> None:
        self._prefix = domain and domain + "."

    @property
    def microsoft(self) -> Operators:
        """ONNX Runtime's operators, for a rule with `portable=False`."""
        return Operators("com.microsoft")

    def __getattr__(self, op_type: str) -> Operator:
        if not op_type[:1].isupper():
            raise AttributeError(
                f"the name of an operator starts with a capital; for another, call op({op_type!r}, ...)"
            )
        return partial(self, op_type)

    def __call__(self, operator: str, /, *inputs: Operand, outputs: int | None = None, **attributes: object) -> Any:  # noqa: ANN401
        """Builds a node, and returns its output. With `outputs=`, or if it must have several, it returns a tuple."""
        near, operator = root(), self._prefix + operator
        attributes = {name: value for name, value in attributes.items() if value is not None}
        if outputs is None:
            outputs = _split_parts(inputs, attributes) if operator == "Split" else _REQUIRED_OUTPUTS.get(operator)
        if outputs is not None and not 1 <= outputs <= _MOST_OUTPUTS:
            raise UsageError(f"a node has from 1 to {_MOST_OUTPUTS} outputs, not {outputs}")
        inputs = _for_opset(operator, near.slots_of(operator), inputs, attributes)

        operands = [
            None if operand is None else operand._view if isinstance(operand, Value) else near.add_constant(operand)
            for operand in _literals.typed(operator, inputs)
        ]
        defaults = dict(near.defaults_of(operator))
        settings = [(name, *_attribute(name, value, defaults.get(name))) for name, value in attributes.items()]
        results = tuple(map(Value, near.add_node(operator, operands, settings, outputs or 1)))
        return results[0] if outputs is None else results

    def constant(self, content: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A constant of a chosen type. By default an array keeps its own, and numbers become float32 or int64."""
        return Value(root().add_constant(_literals.array(content, dtype)))


op = Operators()


def _split_parts(inputs: tuple[Operand, ...], attributes: dict[str, Any]) -> int:
    sizes = inputs[1] if len(inputs) > 1 and inputs[1] is not None else attributes.get("split")
    if isinstance(sizes, Value):
        return len(sizes.constant)
    if sizes is None and "num_outputs" not in attributes:
        raise UsageError("Split needs the sizes of its parts, or `outputs=`")
    return int(attributes["num_outputs"] if sizes is None else np.size(sizes))


def _for_opset(
    operator: str, slots: int | None, inputs: tuple[Operand, ...], attributes: dict[str, Any]
) -> tuple[Operand, ...]:
    """Moves a list that ONNX has turned from an attribute into an input to where the model's opset wants it."""
    takes_axes = operator in ("Squeeze", "Unsqueeze") or (operator.startswith("Reduce") and "." not in operator)
    if not takes_axes and operator != "Split":
        return inputs
    name = "axes" if takes_axes else "split"
    if slots == 2 and len(inputs) == 1 and name in attributes:
        return (*inputs, attributes.pop(name))
    if slots == 1 and len(inputs) == 2:
        listed = inputs[1]
        if listed is not None:
            attributes[name] = np.ravel(listed.constant if isinstance(listed, Value) else listed).tolist()
        return inputs[:1]
    return inputs


def _attribute(name: str, value: object, default: object) -> tuple[str, object]:
    """ONNX's kind of attribute for a Python value, and the value as the native side takes it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, OpaqueAttribute):
        return "opaque", value
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return "dtype", np.empty(0, value)
    if isinstance(value, np.ndarray):
        # Few attributes are tensors, and an array that was computed for another is meant as a list.
        is_tensor = name == "value" or name.endswith("tensor") or value.ndim > 1
        return ("tensor", value) if is_tensor else _attribute(name, value.tolist(), default)

    plural = "s" if isinstance(value, list | tuple) else ""
    items: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    converted: list[Any]
    if all(isinstance(item, Integral) for item in items) and not isinstance(default, float):
        kind, converted = "int", [int(item) for item in items]
    elif all(isinstance(item, Real) for item in items):
        kind, converted = "float", [float(item) for item in items]
    elif all(isinstance(item, str | bytes) for item in items):
        kind, converted = "string", [item.encode() if isinstance(item, str) else item for item in items]
    else:
        raise TypeError(f"attribute `{name}` cannot be {value!r}: expected numbers, strings, an array or a dtype")
    if default is not None and kind + plural != {int: "int", float: "float", str: "string"}[type(default)]:
        raise TypeError(f"attribute `{name}` takes a value such as {default!r}, not {value!r}")
    return kind + plural, converted if plural else converted[0]
