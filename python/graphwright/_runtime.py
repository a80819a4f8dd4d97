"""Pointing the core at this interpreter's ONNX Runtime."""

import atexit
import importlib.util
import os
import sys

from . import _native

# A worker needs only the native module, and starts much faster without the package and NumPy.
_WORKER = "import sys; sys.path.insert(0, sys.argv[1]); import _native; _native.serve_if_worker()"


def prepare() -> None:
    """Finds the `onnxruntime` package without importing it. A worker process loads its library on first need."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # The executable of a frozen application is no interpreter.
    if sys.executable and not getattr(sys, "frozen", False):
        _native.use_worker_command(sys.executable, ["-S", "-c", _WORKER, os.path.dirname(_native.__file__)])
    atexit.register(_native.end_idle_workers)
    try:
        spec = importlib.util.find_spec("onnxruntime")
    except (ImportError, ValueError):
        return
    if spec is not None and spec.submodule_search_locations:
        _native.use_onnxruntime(next(iter(spec.submodule_search_locations)))
