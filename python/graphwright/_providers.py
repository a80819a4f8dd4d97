"""The keywords that choose one of ONNX Runtime's execution providers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._errors import UsageError
from ._models import FilePath
from ._options import CheckOptions, Keywords, PassOptions, whole


class ProviderOptions(TypedDict, total=False):
    """Where ONNX Runtime computes. All of them need `engine="ort"` and a `provider`.

    Attributes:
        provider: "tensorrt", "cuda" or "cpu". Choosing one also records which provider ran which nodes.
        device: The GPU's number.
        batch_profile: The least, usual and greatest batch size, as in `(1, 32, 128)`.
        shape_profile: The least, usual and greatest shape, by input.
        precision: Let TensorRT compute in "fp16" or "int8" too.
        int8_table: The calibration table for "int8", unless the model is in Q/DQ form.
        engine_cache: Keep TensorRT's engines in this folder.
    """

    provider: Literal["tensorrt", "cuda", "cpu"] | None
    device: int | None
    batch_profile: Sequence[int] | None
    shape_profile: Mapping[str, Sequence[Sequence[int]]]
    precision: Literal["fp16", "int8"] | None
    int8_table: FilePath | None
    engine_cache: FilePath | None


class SessionOptions(PassOptions, ProviderOptions, total=False):
    """The keywords of `Session`."""


class VerifyOptions(CheckOptions, ProviderOptions, total=False):
    """The keywords of `verify`."""


def provider_in(given: Keywords, engines: Collection[str]) -> dict[str, object] | None:
    """The `ProviderOptions`, if a provider is chosen. `engines` are those that the call runs on."""
    provider = given.text("provider")
    given.need(ProviderOptions.__annotations__, provider is not None, "`provider=`")
    given.need(("provider",), "ort" in engines, '`engine="ort"`')
    if provider is None:
        return None
    precision = given.text("precision") and given.choice("precision", "fp16", "int8")
    given.need(("int8_table",), precision == "int8", '`precision="int8"`')
    batches = given.counts("batch_profile", least=1)
    shapes = [
        (name, tuple([whole("shape_profile", size) for size in shape] for shape in _three("shape_profile", bounds)))
        for name, bounds in given.entries("shape_profile")
    ]
    return {
        "provider": provider,
        "device": given.count("device") or 0,
        "batch_profile": _three("batch_profile", batches) if batches else None,
        "shape_profile": shapes,
        "precision": precision,
        **{name: given.path(name) for name in ("int8_table", "engine_cache")},
    }


def _three(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    bounds = tuple(values)
    if len(bounds) != 3:
        raise UsageError(f"`{name}=` takes the least, the usual and the greatest, not {bounds!r}")
    return bounds
