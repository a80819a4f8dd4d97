"""An ONNX graph optimizer whose four levels mirror ONNX Runtime's.

`optimize`, `quantize` and `portable` take a path, bytes or an `onnx.ModelProto`, and give back the same kind.
`verify`, `levels` and `explain` look at a model, a `Session` runs one, and `simplify` stands in for onnxsim's.

    smaller = graphwright.optimize(model, verify=True)
    outputs = graphwright.Session(smaller).run({"x": x})
"""

from . import _runtime, results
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
    VerificationError,
)
from ._native import __version__
from ._options import CheckOptions, PassOptions
from ._rewriting import optimize, portable, quantize
from ._session import Port, Session
from ._simplify import simplify
from ._studying import explain, levels, verify
from .rules import Decline, Rule, op, require, rule

__all__ = [
    "CheckOptions",
    "Decline",
    "EngineError",
    "Error",
    "FileError",
    "GraphwrightWarning",
    "InvalidModelError",
    "LimitError",
    "MissingFileError",
    "PassOptions",
    "Port",
    "Rule",
    "Session",
    "UnsupportedError",
    "UsageError",
    "VerificationError",
    "__version__",
    "explain",
    "levels",
    "op",
    "optimize",
    "portable",
    "quantize",
    "require",
    "results",
    "rule",
    "simplify",
    "verify",
]

_runtime.prepare()
