"""Declining, and the node that a rule is being asked about."""

from __future__ import annotations

from contextvars import ContextVar

from .._errors import Error, UsageError
from .._native import NodeView

ROOT: ContextVar[NodeView] = ContextVar("graphwright.rules.ROOT")


class Decline(Error):
    """Raised or returned by a rule whose pattern is there, but whose conditions fail. `explain` shows the reason."""


def require(condition: object, reason: str) -> None:
    """Declines, with a reason, unless the condition holds."""
    if not condition:
        raise Decline(reason)


def root() -> NodeView:
    """The node of the call in progress, through which new values are made."""
    try:
        return ROOT.get()
    except LookupError:
        raise UsageError("`op` builds values only inside a rule, while the optimizer is calling it") from None
