import json
import pickle
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from models import conv_norm, dense, floats, operators, oracle, parse, sizes

import graphwright as gw


def test_a_proto_gives_a_new_proto_with_the_same_answers() -> None:
    model, x = dense(), floats(5, 32)
    result = gw.optimize(model)
    assert model == dense()
    assert operators(result) == ["Gemm", "Relu"]
    onnx.checker.check_model(result, full_check=True)
    np.testing.assert_allclose(oracle(result, x=x), oracle(model, x=x), atol=1e-5)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_give_bytes(kind: type) -> None:
    result = gw.optimize(kind(dense().SerializeToString()))
    assert type(result) is bytes
    assert operators(onnx.load_from_string(result)) == ["Gemm", "Relu"]


def test_a_path_needs_an_output_and_gives_it(tmp_path: Path) -> None:
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(dense(), source)
    with pytest.raises(gw.UsageError, match="output="):
        gw.optimize(source)
    assert gw.optimize(str(source), output=str(target)) == target
    assert onnx.load(source) == dense()
    gw.optimize(source, source)
    assert source.read_bytes() == target.read_bytes() == gw.optimize(dense().SerializeToString())


def test_external_data_needs_a_path(tmp_path: Path) -> None:
    source = tmp_path / "in.onnx"
    onnx.save(dense(), source, save_as_external_data=True, location="weights")
    with pytest.raises(gw.UnsupportedError, match="pass its path"):
        gw.optimize(onnx.load(source, load_external_data=False))
    assert operators(gw.optimize(onnx.load(source))) == ["Gemm", "Relu"]
    assert gw.verify(dense(), gw.optimize(source, tmp_path / "out.onnx"))
    assert (tmp_path / "out.onnx.data").exists()


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"level": 2}, "--level extended"),
        ({"level": "extended", "verify": True, "seed": 3}, "--level extended --verify --seed 3"),
        ({"passes": "identity"}, "--passes identity"),
        ({"skip": ["matmul-add"], "opset": 20}, "--skip matmul-add --opset 20"),
        ({"exact": True, "dims": {"N": np.int64(2)}}, "--exact --dim N=2"),
        ({"shapes": {"x": (3, 32)}, "stop_after": 1}, "--shape x=3x32 --stop-after 1"),
        ({"fp16": True, "fp16_interface": True, "keep_fp32": "y"}, "--fp16 --fp16-interface --keep-fp32 y"),
        ({"inputs_at": "product", "outputs_at": "copy"}, "--from product --to copy"),
        ({"keep": "copy", "growth_budget": "1K", "strip": True}, "--keep copy --growth-budget 1K --strip"),
        ({"metadata": {"a": "b"}, "denote": {"x@0": "DATA_BATCH"}}, "--metadata a=b --denote x@0=DATA_BATCH"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is not portable")
def test_keywords_do_what_the_flags_do(tmp_path: Path, keywords: dict[str, Any], flags: str) -> None:
    source, target = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(dense(), source)
    command = [sys.executable, "-m", "graphwright", "optimize", source, "-o", target, "--json", *flags.split()]
    printed, written = subprocess.check_output(command), target.read_bytes()
    target.unlink()
    _, report = gw.optimize(source, target, report=True, **keywords)
    assert target.read_bytes() == written != gw.optimize(source.read_bytes())
    assert report.to_dict() == json.loads(printed)


def test_a_fixed_batch_is_freed() -> None:
    assert sizes(gw.optimize(dense(1), dynamic_batch="B").graph.input[0]) == ["B", 32]


def test_the_report_is_typed() -> None:
    _, report = gw.optimize(dense(), level="extended", verify=True, inputs={"x": floats(7, 32)}, report=True)
    assert (report.before.nodes, report.after.operators) == (4, {"com.microsoft.FusedGemm": 1})
    assert report.passes["matmul-add"].rewrites == 1
    assert not report.portability
    assert report.verification and report.verification.engine == "ort"
    assert [trial.shapes for trial in report.verification.trials] == [{"x": [7, 32]}]
    assert "FusedGemm" in repr(report) and "written" not in repr(report)


def test_a_failed_verification_raises_and_writes_nothing(tmp_path: Path) -> None:
    with pytest.raises(gw.VerificationError, match="fold-batch-norm") as raised:
        gw.optimize(conv_norm(), tmp_path / "out.onnx", verify=True, tolerance=0)
    assert "`skip='fold-batch-norm'` leaves the pass out, and `stop_after=0` stops" in str(raised.value)
    assert not any(tmp_path.iterdir())
    assert pickle.loads(pickle.dumps(raised.value)).report.bisection.pass_name == "fold-batch-norm"


def test_warnings_point_at_the_caller_and_hints_name_keywords(tmp_path: Path) -> None:
    with pytest.warns(gw.GraphwrightWarning, match="not portable") as caught:
        gw.optimize(dense(), tmp_path / "out.onnx", level="extended")
    assert caught[0].filename == __file__
    model = parse("g (float[1] x, float[1] c) => (float[1] y) { d = Neg(c) \n y = Add(x, d) }", c=floats(1))
    assert "`freeze_initializers=`" in gw.optimize(model, report=True)[1].hints[0]


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"levle": "all"}, TypeError, "did you mean 'level'"),
        ({"level": "most"}, gw.UsageError, "most"),
        ({"level": 4}, gw.UsageError, "0 to 3"),
        ({"skip": "matmul-ad"}, gw.UsageError, "matmul-add"),
        ({"dims": {"M": 1}}, gw.UsageError, "no dimension `M`"),
        ({"dims": {"N": -1}}, gw.UsageError, "dims="),
        ({"dims": {"N": 1.5}}, TypeError, "whole numbers"),
        ({"exact": "no"}, TypeError, "True or False"),
        ({"growth_budget": "lots"}, gw.UsageError, "a size"),
        ({"tolerance": 0}, gw.UsageError, "needs `verify=True`"),
        ({"keep_fp32": "y"}, gw.UsageError, "needs `fp16=True`"),
        ({"verify": True, "tolerance": float("nan")}, gw.UsageError, "finite"),
        ({"verify": True, "ranges": {"x": (1, 0)}}, gw.UsageError, "least"),
        ({"verify": True, "inputs": []}, gw.UsageError, "no inputs"),
        ({"verify": True, "inputs": {"z": floats(1, 32)}}, gw.UsageError, "no input `z`"),
    ],
)
def test_bad_keywords_are_refused(keywords: dict[str, Any], error: type[Exception], words: str) -> None:
    with pytest.raises(error, match=words):
        gw.optimize(dense(), **keywords)


def test_bad_models_raise_typed_errors(tmp_path: Path) -> None:
    for content in (b"", b"not a model", dense().SerializeToString()[:100]):
        with pytest.raises(gw.InvalidModelError):
            gw.optimize(content)
    with pytest.raises(FileNotFoundError, match="absent.onnx") as raised:
        gw.optimize(tmp_path / "absent.onnx", tmp_path / "out.onnx")
    assert isinstance(raised.value, gw.Error)
    with pytest.raises(gw.FileError):
        gw.optimize(dense(), tmp_path / ("long" * 100))
    with pytest.raises(TypeError, match="GraphProto"):
        gw.optimize(dense().graph)
