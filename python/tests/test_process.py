"""What needs a process of its own: signals, the command, and other environments."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy
import onnx
import pytest
from models import dense, endless

import graphwright as gw

PACKAGE = Path(gw.__file__).parent

# The signal comes from a Python thread, and only once the main thread is inside the native call. So it is sent only
# if the call has released the GIL.
INTERRUPTED = """
import linecache, os, signal, sys, threading, time
import numpy as np, graphwright as gw

def interrupt():
    sightings = 0
    while sightings < 5:
        time.sleep(0.05)
        frame = sys._current_frames()[threading.main_thread().ident]
        is_inside = "_native." in linecache.getline(frame.f_code.co_filename, frame.f_lineno)
        sightings = sightings + 1 if is_inside else 0
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
model, x = "endless.onnx", {{"x": np.float32([1])}}
threading.Thread(target=interrupt, daemon=True).start()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted, then", gw.verify("dense.onnx", "dense.onnx").verdict)
"""


def python(*arguments: str, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), **variables}
    environment.pop("ORT_DYLIB_PATH", None)
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    onnx.save(dense(), tmp_path / "dense.onnx")
    onnx.save(endless(), tmp_path / "endless.onnx")
    return tmp_path


@pytest.mark.parametrize(
    "call",
    [
        "gw.Session(model).run(x)",
        "gw.Session(model, engine='ort').run(x)",
        "gw.optimize(model, model, verify=True)",
        "gw.optimize(model, model, fp16=True, engine='native')",
        "gw.levels(model)",
        "gw.simplify(model, output_path=model)",
    ],
)
def test_ctrl_c_ends_a_call_and_loses_nothing(folder: Path, call: str) -> None:
    before = {file: file.read_bytes() for file in folder.iterdir()}
    done = python("-c", INTERRUPTED.format(call=call), folder=folder)
    assert (done.stdout, done.returncode) == ("interrupted, then same\n", 0), done.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_the_command_has_the_native_ones_statuses(folder: Path) -> None:
    assert python("-m", "graphwright", "--version", folder=folder).stdout == f"graphwright {gw.__version__}\n"
    failed = python("-m", "graphwright", "inspect", "absent.onnx", folder=folder)
    assert failed.returncode == 2 and failed.stderr.startswith("error: absent.onnx")


def test_ctrl_c_ends_the_command(folder: Path) -> None:
    os.mkfifo(pipe := folder / "pipe.onnx")
    command = [sys.executable, "-m", "graphwright", "inspect", pipe]
    # A background job inherits a SIGINT that is ignored.
    process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    # Opening the pipe returns once the native code is waiting to read it.
    with process, pipe.open("wb"):
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=300) == -signal.SIGINT


def test_onnx_runtime_is_found_without_path_and_is_not_imported(folder: Path) -> None:
    code = """import os, sys, graphwright as gw
engine = gw.verify('dense.onnx', 'dense.onnx').engine
print(engine, os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"""
    done = python("-c", code, folder=folder, PATH="", ORT_DISABLE_TELEMETRY="")
    assert done.stdout == "ort 1 False\n", done.stderr


def test_a_crash_in_onnx_runtime_is_an_exception_and_a_fork_gets_its_own_worker(folder: Path) -> None:
    code = """import os, numpy as np, graphwright as gw
def quotient(a, b):
    return session.run({'a': np.int32([a]), 'b': np.int32([b])})['y'][0]
text = b'<ir_version: 8, opset_import: ["" : 17]> g (int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }'
session = gw.Session(text, engine='ort')
try:
    quotient(-2**31, -1)
except gw.EngineError as error:
    print('SIGFPE' in str(error), quotient(12, 4))
if (child := os.fork()) == 0:
    status = int(quotient(14, 2))
    del session
    os._exit(status)
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), quotient(10, 2))"""
    done = python("-c", code, folder=folder)
    assert done.stdout == "True 3\n7 5\n", done.stderr


def alone(folder: Path, *absent: str) -> str:
    """A search path with the installed packages, but for some."""
    (site := folder / "site").mkdir()
    for entry in Path(numpy.__file__).parent.parent.iterdir():
        if entry.name not in absent:
            (site / entry.name).symlink_to(entry)
    return os.pathsep.join([str(PACKAGE.parent), str(site)])


def test_numpy_is_enough(folder: Path) -> None:
    code = """import graphwright as gw
print(gw.optimize(open('dense.onnx', 'rb').read(), verify=True, report=True)[1].verification.engine)
try:
    gw.Session('dense.onnx', engine='ort')
except gw.EngineError as error:
    print(error)"""
    path = alone(folder, "onnx", "onnxruntime", "google", "ml_dtypes", "typing_extensions.py", "pytest")
    done = python("-S", "-c", code, folder=folder, PATH="", PYTHONPATH=path)
    assert done.stdout.startswith(("native\n", "tract\n")) and "pip install onnxruntime" in done.stdout, done.stderr


def test_simplify_checks_without_onnx_runtime(folder: Path) -> None:
    code = """import graphwright as gw, models
print(gw.simplify(models.conv_norm())[1], gw.simplify(models.conv_norm(), check_rtol=0)[1])"""
    path = os.pathsep.join([alone(folder, "onnxruntime"), str(Path(__file__).parent)])
    done = python("-S", "-c", code, folder=folder, PATH="", PYTHONPATH=path)
    assert done.stdout == "True False\n" and re.search("on (native|tract)", done.stderr), done.stderr


def test_the_stubs_match_the_native_module(folder: Path) -> None:
    done = python("-m", "mypy.stubtest", "graphwright._native", folder=folder, MYPYPATH=str(PACKAGE.parent))
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_versions_agree() -> None:
    manifest = (Path(__file__).parents[2] / "Cargo.toml").read_text()
    assert f'\nversion = "{gw.__version__}"\n' in manifest
