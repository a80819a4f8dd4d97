"""Decoding, the plan and the slow operators, through Python and through the command."""

import json
from pathlib import Path

import numpy as np
import pytest

import graphwright as gw
from graphwright import _native

DECODER = Path(__file__).parents[2] / "examples/tiny_decoder.onnxtxt"
PROMPT = {"input_ids": np.array([[0], [2]])}


def command(capfd, *words):
    status = _native.main(["graphwright", *map(str, words)])
    return status, *capfd.readouterr()


def test_a_decoder_goes_on_where_it_stopped():
    decoder = gw.Session(DECODER).decode(PROMPT)
    assert decoder.prompt_logits.argmax(axis=1).tolist() == [1, 3]
    assert decoder.generate(2).tolist() == [[1, 2], [3, 0]]
    assert decoder.extend([[3], [1]]).argmax(axis=1).tolist() == [0, 2]
    assert decoder.generate(1).tolist() == [[0], [2]]


def test_only_the_native_engine_decodes():
    with pytest.raises(gw.UsageError, match="native engine"):
        gw.Session(DECODER, engine="ort").decode(PROMPT)


def test_the_command_writes_the_tokens(capfd, tmp_path):
    np.savez(tmp_path / "prompt.npz", **PROMPT)
    run = ["run", DECODER, "--inputs", tmp_path / "prompt.npz", "-o", tmp_path / "out.npz", "--decode", 5]
    status, text, _ = command(capfd, *run)
    assert status == 0 and "5 tokens" in text
    assert np.load(tmp_path / "out.npz")["tokens"].tolist() == [[1, 2, 3, 0, 1], [3, 0, 1, 2, 3]]
    run[1] = DECODER.with_name("six_nodes.onnxtxt")
    status, _, message = command(capfd, *run)
    assert status == 2 and "no input `input_ids`" in message


def test_a_plan_names_kernels_layouts_and_buffers():
    inspection = gw.inspect(DECODER, plan=True, dims={"length": 3})
    assert gw.inspect(DECODER, plan=True, level=3, dims={"length": 3}).plan == inspection.plan
    with pytest.raises(gw.UsageError, match="needs `plan=True`"):
        gw.inspect(DECODER, level="basic")
    (stage,) = inspection.plan
    last = next(step for step in stage["steps"] if step["kernel"] == "packed gemm")
    assert [operand["memory"] for operand in last["reads"]] == ["buffer", "packed"]
    assert stage["buffers"][last["writes"][0]["buffer"]] == 3 * 4 * 4
    assert "packed float[2,4]" in str(inspection)


def test_run_reports_the_first_run_apart_and_names_what_falls_back(capfd, tmp_path):
    model = tmp_path / "slow.onnxtxt"
    model.write_text('<ir_version: 8, opset_import: ["" : 17]> g (float[9] x) => (float[9] y) { y = Hardmax(x) }')
    report = json.loads(command(capfd, "run", model, "--repeat", 2, "--json")[1])
    assert report["runs"] == 2 and report["first_seconds"] > 0
    assert report["mean_seconds"] == pytest.approx((report["first_seconds"] + report["median_seconds"]) / 2)
    assert report["slow_operators"] == [{"op": "Hardmax", "share": 1.0}]
    assert "evaluator: Hardmax" in command(capfd, "bench", model, "--rounds", 1, "--round-time", 1)[1]
