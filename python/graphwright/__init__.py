"""An ONNX graph optimizer whose four levels mirror ONNX Runtime's."""

from . import _runtime
from ._errors import (
    EngineError,
    Error,
    FileError,
    GraphwrightWarning,
    InvalidModelError,
    LimitError,
    MissingFileError,
    UnsupportedError,
    UsageError,
)
from ._native import __version__

__all__ = [
    "EngineError",
    "Error",
    "FileError",
    "GraphwrightWarning",
    "InvalidModelError",
    "LimitError",
    "MissingFileError",
    "UnsupportedError",
    "UsageError",
    "__version__",
]

_runtime.prepare()
