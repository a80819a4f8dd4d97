"""Pointing the core at this interpreter's ONNX Runtime."""

import atexit
import importlib.util
import os

from . import _native


def prepare() -> None:
    """Finds the `onnxruntime` package without importing it. Its library is loaded on first need."""
    # The core would set this too, but later and without the GIL, when another thread may be reading the environment.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    atexit.register(_native.wait_for_abandoned)
    try:
        spec = importlib.util.find_spec("onnxruntime")
    except (ImportError, ValueError):
        return
    if spec is not None and spec.submodule_search_locations:
        _native.use_onnxruntime(next(iter(spec.submodule_search_locations)))
