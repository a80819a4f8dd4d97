"""A rule's read-only views of the graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import unpack
from .._errors import UnsupportedError, UsageError
from .._native import Dim, NodeView, ValueView
from ._answer import Decline


class Attributes(Mapping[str, Any]):
    """A node's attributes. Looking one up also finds its default; iterating gives only those that the node sets,
    so `**node.attributes` copies them faithfully."""

    def __init__(self, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self._given, self._defaults = given, defaults

    def __getitem__(self, name: str) -> Any:  # noqa: ANN401
        return self._given[name] if name in self._given else self._defaults[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def __repr__(self) -> str:
        return f"Attributes({self._given}, defaults={self._defaults})"


class Node:
    """A node of the model. It can be used only during the call of the rule that got it."""

    __slots__ = ("_view",)

    def __init__(self, view: NodeView) -> None:
        self._view = view

    @property
    def name(self) -> str:
        """The node's own name, which is often empty."""
        return self._view.name()

    @property
    def op_type(self) -> str:
        """The operator, without its domain."""
        return self._view.operator()[1]

    @property
    def domain(self) -> str:
        """The operator's domain; empty for ONNX's default one."""
        return self._view.operator()[0]

    @property
    def opset(self) -> int:
        """The model's version of the default domain."""
        return self._view.opset()

    @property
    def attributes(self) -> Attributes:
        """The attributes, as numbers, strings, lists and arrays, with the defaults of the model's opset."""
        operator = ".".join(filter(None, self._view.operator()))
        return Attributes(dict(self._view.attributes()), dict(self._view.defaults_of(operator)))

    @property
    def inputs(self) -> tuple[Value | None, ...]:
        """The input slots; `None` is an omitted one."""
        return tuple(view and Value(view) for view in self._view.inputs())

    @property
    def outputs(self) -> tuple[Value | None, ...]:
        """The output slots; `None` is an omitted one."""
        return tuple(view and Value(view) for view in self._view.outputs())

    @property
    def output(self) -> Value:
        """The first output. Declines if it is omitted."""
        return self._present(self._view.outputs(), "output", 0)

    def input(self, slot: int) -> Value:
        """An input that the rule needs. Declines if it is omitted."""
        return self._present(self._view.inputs(), "input", slot)

    def optional(self, slot: int) -> Value | None:
        """An input that may be omitted."""
        inputs = self.inputs
        return inputs[slot] if slot < len(inputs) else None

    def is_a(self, *operators: str) -> bool:
        """Whether this is one of the operators, named as in `"Relu"` or `"com.microsoft.Gelu"`."""
        return any(self._view.is_a(operator) for operator in operators)

    def either(self) -> list[tuple[Value, Value]]:
        """The two operands, and then the other order if the operator is commutative. Empty unless there are two."""
        match [value for value in self.inputs if value]:
            case [a, b]:
                return [(a, b), (b, a)] if self._view.is_commutative() else [(a, b)]
        return []

    def _present(self, slots: list[ValueView | None], kind: str, slot: int) -> Value:
        if slot >= len(slots) or (view := slots[slot]) is None:
            raise Decline(f"{self} has no {kind} {slot}")
        return Value(view)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._view == other._view

    def __hash__(self) -> int:
        return hash(self._view)

    def __str__(self) -> str:
        return self._view.describe()

    def __repr__(self) -> str:
        try:
            return f"<Node {self}>"
        except UsageError:
            return "<Node of a call that has ended>"


class Value:
    """A value of the model, or one built with `op`. It can be used only during the call of the rule that got it.

    `dtype`, `shape`, `rank` and `constant` decline when the answer is unknown, so that no rule mistakes two unknowns
    for equal. While a rule is still looking for its pattern, `is_constant` and `scalar` ask without declining.
    """

    __slots__ = ("_view",)
    # Keeps NumPy from taking `array * value` for a product with each element.
    __array_ufunc__ = None

    def __init__(self, view: ValueView) -> None:
        self._view = view

    @property
    def name(self) -> str:
        """The name in the model; empty for a new value."""
        return self._view.name()

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type. That of strings is `object`."""
        name = self._view.dtype()
        if name is None:
            raise Decline(f"the type of {self} is unknown")
        return _numpy_type(name)

    @property
    def shape(self) -> tuple[int | Dim, ...]:
        """A number for each size that is fixed, and a `Dim` for each that only a run can tell."""
        shape = self._view.shape()
        if shape is None:
            raise Decline(f"the rank of {self} is unknown")
        return tuple(shape)

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        """Whether the content is known, and the same in every run. An initializer that a caller may override is not."""
        return self._view.constant_size() is not None

    @property
    def constant(self) -> NDArray[Any]:
        """A copy of the content."""
        if not self.is_constant:
            raise Decline(self._view.why_not_constant() or f"{self} is not a constant")
        _ = self.dtype
        return np.asarray(self._view.constant())

    @property
    def scalar(self) -> Any:  # noqa: ANN401
        """The number in a constant of one element, or `None`. Its rank may be above 0, and so raise a result's."""
        return self.constant.item() if self._view.constant_size() == 1 else None

    @property
    def is_output(self) -> bool:
        """Whether a graph returns the value."""
        return self._view.is_output()

    @property
    def producer(self) -> Node | None:
        """The node of the model that computes the value."""
        view = self._view.producer()
        return view and Node(view)

    @property
    def readers(self) -> tuple[Node, ...]:
        """The nodes that read the value, once for each input slot, those in subgraphs included."""
        return tuple(map(Node, self._view.readers()))

    def made_by(self, *operators: str) -> Node | None:
        """The producer, if it is one of the operators and this is its first output."""
        node = self.producer
        return node if node and node.is_a(*operators) and node.outputs[0] == self else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self._view == other._view

    def __hash__(self) -> int:
        return hash(self._view)

    def __str__(self) -> str:
        return self._view.describe()

    def __repr__(self) -> str:
        try:
            return f"<Value {self}: {self._view.describe_type()}>"
        except UsageError:
            return "<Value of a call that has ended>"


@cache
def _numpy_type(name: str) -> np.dtype[Any]:
    try:
        return unpack(name, (0,), [] if name == "string" else bytearray()).dtype
    except UnsupportedError as error:
        raise Decline(str(error)) from None
