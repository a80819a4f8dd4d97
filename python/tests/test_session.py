from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from models import dense, floats, oracle, parse

import graphwright as gw

each_engine = pytest.mark.parametrize("engine", ["native", "ort"])


def transposing(dtype: str) -> onnx.ModelProto:
    return parse(f"g ({dtype}[A,B] x) => ({dtype}[B,A] y) {{ y = Transpose(x) }}")


@each_engine
def test_a_session_runs_at_any_size(engine: str) -> None:
    session = gw.Session(dense(), engine=engine)
    assert session.inputs == [gw.Port("x", "float32", ("N", 32), False)]
    inputs = [floats(rows, 32, seed=rows) for rows in (1, 9, 0, 9)]
    for x, outputs in zip(inputs, [session.run({"x": x}) for x in inputs], strict=True):
        np.testing.assert_allclose(outputs["y"], oracle(dense(), x=x), atol=1e-5, strict=True)
        assert outputs["y"].flags.writeable


@each_engine
@pytest.mark.parametrize(
    "dtype",
    ["bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))],
)
def test_every_type_in_every_layout(engine: str, dtype: str) -> None:
    session = gw.Session(transposing({"float32": "float", "float64": "double"}.get(dtype, dtype)), engine=engine)
    x = (np.arange(24).reshape(4, 6) % 7).astype(dtype)
    swapped = x.astype(x.dtype.newbyteorder())
    unaligned = np.frombuffer(b"\0" + x.tobytes(), dtype, offset=1).reshape(x.shape)
    for view in (x, np.asfortranarray(x), x[::-1, ::2], x[:0], np.broadcast_to(x[1], (3, 6)), swapped, unaligned):
        np.testing.assert_array_equal(session.run({"x": view})["y"], view.T.astype(dtype), strict=True)


@each_engine
@pytest.mark.parametrize("dtype", [object, str])
def test_strings(engine: str, dtype: type) -> None:
    y = gw.Session(transposing("string"), engine=engine).run({"x": np.array([["", "größe"]], dtype)})["y"]
    assert (y.dtype, y.tolist()) == (object, [[""], ["größe"]])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bfloat16", ml_dtypes.bfloat16),
        ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
        ("int4", ml_dtypes.int4),
        ("complex64", np.complex64),
    ],
)
def test_rare_types_are_laid_out_as_onnx_lays_them_out(name: str, dtype: type) -> None:
    x = np.array([1, -2, 3]).astype(dtype)
    stored = parse(f"g () => ({name}[3] w) {{ }}", 21, w=x)
    fed = parse(f"g ({name}[3] w) => ({name}[3] w) {{ }}", 21)
    for y in (gw.Session(stored).run({})["w"], gw.Session(fed).run({"w": x})["w"]):
        assert (y.dtype, y.tolist()) == (x.dtype, x.tolist())


@each_engine
def test_scalars_and_defaults(engine: str) -> None:
    model = parse("g (float x, float c) => (float y) { y = Add(x, c) }", c=np.float32(1))
    session = gw.Session(model, engine=engine)
    assert [port.has_default for port in session.inputs] == [False, True]
    np.testing.assert_array_equal(session.run({"x": np.float32(2)})["y"], np.float32(3), strict=True)
    assert session.run({"x": np.array(2, "f"), "c": np.float32(5)})["y"] == 7


@each_engine
@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({}, "input `x` is missing"),
        ({"z": floats(1, 32)}, "no input `z`; it needs `x`"),
        ({"x": np.zeros((1, 32))}, r"must be float\[N,32\], but is double\[1,32\]"),
        ({"x": floats(32)}, r"but is float\[32\]"),
        ({"x": np.zeros(1, "datetime64[s]")}, "input `x`: ONNX has no type"),
        ({"x": None}, "input `x`: .* not NoneType"),
        ({"x": [[1], [1, 2]]}, "input `x`"),
    ],
)
def test_unfit_inputs_are_refused(engine: str, inputs: dict[str, object], words: str) -> None:
    with pytest.raises(gw.UsageError, match=words):
        gw.Session(dense(), engine=engine).run(inputs)


def test_a_missing_operator_is_named() -> None:
    with pytest.raises(gw.UnsupportedError, match="Strange"):
        gw.Session(parse("g (float x) => (float y) { y = custom.Strange(x) }"))


@each_engine
@pytest.mark.parametrize("threads", [1, 2])
def test_threads_share_a_session(engine: str, threads: int) -> None:
    session = gw.Session(dense(), engine=engine, threads=threads)
    inputs = [{"x": floats(1 + seed % 5, 32, seed=seed)} for seed in range(100)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(session.run, inputs))
    for feed, outputs in zip(inputs, together, strict=True):
        np.testing.assert_array_equal(outputs["y"], session.run(feed)["y"])
