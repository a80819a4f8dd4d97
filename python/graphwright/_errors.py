"""The exceptions and warnings of the package."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .results import Merge, Optimization, Quantization, Repair


class Error(Exception):
    """The base of every exception that graphwright defines."""


class InvalidModelError(Error, ValueError):
    """A model, tensor or file breaks the rules of its format."""


class UnsupportedError(Error):
    """The input is valid, but needs something that is not implemented."""


class UsageError(Error, ValueError):
    """An argument names something that does not exist, or arguments do not fit together."""


class LimitError(Error):
    """The input exceeds a limit on size, depth or work."""


class EngineError(Error):
    """An engine is missing, or refused a model."""


class FileError(Error, OSError):
    """The operating system refused a read or a write."""


class MissingFileError(FileError, FileNotFoundError):
    """A file or folder does not exist."""


class VerificationError(Error):
    """A result's outputs were not found to be the original's. `report` tells how, and names the rewrite at fault."""

    def __init__(self, report: Optimization | Quantization | Repair | Merge) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        cause = getattr(self.report, "verification", None)
        if cause is None:
            is_refuted = self.report.to_dict().get("proof") is not None
            cause = "a rewrite is refuted" if is_refuted else "it loses too much"
        return f"the result was not accepted: {cause}\n\n{self.report}"


class GraphwrightWarning(UserWarning):
    """Something that the command would print as a warning."""


# The flags that the core's messages may advise: those whose keywords have other names, and the rest.
_KEYWORDS = {
    "calibration": "calibration",
    "dim": "dims",
    "from": "inputs_at",
    "max-loss": "max_loss",
    "pass": "pass_name",
    "range": "ranges",
    "shape": "shapes",
    "to": "outputs_at",
} | {
    flag: flag.replace("-", "_")
    for flag in """all answers-only binary-masks block-size dynamic-batch engine evaluate exact exclude fp16
        freeze-initializers growth-budget inputs keep keep-fp32 level node nonempty-inputs opset passes save-case skip
        stop-after timer tolerance tune tune-seconds connect expose image-input mean std batch-profile shape-profile
        engine-cache int8-table precision provider""".split()
}
# A flag, and the word after it if that is plainly its value.
_FLAG = re.compile(
    r"(?<![\w`/-])--(?P<flag>[a-z][a-z0-9-]*)"
    r"(?: (?:(?P<bare>\d+|[A-Z]+)|(?P<text>disable|basic|extended|all|\S+(?= leaves the pass)))(?![\w=]))?"
)


def in_keywords(message: str) -> str:
    """Spells the flags in a message of the core as the keywords that they are here."""

    def keyword(found: re.Match[str]) -> str:
        if found["flag"] not in _KEYWORDS:
            return found[0]
        value = repr(found["text"]) if found["text"] else found["bare"] or ""
        return f"`{_KEYWORDS[found['flag']]}={value}`"

    return _FLAG.sub(keyword, message)


def from_native(kind: str, message: str) -> Error:
    """The exception for an error of the core."""
    error: Error = globals()[kind](in_keywords(message))
    return error


def add_hints(error: BaseException, hints: Iterable[str]) -> None:
    """Adds the hints of a failed job to its error, if that is the core's."""
    if isinstance(error, Error) and len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (error.args[0] + "".join(f"\nhint: {in_keywords(hint)}" for hint in hints),)


def warn(messages: Iterable[str]) -> None:
    """Issues warnings, at the line that called into the package."""
    level, package = 1, os.path.dirname(__file__)
    frame: FrameType | None = sys._getframe()
    while frame is not None and os.path.dirname(frame.f_code.co_filename) == package:
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(in_keywords(message), GraphwrightWarning, stacklevel=level)
