"""The pytest plugin: the `graphwright_golden` fixture, and `--graphwright-bless`.

pytest loads it through the package's entry point. Nothing else imports it, so graphwright does not need pytest.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from .._models import FilePath, ModelLike
from ._golden import GoldenMismatch, check_cases, check_model

_BLESS = "--graphwright-bless"
_LONGEST_NAME = 100


class Golden:
    """What the `graphwright_golden` fixture is: the checks of `graphwright.testing`, for one test."""

    def __init__(self, stem: Path, *, bless: bool) -> None:
        self._stem, self._bless, self._unnamed = stem, bless, 0

    def check_model(self, model: ModelLike, snapshot: FilePath | None = None, **options: Any) -> None:  # noqa: ANN401
        """As `graphwright.testing.check_model`. The snapshot of a model that is not a file goes to
        `snapshots/MODULE/TEST.snapshot` beside the test's module."""
        __tracebackhide__ = True
        if snapshot is None and not isinstance(model, str | os.PathLike):
            self._unnamed += 1
            snapshot = f"{self._stem}{f'.{self._unnamed}' if self._unnamed > 1 else ''}.snapshot"
        self._run(lambda: check_model(model, snapshot, bless=self._bless, **options))

    def check_cases(self, path: FilePath, **options: Any) -> None:  # noqa: ANN401
        """As `graphwright.testing.check_cases`."""
        __tracebackhide__ = True
        self._run(lambda: check_cases(path, bless=self._bless, **options))

    def _run(self, check: Callable[[], None]) -> None:
        __tracebackhide__ = True
        try:
            check()
        except GoldenMismatch as mismatch:
            if self._bless:
                raise
            raise GoldenMismatch(f"{mismatch}\nTo store a new or changed result, run pytest {_BLESS}") from None


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds the option that blesses."""
    description = "write graphwright's snapshots and expected graphs instead of comparing with them"
    parser.getgroup("graphwright").addoption(_BLESS, action="store_true", help=description)


@pytest.fixture
def graphwright_golden(request: pytest.FixtureRequest) -> Golden:
    """Golden checks of ONNX models and rules: `check_model` and `check_cases`."""
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    stem = request.path.parent / "snapshots" / request.path.stem / _file_name(test)
    return Golden(stem, bless=request.config.getoption(_BLESS))


def _file_name(test: str) -> str:
    """A name that any file system takes, and that no other test shares."""
    plain = re.sub(r"[^\w.\[\]=,+-]", "_", test, flags=re.ASCII)[:_LONGEST_NAME]
    return plain if plain == test else f"{plain}-{hashlib.sha256(test.encode()).hexdigest()[:8]}"
