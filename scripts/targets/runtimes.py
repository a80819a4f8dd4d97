"""Running a model in a runtime that may crash or hang on it."""

import os
import signal
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Feed: TypeAlias = dict[str, Array]

SECONDS_PER_MODEL = 30


def in_onnx_runtime(path: str, feed: Feed, outputs: list[str]) -> list[Array]:
    """Runs a file on the CPU provider."""
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return list(onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).run(outputs, feed))


@cache
def openvino_core() -> Any:  # noqa: ANN401
    """The one core of this process, which is slow to make."""
    return import_module("openvino").Core()


def in_openvino(path: str, feed: Feed, _: list[str]) -> list[Array]:
    """Runs a file on the CPU plugin."""
    settings = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino_core().compile_model(path, "CPU", settings)
    read = {name for port in compiled.inputs for name in port.names}
    return list(compiled({name: value for name, value in feed.items() if name in read}).to_tuple())


def in_opencv(path: str, feed: Feed, outputs: list[str]) -> list[Array]:
    """Runs a file in the dnn module."""
    cv2 = import_module("cv2")
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX(path)
    for name, value in feed.items():
        net.setInput(cv2.Mat(value, wrap_channels=False), name)
    return list(net.forward(outputs))


def in_tract(path: str, feed: Feed, _: list[str]) -> list[Array]:
    """Runs a file at the sizes that it declares."""
    runnable = import_module("tract").onnx().load(path).into_model().into_runnable()
    return [value.to_numpy().copy() for value in runnable.run(list(feed.values()))]


@dataclass(frozen=True)
class Package:
    """A runtime as Python has it."""

    name: str
    module: str
    run: Callable[[str, Feed, list[str]], list[Array]]

    def title(self) -> str:
        """Its name and version."""
        version = getattr(import_module(self.module), "__version__", None) or metadata.version(self.module)
        return f"{self.name} {version.split('-')[0]}"


RUNTIMES = {
    "ort-cpu": Package("ONNX Runtime", "onnxruntime", in_onnx_runtime),
    "openvino": Package("OpenVINO", "openvino", in_openvino),
    "opencv": Package("OpenCV", "cv2", in_opencv),
    "tract": Package("tract", "tract", in_tract),
}


def silence() -> None:
    """Keeps a worker's complaints out of the table and off the terminal."""
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def attempt(name: str, model: onnx.ModelProto, feed: Feed) -> list[Array] | None:
    """What a worker does with one model."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := str(Path(folder, "model.onnx")))
        signal.alarm(SECONDS_PER_MODEL)
        try:
            return [np.array(value) for value in RUNTIMES[name].run(path, feed, [o.name for o in model.graph.output])]
        except Exception:  # Each runtime refuses in a way of its own.
            return None
        finally:
            signal.alarm(0)


class Runtime:
    """A runtime in a process of its own, which is replaced when it dies."""

    def __init__(self, name: str) -> None:
        """Fails if the runtime is not installed."""
        import_module(RUNTIMES[name].module)
        self.name = name
        self.worker = ProcessPoolExecutor(1, initializer=silence)

    def run(self, model: onnx.ModelProto, feed: Feed) -> list[Array] | None:
        """The outputs, unless the runtime refuses, crashes or hangs."""
        try:
            return self.worker.submit(attempt, self.name, model, feed).result()
        except BrokenProcessPool:
            self.worker = ProcessPoolExecutor(1, initializer=silence)
            return None
