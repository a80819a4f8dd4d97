"""Loads model files with ONNX's checker and with tract, for loaders.rs.

The first line of output names a scratch folder. After that, each line of input is a request in JSON, and each line of
output is its reply: `{"Ok": RESULT}`, or `{"Err": MESSAGE}` if the file is refused.
"""

from __future__ import annotations

import itertools
import json
import math
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import tract  # type: ignore[import-untyped]
from onnx.external_data_helper import set_external_data

# A request takes milliseconds, so one that has used this much processor time hangs.
PATIENCE_SECONDS = 2
REFUSALS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, tract.TractError, ValueError)
# Shape inference reads the float operands of these, and cannot read a data file.
READERS_OF_FLOATS = {"OneHot", "Range", "Resize", "Upsample"}


def check(path: str) -> None:
    onnx.checker.check_model(path, full_check=True)


def run_in_tract(path: str, elements: str, inputs: list[tuple[str, int, list[int]]], fixes_sizes: bool) -> object:
    """The shapes of the outputs. The file `elements` holds the data of the inputs, one after the other."""
    feed, data, offset = {}, Path(elements).read_bytes(), 0
    for name, code, shape in inputs:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
        feed[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
        offset += feed[name].nbytes
    model = tract.onnx().load(path)
    arrays = [feed[model.input_name(slot)] for slot in range(model.input_count())]
    if fixes_sizes:
        for slot, array in enumerate(arrays):
            element = "bool" if array.dtype.kind == "b" else f"{array.dtype.kind}{8 * array.itemsize}"
            model.set_input_fact(slot, "".join(f"{size}," for size in array.shape) + element)
        for slot in range(model.output_count()):
            model.set_output_fact(slot, None)
    return [output.to_numpy().shape for output in model.into_model().into_runnable().run(arrays)]


def move_weights(path: str) -> None:
    """Moves the float initializers of the main graph to a data file beside the model."""
    model, data_file = onnx.load(path), Path(path).with_suffix(".weights")
    read = {name for node in model.graph.node if node.op_type in READERS_OF_FLOATS for name in node.input}
    for tensor in model.graph.initializer:
        array = onnx.numpy_helper.to_array(tensor)
        if array.dtype.kind == "f" and array.size > 0 and tensor.name not in read:
            tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
            set_external_data(tensor, data_file.name)
    data_file.unlink(missing_ok=True)
    onnx.save(model, path)


TASKS: dict[str, Callable[..., object]] = {task.__name__: task for task in (check, run_in_tract, move_weights)}


def reply(message: object) -> None:
    print(json.dumps(message), flush=True)


def serve() -> None:
    for line in sys.stdin:
        task, arguments = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, PATIENCE_SECONDS)
        try:
            reply({"Ok": TASKS[task](**arguments)})
        except REFUSALS as error:
            reply({"Err": str(error)})


def serve_in_child() -> tuple[int, str]:
    """How a child that serves requests ended: its exit code or minus a signal, and what it wrote to standard error."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        os.dup2(writing, sys.stderr.fileno())
        try:
            serve()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    os.close(writing)
    with open(reading, errors="replace") as errors:
        # Before it aborts, a panic prints a backtrace, which takes as long as many requests do.
        log = "".join(itertools.takewhile(lambda line: "cannot unwind" not in line, errors))
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), log


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="graphwright-") as folder:
        reply({"Ok": folder})
        # A panic in tract aborts its process. Forking again is far quicker than importing again.
        while True:
            code, log = serve_in_child()
            if code >= 0:
                sys.exit(log if code else 0)
            reply({"Err": f"it crashed or hung: {log}"})


if __name__ == "__main__":
    main()
