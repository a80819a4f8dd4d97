"""Compare graphwright with onnxsim, onnxslim and ONNX Runtime's BASIC dump on models from Hugging Face.

Each tool runs file to file in a process of its own. The result is a Markdown table of nodes left, megabytes,
seconds and peak memory. Every result, the peers' too, is checked against its original with `graphwright verify`.

    pip install -r scripts/requirements.txt
    cargo build --release
    python scripts/compare_peers.py [MODEL.onnx ...]
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import hf_hub_download

ORT_DUMP = """
import sys, onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.optimized_model_filepath = sys.argv[2]
onnxruntime.InferenceSession(sys.argv[1], options)
"""


@dataclass(frozen=True)
class HubModel:
    name: str
    repository: str
    file: str
    verify_flags: list[str] = field(default_factory=list)


HUB_MODELS = [
    HubModel("MiniLM-L6", "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    HubModel("MiniLM-L6 int8", "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    # The scales set how much noise the voice adds. Without noise, two runs can be compared.
    HubModel(
        "Piper voice",
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        ["--range", "scales=0..0"],
    ),
]


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    peak_megabytes: float


def measure(command: list[str]) -> Cost | None:
    """The cost of one process, or None if it fails."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_maxrss * bytes_per_unit / 1e6) if status == 0 else None


def count_nodes(program: str, model: Path) -> int:
    command = [program, "levels", str(model), "--no-verify", "--json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return int(report["levels"][0]["nodes"])


def compare(program: str, name: str, model: Path, verify_flags: list[str], runs: int) -> None:
    print(f"| {name} | original | {count_nodes(program, model)} | {model.stat().st_size / 1e6:.1f} | | | |")
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.onnx")
        tools = {
            "graphwright": [program, "optimize", str(model), "-o"],
            "ONNX Runtime": [sys.executable, "-c", ORT_DUMP, str(model)],
            "onnxslim": [sys.executable, "-m", "onnxslim", str(model)],
            "onnxsim": [sys.executable, "-m", "onnxsim", str(model)],
        }
        for tool, command in tools.items():
            costs = [cost for _ in range(runs) if (cost := measure([*command, str(result)]))]
            if len(costs) < runs:
                print(f"| | {tool} | | | | | failed |")
                continue
            verify = [program, "verify", "--answers-only", str(model), str(result), *verify_flags]
            status = subprocess.run(verify, capture_output=True, check=False).returncode
            verdict = {0: "same", 1: "different"}.get(status, "no verdict")
            size, best = result.stat().st_size / 1e6, min(costs)
            figures = f"{count_nodes(program, result)} | {size:.1f} | {best.seconds:.2f} | {best.peak_megabytes:.0f}"
            print(f"| | {tool} | {figures} | {verdict} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="models to use in place of those from the hub")
    parser.add_argument("--program", default="target/release/graphwright")
    parser.add_argument("--runs", type=int, default=3, help="the fastest of this many runs counts")
    arguments = parser.parse_args()
    if not os.access(arguments.program, os.X_OK):
        parser.error(f"there is no program at {arguments.program}; run `cargo build --release`")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

    print("| Model | Tool | Nodes | MB | Seconds | Peak MB | Answers |")
    print("|---|---|--:|--:|--:|--:|---|")
    for path in arguments.models:
        compare(arguments.program, str(path), path, [], arguments.runs)
    for model in [] if arguments.models else HUB_MODELS:
        path = Path(hf_hub_download(model.repository, model.file))
        compare(arguments.program, model.name, path, model.verify_flags, arguments.runs)


if __name__ == "__main__":
    main()
