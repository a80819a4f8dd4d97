"""Times a model in OpenVINO or OpenCV for `graphwright optimize --tune`.

    python timer.py openvino|opencv THREADS MODEL

To time another runtime, copy this file, add a loader, and pass the command with `--timer`.
"""

from __future__ import annotations

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

Arrays = dict[str, Any]
Run = Callable[[Arrays], Arrays]


def require(module: str, package: str) -> Any:  # noqa: ANN401
    try:
        return importlib.import_module(module)
    except ImportError:
        sys.exit(f"{sys.executable} has no module {module}; install it with `pip install {package}`")


def load_openvino(path: str, threads: int) -> Run:
    # OpenVINO's converter sends usage data when it is imported, and nothing here needs it.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    # By default it computes in bfloat16 where it can, and the outputs could then not be compared.
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = require("openvino", "openvino").Core().compile_model(path, "CPU", settings)
    request = compiled.create_infer_request()
    # Its names for the outputs change with the nodes before them, and their order does not.
    return lambda inputs: {str(place): array for place, array in enumerate(request.infer(inputs).to_tuple())}


def load_opencv(path: str, threads: int) -> Run:
    cv2 = require("cv2", "opencv-python-headless")
    cv2.setNumThreads(threads)
    network = cv2.dnn.readNetFromONNX(path)
    names = list(network.getUnconnectedOutLayersNames())

    def run(inputs: Arrays) -> Arrays:
        for name, array in inputs.items():
            network.setInput(cv2.Mat(array, wrap_channels=False), name)
        return dict(zip(names, network.forward(names), strict=True))

    return run


def serve(run: Run, clock: Callable[[], float]) -> None:
    """Answers each request on standard input with one line."""
    numpy = require("numpy", "numpy")
    for line in sys.stdin:
        request = json.loads(line)
        with numpy.load(request["inputs"]) as archive:
            inputs = dict(archive)
        start = clock()
        for _ in range(request["runs"]):
            outputs = run(inputs)
        seconds = clock() - start
        numpy.savez(request["outputs"], **outputs)
        print("\nseconds", seconds, flush=True)


if __name__ == "__main__":
    runtime, threads, model = sys.argv[1:]
    load = {"openvino": load_openvino, "opencv": load_opencv}[runtime]
    # On one thread, processor time is what the wall would show on an idle machine.
    serve(load(model, int(threads)), time.process_time if threads == "1" else time.perf_counter)
