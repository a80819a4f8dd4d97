"""Models as callers hold them: a path, bytes, or an `onnx.ModelProto`."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native
from ._errors import LimitError, UnsupportedError, warn

if TYPE_CHECKING:
    from onnx import ModelProto

FilePath: TypeAlias = str | os.PathLike[str]
Buffer: TypeAlias = bytes | bytearray | memoryview
ModelLike: TypeAlias = "FilePath | Buffer | ModelProto"

_TOO_LARGE = (
    "the ModelProto is beyond protobuf's limit of 2 GiB; save it with "
    "`onnx.save(model, path, save_as_external_data=True)`, and pass the path"
)


def is_path(model: object) -> bool:
    """Whether a model is given by its file."""
    return isinstance(model, str | os.PathLike)


def is_proto(model: object) -> bool:
    """Whether a model is an `onnx.ModelProto`. If it is, `onnx` has been imported already."""
    return isinstance(model, getattr(sys.modules.get("onnx"), "ModelProto", ()))


def read(model: ModelLike) -> _native.Model:
    """Loads and checks a model of any kind, and leaves the argument as it is."""
    if isinstance(model, str | os.PathLike):
        loaded, warnings = _native.Model.load(os.fspath(model))
    else:
        try:
            loaded, warnings = _native.Model.decode(_content(model))
        except UnsupportedError as error:
            if "must be loaded from a path" in str(error):
                raise UnsupportedError(f"{error}; pass its path, or read the data in with `onnx.load`") from None
            raise
    warn(warnings)
    return loaded


def _content(model: Any) -> bytes:  # noqa: ANN401
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if not is_proto(model):
        raise TypeError(f"a model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    from google.protobuf.message import EncodeError  # type: ignore[import-untyped,unused-ignore]

    try:
        content: bytes = model.SerializeToString()
    except (EncodeError, ValueError) as error:
        raise LimitError(_TOO_LARGE) from error
    if len(content) >= 1 << 31:
        raise LimitError(_TOO_LARGE)
    return content


def to_bytes(model: _native.Model) -> bytes:
    """The binary form of a model, with its weights."""
    try:
        return model.encode()
    except LimitError as error:
        raise LimitError(f"{error}; give `output=` a path, and the weights go to a data file beside it") from None


def to_proto(model: _native.Model) -> ModelProto:
    """A new `onnx.ModelProto`."""
    from onnx import ModelProto

    proto: ModelProto = ModelProto.FromString(to_bytes(model))
    return proto
