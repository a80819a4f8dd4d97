"""The functions that look at a model: `levels`, `verify` and `explain`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._models import ModelLike, read
from ._options import CheckOptions, Keywords, Level, LevelsOptions, PassOptions
from ._providers import VerifyOptions, provider_in
from .results import Explanation, Levels, Verification

if TYPE_CHECKING:
    from typing_extensions import Unpack


def levels(model: ModelLike, *, verify: bool = True, ort: bool = False, **options: Unpack[LevelsOptions]) -> Levels:
    """Optimizes a model at each of the four levels, and sets the results side by side.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        verify: Compare each level's outputs with the original's. Without it, nothing is run.
        ort: Count the nodes of ONNX Runtime's own result at each level too.
        **options: The `PassOptions` and the `CheckOptions`.
    """
    given = Keywords("levels", options, LevelsOptions.__annotations__)
    given.need(CheckOptions.__annotations__, verify, "`verify=True`")
    return Levels._of(_native.levels(read(model), ort, given.passes("all"), given.comparing() if verify else None))


def verify(
    reference: ModelLike,
    candidate: ModelLike,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    fp16: bool = False,
    answers_only: bool = False,
    **options: Unpack[VerifyOptions],
) -> Verification:
    """Runs two models on the same inputs. The result is true only if their outputs are the same.

    Args:
        reference: The model whose outputs count as right: a path, bytes or an `onnx.ModelProto`.
        candidate: The model under test.
        dims: The sizes of named dimensions in generated inputs.
        shapes: The shapes of generated inputs.
        fp16: The candidate is meant to compute in float16, and gets that type's tolerance.
        answers_only: Only note changes to the interface, such as a fixed axis or another order of outputs.
        **options: The `CheckOptions`: `engine`, `threads`, `inputs`, `seed`, `ranges` and `tolerance`. Also the
            `ProviderOptions`, which say where the candidate runs.

    Raises:
        EngineError: No engine can run the reference, or the one that does cannot load the candidate.
    """
    sizes = {"dims": dims, "shapes": shapes}
    flags = {"fp16": fp16, "answers_only": answers_only}
    given = Keywords("verify", {**options, **sizes, **flags}, [*VerifyOptions.__annotations__, *sizes, *flags])
    given.need(sizes, options.get("inputs") is None, "generated inputs, so it cannot go with `inputs=`")
    comparing = given.comparing() | given.sizes() | {name: given.flag(name) for name in flags}
    comparing["provider"] = provider_in(given, [given.text("engine") or "ort"])
    return Verification._of(_native.verify(read(reference), read(candidate), comparing))


def explain(
    model: ModelLike,
    *,
    level: Level = "basic",
    node: str | None = None,
    pass_name: str | None = None,
    all: bool = False,
    prove: bool = False,
    opset: int | None = None,
    **options: Unpack[PassOptions],
) -> Explanation:
    """Says what the passes do to a model, and why they decline the rest.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        level: "disable", "basic", "extended" or "all".
        node: Follow this node, given by its name or an output's; `*` stands for any text.
        pass_name: Tell only of this pass.
        all: Make the text list every rewrite and near miss. The result's attributes always do.
        prove: Check each rewrite by itself, and give each its verdict.
        opset: Convert to this opset first.
        **options: The `PassOptions`.
    """
    own = {"level": level, "node": node, "pass_name": pass_name, "all": all, "prove": prove, "opset": opset}
    given = Keywords("explain", {**options, **own}, [*PassOptions.__annotations__, *own])
    job = {
        "node": given.text("node"),
        "pass_name": given.text("pass_name"),
        "all": given.flag("all"),
        "opset": given.count("opset"),
    }
    return Explanation._of(_native.explain(read(model), job, given.passes("basic")))
