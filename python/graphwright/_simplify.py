"""`simplify`, with onnxsim's signature."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from . import _native
from ._arrays import Feed
from ._errors import EngineError, LimitError, UnsupportedError, UsageError, warn
from ._models import FilePath, ModelLike, read, to_proto
from ._onnxsim_names import FOLDING, OPTIMIZERS, WITHOUT_COUNTERPART
from ._options import Keywords, OptimizeOptions, byte_size, whole
from ._rewriting import optimize_loaded
from ._session import ports_of
from .results import Verification

if TYPE_CHECKING:
    from onnx import ModelProto

    from .rules import Rule

# The key None stands for the only input.
Shapes = Mapping[str, Sequence[int]] | Mapping[str | None, Sequence[int]]


def simplify(
    model: ModelLike,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Shapes | None = None,
    test_input_shapes: Shapes | None = None,
    skipped_optimizers: Iterable[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Feed | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: str | None = None,
    include_subgraph: bool | None = None,
    unused_output: Iterable[str] | None = None,
    tensor_size_threshold: str | int | None = None,
    mutable_initializer: bool = False,
    *,
    inline_functions: bool = True,
    input_shapes: Shapes | None = None,
    target_opset_version: int | None = None,
    check_rtol: float | None = None,
    output_path: FilePath | None = None,
    rules: Iterable[Rule] = (),
    **others: object,
) -> tuple[ModelProto, bool]:
    """Optimizes at level "basic", and checks the result. It takes the arguments of `onnxsim.simplify`.

    Args:
        model: A path, bytes or an `onnx.ModelProto`, which is left as it is.
        check_n: Compare on at least this many sets of inputs. There is a comparison even at 0.
        perform_optimization: If false, only fold constants.
        skip_fuse_bn: Do not fold BatchNormalization.
        overwrite_input_shapes: New shapes of inputs. A size of 0 or less leaves its axis as it is.
        test_input_shapes: The shapes to compare at.
        skipped_optimizers: What to leave out, by onnxsim's names or by the names of passes.
        skip_constant_folding: Fold neither constants nor shapes.
        skip_shape_inference: Must be false.
        input_data: An array for each input, to compare on.
        dynamic_input_shape: Has no effect, as in onnxsim: dynamic axes always stay.
        custom_lib: Must be None.
        include_subgraph: Subgraphs are always simplified, so False is an error for a model that has one.
        unused_output: Outputs to remove.
        tensor_size_threshold: How much folding may add to the weights, as in "1MB".
        mutable_initializer: Let initializers that are also inputs stay inputs.
        inline_functions: Replace calls of local functions by their bodies.
        input_shapes: Sets both `overwrite_input_shapes` and `test_input_shapes`.
        target_opset_version: Convert to this opset first.
        check_rtol: The relative difference allowed. By default it goes by element type.
        output_path: Also write the result here, if the check passes.
        rules: Rules of your own, from `graphwright.rules`.
        **others: onnxsim's other keywords, each only at its default.

    Returns:
        A new ModelProto, and whether it ran and gave the original's outputs. If not, a warning says why.

    Raises:
        UsageError: A keyword cannot be honoured.
    """
    _refuse({**others, "skip_shape_inference": skip_shape_inference, "custom_lib": custom_lib})
    trials = whole("check_n", check_n)
    if input_shapes is not None:
        overwrite_input_shapes = test_input_shapes = input_shapes
    lists = {"skipped_optimizers": skipped_optimizers, "unused_output": unused_output}
    skipped, unused = map(Keywords("simplify", lists, lists).names, lists)
    skip = [name for optimizer in skipped for name in _passes_for(optimizer)]
    skip += OPTIMIZERS["fuse_bn_into_conv"] if skip_fuse_bn else ()
    skip += FOLDING if skip_constant_folding else ()
    skip += () if inline_functions else ("inline-functions",)
    budget = None if tensor_size_threshold is None else byte_size("tensor_size_threshold", tensor_size_threshold)
    options: OptimizeOptions = {
        "passes": () if perform_optimization else (*FOLDING, "dead-code"),
        "skip": skip,
        "rules": rules,
        "freeze_initializers": not mutable_initializer,
        "growth_budget": budget,
        "opset": None if target_opset_version is None else whole("target_opset_version", target_opset_version),
    }

    original = read(model)
    if include_subgraph is False and original.has_subgraphs():
        raise UsageError("`include_subgraph=False` cannot be honoured: subgraphs are always simplified")
    reference = _without_outputs(_with_shapes(original, overwrite_input_shapes), unused)
    test_shapes = _by_name(reference, test_input_shapes) if input_data is None else None
    comparing = {"inputs": input_data, "tolerance": check_rtol, "shapes": test_shapes}
    simplified = _rewritten(reference, options)
    objection = _objection(reference, simplified, Keywords("simplify", comparing, comparing), trials)
    try:
        proto = to_proto(simplified)
    except LimitError:
        raise LimitError("a ModelProto cannot hold over 2 GiB; use `graphwright.optimize(path, output)`") from None
    if objection is not None:
        warn([objection + ("" if output_path is None else f"; {os.fspath(output_path)} was not written")])
    elif output_path is not None:
        warn(simplified.save(os.fspath(output_path)))
    return proto, objection is None


def _refuse(keywords: Mapping[str, object]) -> None:
    for name, value in keywords.items():
        if name not in WITHOUT_COUNTERPART:
            raise TypeError(f"simplify() got an unexpected keyword argument {name!r}")
        harmless, advice = WITHOUT_COUNTERPART[name]
        if value != harmless:
            raise UsageError(f"`{name}={value!r}` cannot be honoured: {advice}")


def _passes_for(optimizer: str) -> Sequence[str]:
    if optimizer == "extract_constant_to_initializer":
        raise UsageError(f"{optimizer} cannot be skipped on its own; `skip_constant_folding=True` keeps Constant nodes")
    # Any other name must be a pass's, which the core checks.
    return OPTIMIZERS.get(optimizer, (optimizer,))


def _rewritten(model: _native.Model, options: OptimizeOptions) -> _native.Model:
    result = optimize_loaded(model, None, options).model
    assert result is not None
    return result


def _by_name(model: _native.Model, shapes: Shapes | None) -> dict[str, list[int]]:
    inputs = [port.name for port in ports_of(model)[0] if not port.has_default]
    named = {}
    for name, shape in (shapes or {}).items():
        if name is None and len(inputs) != 1:
            raise UsageError(f"the model has {len(inputs)} inputs, so each shape needs an input's name")
        if name is not None and name not in inputs:
            raise UsageError(f"the model has no input `{name}`; it has {', '.join(inputs)}")
        named[inputs[0] if name is None else name] = list(shape)
    return named


def _with_shapes(model: _native.Model, given: Shapes | None) -> _native.Model:
    """Fixes dynamic sizes and, unlike `optimize`, replaces fixed ones too."""
    shapes = _by_name(model, given)
    declared = {port.name: port.shape for port in ports_of(model)[0]}
    complete = {name: shape for name, shape in shapes.items() if all(size > 0 for size in shape)}
    partial, replaces = len(complete) < len(shapes), False
    for name, shape in shapes.items():
        if (old := declared[name]) is not None and len(old) != len(shape):
            raise UsageError(f"input `{name}` has {len(old)} axes, not {len(shape)}")
        replaces |= any(isinstance(was, int) and 0 < size != was for was, size in zip(old or (), shape, strict=False))
    if partial or replaces:
        proto = to_proto(model)
        for port in proto.graph.input:
            dims = port.type.tensor_type.shape.dim
            for axis, size in enumerate(shapes.get(port.name, ())):
                dim = dims[axis] if axis < len(dims) else dims.add()
                if size > 0:
                    dim.dim_value = size
        if replaces:
            # The sizes that followed from the old ones are inferred anew.
            del proto.graph.value_info[:]
            for port in proto.graph.output:
                for dim in port.type.tensor_type.shape.dim:
                    dim.ClearField("dim_value")
        model = read(proto)
    return _rewritten(model, {"level": "disable", "shapes": complete}) if complete else model


def _without_outputs(model: _native.Model, unused: Sequence[str]) -> _native.Model:
    outputs = [port.name for port in ports_of(model)[1]]
    for name in unused:
        if name not in outputs:
            raise UsageError(f"the model has no output `{name}`; it has {', '.join(outputs)}")
    kept = [name for name in outputs if name not in unused]
    if unused and not kept:
        raise UsageError("`unused_output=` leaves no output")
    return model.with_outputs(kept) if unused else model


def _objection(reference: _native.Model, candidate: _native.Model, given: Keywords, trials: int) -> str | None:
    """Why the candidate failed verification, or None if it gave the reference's outputs."""
    comparing, done = given.comparing() | given.sizes() | {"answers_only": True}, 0
    while True:
        try:
            found = Verification._of(_native.verify(reference, candidate, comparing | {"seed": done}))
        except (EngineError, LimitError, UnsupportedError) as error:
            return f"the simplified model could not be checked: {error}"
        if not found:
            return f"the simplified model did not pass its check: {found.summary}"
        done += len(found.trials)
        if done >= trials or comparing["inputs"]:
            return None
