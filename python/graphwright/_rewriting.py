"""The functions that give back a model: `optimize`, `merge`, `quantize` and `portable`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar, overload

from . import _native
from ._errors import UsageError, VerificationError
from ._models import FilePath, ModelLike, is_path, is_proto, read, to_bytes, to_proto
from ._options import (
    CheckOptions,
    Keywords,
    MergeOptions,
    OptimizeOptions,
    QuantizeOptions,
    RepairOptions,
    Samples,
    Target,
)
from .results import Merge, Optimization, Portability, Quantization, Repair, Result

if TYPE_CHECKING:
    from onnx import ModelProto
    from typing_extensions import Unpack

InMemory = TypeVar("InMemory", bytes, "ModelProto")
Connections: TypeAlias = Mapping[str, str] | Iterable[tuple[str, str]]


@overload
def optimize(
    model: InMemory, output: None = None, *, report: Literal[False] = False, **options: Unpack[OptimizeOptions]
) -> InMemory: ...
@overload
def optimize(
    model: InMemory, output: None = None, *, report: Literal[True], **options: Unpack[OptimizeOptions]
) -> tuple[InMemory, Optimization]: ...
@overload
def optimize(
    model: ModelLike, output: FilePath, *, report: Literal[False] = False, **options: Unpack[OptimizeOptions]
) -> Path: ...
@overload
def optimize(
    model: ModelLike, output: FilePath, *, report: Literal[True], **options: Unpack[OptimizeOptions]
) -> tuple[Path, Optimization]: ...
def optimize(
    model: ModelLike, output: FilePath | None = None, *, report: bool = False, **options: Unpack[OptimizeOptions]
) -> object:
    """Rewrites a model, as `graphwright optimize` does, and leaves the argument as it is.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        output: Where to write the result. A model that is given by its path needs this; it may be the same path.
        report: Return `(model, Optimization)` in place of the model.
        level: "disable", "basic" (the default), "extended" or "all". Beyond "basic" the result needs ONNX Runtime.
        opset: Convert to this opset first.
        verify: Compare the outputs with the original's.
        tune: Time equivalent forms in the `target`, on the `inputs`, and keep the fastest.
        tune_seconds: How long tuning may take; 120 by default.
        timer: What times the forms in a runtime of your own: the words of a command, or a function that loads the
            model at a path and returns a function from input arrays to output arrays.
        save_tuning: Save the choices here, so that `tuning=` can repeat them without timing.
        prove: Check each rewrite by itself, those of your own rules too. The report's `proof` counts the verdicts.
        dims: Sizes to fix, by the name or denotation of their axes, as in `{"batch": 1}`.
        shapes: Shapes to fix, by input.
        dynamic_batch: Free a fixed batch under this name, and check the result at other sizes.
        inputs_at: Make these values inputs, and drop what led to them.
        outputs_at: Make these values the only outputs.
        expose: Make these values further outputs.
        rename: New names of inputs and outputs, by their old ones.
        image_input: The format of each input that is to take raw images, as in `{"image": "uint8,nhwc,bgr"}`.
        mean: What to subtract from a raw image, in its own units: a number, or one a channel in the model's order.
        std: What to divide it by then, given in the same way.
        strip: Remove doc strings and exporters' stack traces.
        metadata: Entries of the model's metadata to set; None removes one.
        denote: Denotations to set, by "name" or "name@axis"; None removes one.
        fp16: Convert to float16, and measure the error. Inputs and outputs stay float32.
        fp16_interface: Make the inputs and outputs float16 too.
        keep_fp32: Leave these nodes in float32.
        max_loss: With `fp16`, leave nodes in float32 until the loss on the `inputs` is at most this.
        dump: Write the graph as text after each pass, into this folder.
        save_case: If `verify` or `prove` fails, write the smallest golden case that shows the fault.
        **options: Also the `PassOptions` (`target`, `passes`, `skip`, `rules`, `exact`, ...) and the
            `CheckOptions` (`engine`, `inputs`, `ranges`, `tolerance`, ...).

    Returns:
        The path, if `output` is given. Otherwise bytes for bytes, and a new ModelProto for a ModelProto.

    Raises:
        VerificationError: The outputs were not found to be the same, or a rewrite is refuted. No model is written.
    """
    destination = _destination(model, output)
    reply = optimize_loaded(read(model), destination, options)
    return _answer(reply, Optimization._of(reply), model, output, report)


def optimize_loaded(model: _native.Model, output: str | None, options: OptimizeOptions) -> _native.Reply:
    """Checks the keywords of `optimize`, and does its job."""
    given = Keywords("optimize", options, OptimizeOptions.__annotations__)
    verify, fp16, dynamic_batch = given.flag("verify"), given.flag("fp16"), given.text("dynamic_batch")
    compares = verify or fp16 or given.flag("tune") or dynamic_batch is not None
    given.need(CheckOptions.__annotations__, compares, "`verify=True`")
    given.need(("fp16_interface", "keep_fp32", "max_loss"), fp16, "`fp16=True`")
    images = given.pairs("image_input")
    given.need(("mean", "std"), bool(images), "`image_input=`")
    given.need(("save_case",), verify or given.flag("prove"), "`verify=True` or `prove=True`")
    job = {
        "output": output,
        "opset": given.count("opset"),
        "max_loss": given.number("max_loss"),
        "dynamic_batch": dynamic_batch,
        "rename": given.pairs("rename"),
        "image_input": images,
        **{name: given.numbers(name) for name in ("mean", "std")},
        "metadata": given.texts("metadata"),
        "denote": [(place, text or "") for place, text in given.texts("denote")],
        **given.sizes(),
        **given.tuning(),
        **{name: given.flag(name) for name in ("verify", "strip", "fp16", "fp16_interface")},
        **{name: given.names(name) for name in ("inputs_at", "outputs_at", "expose", "keep_fp32")},
        **{name: given.path(name) for name in ("dump", "save_case")},
    }
    return _native.optimize(model, job, given.passes("basic"), given.comparing())


@overload
def merge(
    first: InMemory,
    second: ModelLike,
    output: None = None,
    *,
    connect: Connections,
    report: Literal[False] = False,
    **options: Unpack[MergeOptions],
) -> InMemory: ...
@overload
def merge(
    first: InMemory,
    second: ModelLike,
    output: None = None,
    *,
    connect: Connections,
    report: Literal[True],
    **options: Unpack[MergeOptions],
) -> tuple[InMemory, Merge]: ...
@overload
def merge(
    first: ModelLike,
    second: ModelLike,
    output: FilePath,
    *,
    connect: Connections,
    report: Literal[False] = False,
    **options: Unpack[MergeOptions],
) -> Path: ...
@overload
def merge(
    first: ModelLike,
    second: ModelLike,
    output: FilePath,
    *,
    connect: Connections,
    report: Literal[True],
    **options: Unpack[MergeOptions],
) -> tuple[Path, Merge]: ...
def merge(
    first: ModelLike,
    second: ModelLike,
    output: FilePath | None = None,
    *,
    connect: Connections,
    report: bool = False,
    **options: Unpack[MergeOptions],
) -> object:
    """Joins two models so that one feeds the other, as `graphwright merge` does, and leaves the arguments as they are.

    Args:
        first: The model that runs first: a path, bytes or an `onnx.ModelProto`.
        second: The model that it feeds.
        output: Where to write the result. A first model that is given by its path needs this.
        connect: The input of the second model that each output of the first feeds. An input of the first is shared.
            To feed several inputs from one output, give pairs.
        report: Return `(model, Merge)` in place of the model.
        keep_outputs: Keep the connected outputs as outputs.
        opset: The opset of the result. By default it is the newer of the two.
        verify: Compare the outputs with those of the two models in turn.
        dims: The sizes of named dimensions in generated inputs.
        shapes: The shapes of generated inputs.
        **options: Also the `CheckOptions`.

    Returns:
        The path, if `output` is given. Otherwise bytes or a new ModelProto, as `first` is.

    Raises:
        VerificationError: The outputs were not found to be the same. Nothing is written.
    """
    given = Keywords("merge", {**options, "connect": connect}, [*MergeOptions.__annotations__, "connect"])
    verify = given.flag("verify")
    given.need([*CheckOptions.__annotations__, "dims", "shapes"], verify, "`verify=True`")
    job = {
        "output": _destination(first, output),
        "connect": given.pairs("connect"),
        "keep_outputs": given.flag("keep_outputs"),
        "opset": given.count("opset"),
    }
    reply = _native.merge(read(first), read(second), job, given.comparing() | given.sizes() if verify else None)
    return _answer(reply, Merge._of(reply), first, output, report)


@overload
def quantize(
    model: InMemory,
    output: None = None,
    *,
    calibration: Samples | None = None,
    report: Literal[False] = False,
    **options: Unpack[QuantizeOptions],
) -> InMemory: ...
@overload
def quantize(
    model: InMemory,
    output: None = None,
    *,
    calibration: Samples | None = None,
    report: Literal[True],
    **options: Unpack[QuantizeOptions],
) -> tuple[InMemory, Quantization]: ...
@overload
def quantize(
    model: ModelLike,
    output: FilePath,
    *,
    calibration: Samples | None = None,
    report: Literal[False] = False,
    **options: Unpack[QuantizeOptions],
) -> Path: ...
@overload
def quantize(
    model: ModelLike,
    output: FilePath,
    *,
    calibration: Samples | None = None,
    report: Literal[True],
    **options: Unpack[QuantizeOptions],
) -> tuple[Path, Quantization]: ...
def quantize(
    model: ModelLike,
    output: FilePath | None = None,
    *,
    calibration: Samples | None = None,
    report: bool = False,
    **options: Unpack[QuantizeOptions],
) -> object:
    """Quantizes a float32 model, as `graphwright quantize` does, and leaves the argument as it is.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        output: Where to write the result. A model that is given by its path needs this.
        calibration: Typical inputs: any iterable of dictionaries of arrays, of .npz files and of folders of those,
            or a single one. Arrays are all held in memory; files are read one at a time. Static quantization needs
            them, and the other schemes lose less with them.
        report: Return `(model, Quantization)` in place of the model.
        scheme: "static", "dynamic" or "weights". By default it follows from the model and the `target`.
        bits: The bits of a weight: 8, or 4 with the scheme "weights".
        group_size: How many weights share a scale in the scheme "weights".
        max_loss: Give layers more precision until the loss on other inputs than the calibration's is at most this.
        method: How static ranges are chosen: "mse" (the default), "min-max", "percentile" or "entropy".
        percentile: The percentage of values that the "percentile" method keeps in range; 99.999 by default.
        form: "compact" stores weights as int8; "tensorrt" is the form that TensorRT accepts. It follows `target`.
        exclude: Layers to leave in float32, by name or operator.
        evaluate: Inputs to measure the error on, in place of the calibration's.
        cache: Start from this saved calibration.
        save_cache: Save the calibration here.
        tensorrt_table: Write the ranges here, as a TensorRT calibration table.
        tensorrt_version: The version in that table; 8600 by default.
        engine: "ort" or "native". By default it is ONNX Runtime, if that is found.
        threads: Threads for each run.
        **options: Also the `PassOptions`.

    Returns:
        The path, if `output` is given. Otherwise bytes for bytes, and a new ModelProto for a ModelProto.

    Raises:
        VerificationError: `max_loss` cannot be kept, or the error is as large as an output. No model is written.
    """
    known = [*QuantizeOptions.__annotations__, "calibration"]
    given = Keywords("quantize", {**options, "calibration": calibration}, known)
    method = given.optional_choice("method", "min-max", "percentile", "entropy", "mse")
    given.need(("percentile",), method == "percentile", '`method="percentile"`')
    given.need(("tensorrt_version",), given.path("tensorrt_table") is not None, "`tensorrt_table=`")
    if (bits := given.count("bits")) not in (None, 4, 8):
        raise UsageError(f"`bits=` must be 4 or 8, not {bits}")
    job = {
        "output": _destination(model, output),
        "method": method,
        "percentile": given.number("percentile"),
        "scheme": given.optional_choice("scheme", "static", "dynamic", "weights"),
        "form": given.optional_choice("form", "compact", "tensorrt"),
        "bits": bits,
        "group_size": given.count("group_size"),
        "max_loss": given.number("max_loss"),
        "tensorrt_version": given.count("tensorrt_version", least=1) or 8600,
        "exclude": given.names("exclude"),
        **given.engine(),
        **{name: given.path(name) for name in ("cache", "save_cache", "tensorrt_table")},
    }
    passes, loaded = given.passes("basic"), read(model)
    # The samples come last: a generator is used up only if all else is in order.
    reply = _native.quantize(loaded, job | {name: given.samples(name) for name in ("calibration", "evaluate")}, passes)
    return _answer(reply, Quantization._of(reply), model, output, report)


@overload
def portable(model: ModelLike, *, fix: Literal[False] = False, target: Target = "any") -> Portability: ...
@overload
def portable(
    model: InMemory,
    output: None = None,
    *,
    fix: Literal[True],
    report: Literal[False] = False,
    **options: Unpack[RepairOptions],
) -> InMemory: ...
@overload
def portable(
    model: InMemory, output: None = None, *, fix: Literal[True], report: Literal[True], **options: Unpack[RepairOptions]
) -> tuple[InMemory, Repair]: ...
@overload
def portable(
    model: ModelLike,
    output: FilePath,
    *,
    fix: Literal[True],
    report: Literal[False] = False,
    **options: Unpack[RepairOptions],
) -> Path: ...
@overload
def portable(
    model: ModelLike, output: FilePath, *, fix: Literal[True], report: Literal[True], **options: Unpack[RepairOptions]
) -> tuple[Path, Repair]: ...
def portable(
    model: ModelLike,
    output: FilePath | None = None,
    *,
    fix: bool = False,
    report: bool = False,
    **options: Unpack[RepairOptions],
) -> object:
    """Checks whether a standard runtime can open a model, or a named one run it, or makes it so.

    Args:
        model: A path, bytes or an `onnx.ModelProto`.
        output: Where to write the standard model. A model that is given by its path needs this to be fixed.
        fix: Decompose what is not standard, or what the target lacks, and undo the blocked layout.
        target: The runtime to check against. The default, "any", checks against the standard.
        report: Return `(model, Repair)` in place of the fixed model.
        block_size: The channels per block on the CPU that wrote a blocked model: 8 for AVX2, 16 for AVX-512.
        verify: Compare the fixed model's outputs with the model's.
        **options: Also the `CheckOptions`.

    Returns:
        Without `fix`, a `Portability`, which is true if the model is portable. With it, the standard model, in the
        same way as `optimize` returns one.

    Raises:
        VerificationError: The outputs were not found to be the same. Nothing is written.
    """
    known = [*RepairOptions.__annotations__, "output", "report"]
    given = Keywords("portable", {**options, "output": output, "report": report}, known)
    given.need([name for name in known if name != "target"], fix, "`fix=True`")
    if not fix:
        return Portability._of(_native.portability(read(model), given.target()))
    verify = given.flag("verify")
    given.need(CheckOptions.__annotations__, verify, "`verify=True`")
    job = {"output": _destination(model, output), "block_size": given.count("block_size"), "target": given.target()}
    reply = _native.repair(read(model), job, given.comparing() if verify else None)
    return _answer(reply, Repair._of(reply), model, output, report)


def _destination(model: ModelLike, output: FilePath | None) -> str | None:
    if output is None and is_path(model):
        raise UsageError("a model that is given by its path needs `output=`, which may be the same path")
    if output is not None and not is_path(output):
        raise TypeError(f"`output=` must be a path, not {type(output).__name__}")
    return None if output is None else os.fspath(output)


def _answer(reply: _native.Reply, result: Result, given: ModelLike, output: FilePath | None, report: bool) -> object:
    """The model in the caller's kind, with its report if that is wanted."""
    if reply.rejected:
        assert isinstance(result, Optimization | Quantization | Repair | Merge)
        raise VerificationError(result)
    assert reply.model is not None
    convert = to_proto if is_proto(given) else to_bytes
    model = convert(reply.model) if output is None else Path(output)
    return (model, result) if report else model
