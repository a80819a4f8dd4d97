"""Prints the table of what a target takes, for src/target/tables.

Usage: python scripts/probe_targets.py TARGET > src/target/tables/TARGET.txt

ort-cpu, openvino, opencv, tract    Runs the installed runtime on small models, for a minute or two.
ort-cuda                            Lists the kernels of the installed onnxruntime-gpu, and runs none of them.
coreml                              Reads the list that the installed onnxruntime ships.
ort-web --package FOLDER            Reads the list in the npm package onnxruntime-web.

The tables of the last three take their opsets from the installed ONNX Runtime, which loads the model there too.
"""

import argparse
import json
import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx
import onnxruntime  # type: ignore[import-untyped]
from targets import lists, trials
from targets.runtimes import RUNTIMES, Runtime
from targets.table import Table

PROBES = f"the operator tests of ONNX {onnx.__version__} and scripts/targets/models.txt"


def probed(name: str) -> Table:
    """The table of a runtime that can only be asked by running it."""
    runtime = Runtime(name)
    lines = [line for operator in trials.operators() for line in trials.lines_for(runtime, operator)]
    return Table(RUNTIMES[name].title(), f"Run on {PROBES}.", trials.limits(runtime), lines, trials.TYPES)


def onnx_runtime(name: str, package: Path | None) -> Table:
    """The table of one of ONNX Runtime's execution providers."""
    runtime, title = Runtime("ort-cpu"), RUNTIMES["ort-cpu"].title()
    limits = trials.limits(runtime)
    if name == "ort-cpu":
        lines = lists.kernels("CPUExecutionProvider")
        lines += list(trials.inlined_functions(runtime, lines, limits.newest_opset))
        return Table(
            title, f"Its list of kernels. Operators that ONNX defines as functions were run on {PROBES}.", limits, lines
        )
    if name == "ort-cuda":
        source = "The list of kernels in onnxruntime-gpu. Nothing was run."
        return Table(f"{title} on CUDA", source, limits, lists.kernels("CUDAExecutionProvider"))
    if name == "coreml":
        listed = Path(onnxruntime.__file__).parent / "tools/mobile_helpers/coreml_supported_mlprogram_ops.md"
        source = f"{listed.name} in the onnxruntime package. Nothing was run."
        return Table(f"{title} on Core ML", source, limits, lists.core_ml(listed.read_text(encoding="utf-8")))
    if package is None:
        raise SystemExit("ort-web needs --package")
    version = json.loads((package / "package.json").read_bytes())["version"]
    if version != onnxruntime.__version__:
        raise SystemExit(f"install onnxruntime=={version}, to match the package")
    lines = lists.web_gpu((package / "docs/webgpu-operators.md").read_text(encoding="utf-8"))
    source = "docs/webgpu-operators.md in the onnxruntime-web package. Nothing was run."
    return Table(f"{title} on WebGPU", source, limits, lines)


def main() -> None:
    """Prints the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=[*RUNTIMES, "ort-cuda", "ort-web", "coreml"])
    parser.add_argument("--package", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    is_probed = options.target in ("openvino", "opencv", "tract")
    print(probed(options.target) if is_probed else onnx_runtime(options.target, options.package))


if __name__ == "__main__":
    main()
