"""Turning a function into a rule, and its result into the driver's answer."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._errors import UsageError
from .._native import NodeView, ValueView
from ._answer import ROOT, Decline
from ._builder import op
from ._views import Node, Value

Replacement: TypeAlias = Value | NDArray[Any] | np.generic | float | None
Answer: TypeAlias = Replacement | Sequence[Replacement] | Decline


@dataclass(frozen=True, eq=False)
class Rule:
    """A function with what the driver needs to know about it. `rule` makes one, and describes the fields."""

    function: Callable[[Node], Answer] = field(repr=False)
    _: KW_ONLY
    name: str
    roots: tuple[str, ...]
    summary: str = ""
    exact: bool = False
    portable: bool = True
    absorb: bool = True

    def __call__(self, node: Node) -> Answer:
        """Calls the function, so that one rule can build on another."""
        return self.function(node)

    def _answer(self, root: NodeView) -> list[ValueView | None] | str | None:
        """What the native side calls."""
        node, outer = Node(root), ROOT.set(root)
        try:
            answer = self.function(node)
            if isinstance(answer, Decline):
                raise answer
            return None if answer is None else _replacements(node, answer)
        except Decline as decline:
            return str(decline) or "the rule gave no reason"
        except BaseException as error:
            # This is `add_note`, which Python 3.10 lacks.
            notes = [*getattr(error, "__notes__", ()), f"in the rule `{self.name}`, at {node}"]
            vars(error)["__notes__"] = notes
            raise
        finally:
            ROOT.reset(outer)


def rule(
    *roots: str, name: str | None = None, exact: bool = False, portable: bool = True, absorb: bool = True
) -> Callable[[Callable[[Node], Answer]], Rule]:
    """Makes a rule of a function that is given a `Node`.

    The function returns `None` if its pattern is not there, raises `Decline` if a condition fails, or returns what
    replaces the node's output: a `Value`, a constant, or a tuple with one for each output. It is asked about a node
    many times, and must answer alike each time.

    Args:
        roots: The operators to be asked about, as in `"Add"` or `"com.microsoft.Gelu"`. Name the last node of the
            pattern. With none, the rule is asked about every node.
        name: What `passes=`, `skip=` and reports call it. The default is the function's name.
        exact: Promises that no bit of any result changes, so that the rule also runs with `exact=True`.
        portable: Whether it writes standard ONNX only. If not, it runs from level `extended`.
        absorb: Declines if something else reads a node that the replacement bypasses, since its work would then be
            done twice. `False` leaves such a node in place and goes ahead.
    """
    if not all(isinstance(root, str) for root in roots):
        raise TypeError('`rule` takes the names of operators, as in @rule("Add", "Sum")')

    def decorate(function: Callable[[Node], Answer]) -> Rule:
        called = getattr(function, "__name__", None) if name is None else name
        if called is None or called == "<lambda>":
            raise UsageError(f"{function!r} has no name of its own, so the rule needs `name=`")
        summary = (inspect.getdoc(function) or "A rule in Python").splitlines()[0].rstrip(".")
        return Rule(function, name=called, roots=roots, summary=summary, exact=exact, portable=portable, absorb=absorb)

    return decorate


def checked(rules: Iterable[object]) -> list[Rule]:
    """The argument of `rules=`, which the native side reads."""
    found = []
    for given in [rules] if callable(rules) else rules:
        if not isinstance(given, Rule):
            raise TypeError(f"{given!r} is not a rule; decorate the function with @graphwright.rule(...)")
        found.append(given)
    return found


def _replacements(node: Node, answer: object) -> list[ValueView | None]:
    results = answer if isinstance(answer, tuple | list) else [answer]
    outputs = node.outputs
    if not 1 <= len(results) <= len(outputs):
        raise UsageError(f"the rule returned {len(results)} values, and the node has {len(outputs)} output slots")
    return [_replacement(old, new) for old, new in zip(outputs, results, strict=False)]


def _replacement(old: Value | None, new: object) -> ValueView | None:
    if old is None or new is None:
        return None
    if isinstance(new, Value):
        new._view.name()  # Refuses a value that was kept from another call, while the error can still get its note.
        return new._view
    # `return matches and op.Relu(x)` must not turn into a constant 0.
    if isinstance(new, np.ndarray | np.generic | int | float) and not _is_truth_value(new):
        return op.constant(new, old.dtype)._view
    advice = "; its `.output` is a value" if isinstance(new, Node) else ""
    raise TypeError(f"a rule returns None, a Value, an array or a tuple of those, not {new!r}{advice}")


def _is_truth_value(result: object) -> bool:
    return isinstance(result, bool | np.bool_)
