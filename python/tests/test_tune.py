"""`optimize(tune=True)`, in a runtime that a Python function loads."""

import itertools

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import graphwright

MODEL = onnx.parser.parse_model(
    """<ir_version: 8, opset_import: ["" : 17]>
    g (float[N,8] x) => (float[N,8] y) <float two = {2}> { y = Pow(x, two) }"""
)
INPUTS = {"x": np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)}


@pytest.fixture
def timer(monkeypatch):
    """ONNX Runtime with a made-up clock, by which a Pow is slow."""
    ticks = [0]
    monkeypatch.setattr("graphwright._timers.perf_counter_ns", lambda: ticks[0])

    def load(path):
        session = onnxruntime.InferenceSession(path)
        cost = 90_000_000 if any(node.op_type == "Pow" for node in onnx.load(path).graph.node) else 30_000_000

        def run(inputs):
            ticks[0] += cost
            return session.run(None, inputs)

        return run

    return load


def test_the_faster_form_is_kept_and_its_record_repeats_it(timer, tmp_path):
    record = tmp_path / "tuning.json"
    tuned, report = graphwright.optimize(MODEL, tune=True, timer=timer, inputs=INPUTS, save_tuning=record, report=True)
    assert [node.op_type for node in tuned.graph.node] == ["Mul"]
    assert report.tuning.tuned_seconds == pytest.approx(report.tuning.original_seconds / 3)
    assert report.tuning.trials[0].kept
    assert graphwright.optimize(MODEL, tuning=record) == tuned


def test_an_exception_rules_out_one_candidate(timer):
    def picky(path):
        if b"Mul" in path.read_bytes():
            raise RuntimeError("no such kernel")
        return timer(path)

    tuned, report = graphwright.optimize(MODEL, tune=True, timer=picky, inputs=INPUTS, report=True)
    assert [node.op_type for node in tuned.graph.node] == ["Pow"]
    assert "no such kernel" in report.tuning.trials[0].fault


def test_an_interrupt_in_the_timer_ends_the_call(timer):
    calls = itertools.count()

    def interrupted(path):
        if next(calls) == 3:
            raise KeyboardInterrupt
        return timer(path)

    with pytest.raises(KeyboardInterrupt):
        graphwright.optimize(MODEL, tune=True, timer=interrupted, inputs=INPUTS)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tune": True}, "has dynamic sizes"),
        ({"tune_seconds": 5}, "needs `tune=True`"),
        ({"tune": True, "tune_seconds": 0}, "above 0"),
        ({"tune": True, "fp16": True}, "fp16"),
    ],
)
def test_keywords_that_do_not_fit_are_refused(options, cause):
    with pytest.raises(graphwright.UsageError, match=cause):
        graphwright.optimize(MODEL, **options)
