"""Rewrite rules in Python, run by the same driver as the built-in passes.

>>> @rule("Add", exact=True)
... def subtract(add):
...     for a, negated in add.either():
...         if neg := negated.made_by("Neg"):
...             return op.Sub(a, neg.input(0))

`optimize`, `levels`, `explain` and `graphwright.testing` take them as `rules=[subtract]`.
"""

from .._native import Dim
from ._answer import Decline, require
from ._builder import Operators, op
from ._rule import Answer, Rule, rule
from ._views import Attributes, Node, Value

__all__ = ["Answer", "Attributes", "Decline", "Dim", "Node", "Operators", "Rule", "Value", "op", "require", "rule"]
