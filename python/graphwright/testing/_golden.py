"""The core's golden harness, as assertions."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from .. import _models, _native
from .._errors import UsageError
from .._models import FilePath, ModelLike
from ..rules import Rule


class GoldenMismatch(AssertionError):
    """A model or case differs from what is stored, nothing is stored yet, or optimizing changes the outputs."""


def check_model(
    model: ModelLike,
    snapshot: FilePath | None = None,
    *,
    level: str | int | None = None,
    passes: Iterable[str] = (),
    skip: Iterable[str] = (),
    rules: Iterable[Rule] = (),
    directives: Mapping[str, str | Iterable[str]] | None = None,
    engine: str | Iterable[str] = "ort",
    bless: bool = False,
) -> None:
    """Holds a model's weights, outputs and optimized graph against a snapshot, and verifies the optimized model.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        snapshot: The snapshot's file. For a path, the default is the `.snapshot` file beside it.
        level: How far to optimize. The default is the level that the snapshot stores, and at first `basic`.
        passes: Runs only these passes. Blessing stores them, as it does `level`, `skip` and `directives`.
        skip: Leaves these passes out.
        rules: Rules to run beside the built-in passes.
        directives: Further lines of the snapshot's header, as in `{"dims": "batch=2", "tolerance": "1e-3"}`.
        engine: The engines that compute the outputs.
        bless: Writes the snapshot instead of comparing with it. The optimized model is verified all the same.

    Raises:
        GoldenMismatch: Says what moved.
    """
    __tracebackhide__ = True
    if snapshot is None:
        if not isinstance(model, str | os.PathLike):
            raise UsageError("a model that is not a file needs the path of its `snapshot`")
        snapshot = Path(model).with_suffix(".snapshot")
    header = _header(level, passes, skip)
    header += [(key, str(value)) for key, values in (directives or {}).items() for value in _each(values)]
    loaded = _models.read(model)
    if bless:
        Path(snapshot).parent.mkdir(parents=True, exist_ok=True)
    settings = {"rules": rules, "engines": _each(engine), "bless": bless, "directives": header}
    _assert_none(_native.check_snapshot(loaded, os.fspath(snapshot), settings))


def check_cases(
    path: FilePath,
    *,
    level: str | int | None = None,
    passes: Iterable[str] = (),
    skip: Iterable[str] = (),
    rules: Iterable[Rule] = (),
    engine: str | Iterable[str] = "ort",
    bless: bool = False,
) -> None:
    """Checks a case, or all below a folder: `.onnxtxt` with its `.expected` graph, `.onnx` with its `.snapshot`.

    A text case runs the passes or the level that it names, else the pass or rule that its folder is named after,
    else all of `rules`. `level`, `passes` and `skip` apply to the `.onnx` models, as in `check_model`.

    Raises:
        GoldenMismatch: Lists each case that fails, and why.
    """
    __tracebackhide__ = True
    settings = {"rules": rules, "engines": _each(engine), "bless": bless, "directives": _header(level, passes, skip)}
    _assert_none(_native.check_cases(os.fspath(path), settings))


def find_cases(path: FilePath) -> list[Path]:
    """The cases at or below a path, sorted, for `pytest.mark.parametrize`. Finding none is an error."""
    return _native.find_cases(os.fspath(path))


def _header(level: str | int | None, passes: Iterable[str], skip: Iterable[str]) -> list[tuple[str, str]]:
    lists = [(key, text) for key, names in (("passes", passes), ("skip", skip)) if (text := ", ".join(_each(names)))]
    return lists if level is None else [("level", str(level)), *lists]


def _each(values: str | Iterable[str]) -> list[str]:
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def _assert_none(failures: list[str]) -> None:
    __tracebackhide__ = True
    if failures:
        raise GoldenMismatch("".join(failures).rstrip().replace("--bless", "blessing"))
