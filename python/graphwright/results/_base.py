"""What all results share."""

from __future__ import annotations

import copy
import dataclasses
import json
from typing import Any, TypeAlias, TypeVar

from .. import _native
from .._errors import in_keywords

Json: TypeAlias = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R", bound="Result")


class Result:
    """The answer of a call. It prints as the command's text, and shows as tables in a notebook."""

    def __init__(self, data: Json, text: str) -> None:
        self._data, self._text = data, text

    @classmethod
    def _of(cls: type[R], reply: _native.Reply) -> R:
        return cls(json.loads(reply.json), in_keywords(reply.text).rstrip())

    def to_dict(self) -> Json:
        """Every detail, laid out as the command's `--json` output."""
        return copy.deepcopy(self._data)

    def __repr__(self) -> str:
        return self._text


def record(kind: type[T], data: Json, **given: object) -> T:
    """Fills a dataclass from the entries of the same names. `pass_name` is read from `pass`."""
    names = (field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{name: data["pass" if name == "pass_name" else name] for name in names if name not in given}, **given)


def magnitude(value: float | None) -> float:
    """JSON has null for infinity."""
    return float("inf") if value is None else value
