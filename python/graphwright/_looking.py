"""The functions that describe or draw a graph: `inspect`, `diff`, `report` and `passes`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._errors import UsageError
from ._models import FilePath, ModelLike, read
from ._options import CheckOptions, Keywords, Level, LevelsOptions, PassOptions
from .results import Diff, Inspection, Page, Passes

if TYPE_CHECKING:
    from typing_extensions import Unpack


def inspect(
    model: ModelLike,
    *,
    graph: bool = False,
    plan: bool = False,
    level: Level | None = None,
    all: bool = False,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Inspection:
    """Summarizes a model: its interface, operators, weights and arithmetic.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        graph: Print the graph in ONNX's text syntax instead, with large weights by shape only.
        plan: Print the native engine's plan instead: each step's kernel, and the layout and memory of its operands.
        level: How far to optimize before planning; `all` by default.
        all: Make the text list every input, output and metadata entry. The result's attributes always do.
        dims: The sizes of named dimensions when counting FLOPs or planning; 1 by default.
        shapes: The shapes of inputs when counting FLOPs or planning.
    """
    own = {"graph": graph, "plan": plan, "level": level, "all": all, "dims": dims, "shapes": shapes}
    given = Keywords("inspect", own, own)
    job = given.sizes() | {name: given.flag(name) for name in ("graph", "all")}
    given.need(("level",), plan, "`plan=True`")
    job["plan"] = given.level("all") if given.flag("plan") else None
    return Inspection._of(_native.inspect(read(model), job))


def diff(before: ModelLike, after: ModelLike, *, all: bool = False) -> Diff:
    """Shows how the graphs of two models differ, whatever their names and order.

    Args:
        before: The earlier model: a path, bytes or an `onnx.ModelProto`.
        after: The later model.
        all: Make the text list every changed region in full. The result's attributes always do.
    """
    return Diff._of(_native.diff(read(before), read(after), all))


def report(
    model: ModelLike,
    output: FilePath | Iterable[FilePath],
    *,
    level: Level = "basic",
    opset: int | None = None,
    verify: bool = True,
    times: bool = True,
    prove: bool = False,
    **options: Unpack[LevelsOptions],
) -> Page:
    """Writes the optimization of a model as a page to explore, or as a picture.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        output: One path or several, each ending in .html, .svg or .dot.
        level: The level that a picture shows, and at which the page opens.
        opset: Convert the model to this opset first.
        verify: Compare each level's outputs with the original's. Without it, nothing is run.
        times: Measure the time of each node for a page, if the model is run.
        prove: Check each rewrite by itself, and show its verdict.
        **options: The `PassOptions` and the `CheckOptions`.
    """
    own = {"level": level, "opset": opset, "times": times, "prove": prove}
    given = Keywords("report", {**options, **own}, [*LevelsOptions.__annotations__, *own])
    given.need(CheckOptions.__annotations__, verify, "`verify=True`")
    outputs = [os.fspath(path) for path in ([output] if isinstance(output, str | os.PathLike) else output)]
    if not outputs:
        raise UsageError("`output=` holds no path")
    name = os.path.basename(model) if isinstance(model, str | os.PathLike) else "model"
    job = {"outputs": outputs, "name": name, "opset": given.count("opset"), "times": given.flag("times")}
    return Page._of(_native.draw(read(model), job, given.passes("basic"), given.comparing() if verify else None))


def passes(
    name: str | None = None, *, level: Level = "basic", all: bool = False, **options: Unpack[PassOptions]
) -> Passes:
    """Lists the built-in passes, and says which of them these options turn on.

    Args:
        name: Describe only this pass, with its counterparts elsewhere and an example.
        level: The level at which to say which passes are on.
        all: Make the text say what each pass does.
        **options: The `PassOptions`.
    """
    given = Keywords("passes", {**options, "level": level}, [*PassOptions.__annotations__, "level"])
    return Passes._of(_native.list_passes(name, all, given.passes("basic")))
