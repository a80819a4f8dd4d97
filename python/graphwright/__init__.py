"""An ONNX graph optimizer whose four levels mirror ONNX Runtime's.

`optimize`, `merge`, `quantize` and `portable` take a path, bytes or an `onnx.ModelProto`, and give back the same kind.
`verify`, `levels`, `explain`, `inspect`, `diff` and `report` look at a model, `bench` times one, a `Session` runs one,
and `simplify` stands in for onnxsim's.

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
from ._looking import diff, inspect, passes, report
from ._native import __version__
from ._options import CheckOptions, PassOptions
from ._providers import ProviderOptions
from ._rewriting import merge, optimize, portable, quantize
from ._session import Decoder, Port, Session
from ._simplify import simplify
from ._studying import explain, levels, verify
from ._timing import bench, generate_inputs
from .rules import Decline, Rule, op, require, rule

__all__ = [
    "CheckOptions",
    "Decline",
    "Decoder",
    "EngineError",
    "Error",
    "FileError",
    "GraphwrightWarning",
    "InvalidModelError",
    "LimitError",
    "MissingFileError",
    "PassOptions",
    "Port",
    "ProviderOptions",
    "Rule",
    "Session",
    "UnsupportedError",
    "UsageError",
    "VerificationError",
    "__version__",
    "bench",
    "diff",
    "explain",
    "generate_inputs",
    "inspect",
    "levels",
    "merge",
    "op",
    "optimize",
    "passes",
    "portable",
    "quantize",
    "report",
    "require",
    "results",
    "rule",
    "simplify",
    "verify",
]

_runtime.prepare()
