"""Time what graphwright, onnxsim and onnxslim make of a model, in the runtimes that people deploy to.

The result is a Markdown table of each file's time over the original's, on one thread, with each runtime's own
optimizer on. A result whose outputs differ from the original's shows as `wrong`.

    pip install -r scripts/requirements.txt
    cargo build --release
    python scripts/compare_runtimes.py MODEL.onnx INPUTS.npz [MODEL.onnx INPUTS.npz ...]
"""

from __future__ import annotations

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
Run = Callable[[Arrays], Arrays]

SHIPPED = runpy.run_path(str(Path(__file__).parents[1] / "src/runtimes/command/timer.py"))
COLUMNS = ["onnxsim", "onnxslim", "graphwright", "graphwright --tune"]
ROUNDS = 7
TOLERANCE = 1e-3


def load_onnx_runtime(path: str, threads: int) -> Run:
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda inputs: {str(place): array for place, array in enumerate(session.run(None, inputs))}


LOADERS: dict[str, Callable[[str, int], Run]] = {
    "ort-cpu": load_onnx_runtime,
    "openvino": SHIPPED["load_openvino"],
    "opencv": SHIPPED["load_opencv"],
}


def agrees(found: Arrays, wanted: Arrays) -> bool:
    pairs = zip(found.values(), wanted.values(), strict=True)
    return all(a.shape == b.shape and np.abs(a - b).max() <= TOLERANCE * np.abs(b).max() for a, b in pairs)


def time_files(target: str, original: Path, results: list[Path], inputs_file: Path) -> list[str]:
    """The original's milliseconds, then a cell for each result. The files take turns, and the best turn counts."""
    inputs, cells = dict(np.load(inputs_file)), {}
    runs = {original: LOADERS[target](str(original), 1)}
    wanted = {name: array.copy() for name, array in runs[original](inputs).items()}
    for path in results:
        try:
            run = LOADERS[target](str(path), 1)
            if agrees(run(inputs), wanted):
                runs[path] = run
            else:
                cells[path] = "wrong"
        except Exception:  # Each runtime refuses in a way of its own.
            cells[path] = "fails"
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(ROUNDS):
        for path, run in runs.items():
            start = time.process_time()
            run(inputs)
            best[path] = min(best[path], time.process_time() - start)
    cells |= {path: f"{seconds / best[original]:.2f}" for path, seconds in best.items()}
    return [f"{1e3 * best[original]:.1f}", *(cells[path] for path in results)]


def compare(program: str, model: Path, inputs: Path, seconds: str, scratch: Path) -> None:
    results = [scratch / f"{place}.onnx" for place in range(len(COLUMNS))]
    commands = [[sys.executable, "-m", "onnxsim", model], [sys.executable, "-m", "onnxslim", model]]
    for command, result in zip([*commands, [program, "optimize", model, "-o"]], results, strict=False):
        subprocess.run([*map(str, command), result], capture_output=True, check=False)
    for target in LOADERS:
        results[-1].unlink(missing_ok=True)
        level = "extended" if target == "ort-cpu" else "basic"
        tuning = ["--target", target, "--level", level, "--tune", "--tune-seconds", seconds, "--inputs", str(inputs)]
        subprocess.run([program, "optimize", model, "-o", results[-1], *tuning], capture_output=True, check=False)
        # A runtime may abort on a model, so it gets a process of its own.
        with ProcessPoolExecutor(1) as worker:
            timed = worker.submit(time_files, target, model, results, inputs)
            cells = ["cannot run it", *[""] * len(COLUMNS)] if timed.exception() else timed.result()
        print(f"| {model} | {target} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, help="each model, followed by its inputs")
    parser.add_argument("--program", default="target/release/graphwright")
    parser.add_argument("--tune-seconds", default="120")
    arguments = parser.parse_args()
    if len(arguments.files) % 2:
        parser.error("each model needs a file of inputs")
    # graphwright times OpenVINO and OpenCV in the first python3 on the path, which must be this one.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

    print(f"| Model | Runtime | Original, ms | {' | '.join(COLUMNS)} |")
    print("|---|---|--:|" + "--:|" * len(COLUMNS))
    for model, inputs in zip(arguments.files[::2], arguments.files[1::2], strict=True):
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments.program, model, inputs, arguments.tune_seconds, Path(scratch))


if __name__ == "__main__":
    main()
