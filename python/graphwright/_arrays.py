"""NumPy arrays as the core's tensors, and back."""

from __future__ import annotations

import importlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import UnsupportedError, UsageError

Feed: TypeAlias = Mapping[str, ArrayLike]
# ONNX's name of the element type, the shape, and ONNX's `raw_data` or else the strings.
Packed: TypeAlias = tuple[str, tuple[int, ...], bytes | list[bytes]]

_ORDINARY = {"float": "float32", "double": "float64"} | {
    name: name
    for name in ("bool", "float16", "complex64", "complex128")
    + tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
}
# The types that the `ml_dtypes` package adds to NumPy, with their bits in ONNX. An array gives each element a byte.
_ADDED = {
    "bfloat16": ("bfloat16", 16),
    "float8e4m3fn": ("float8_e4m3fn", 8),
    "float8e4m3fnuz": ("float8_e4m3fnuz", 8),
    "float8e5m2": ("float8_e5m2", 8),
    "float8e5m2fnuz": ("float8_e5m2fnuz", 8),
    "float8e8m0": ("float8_e8m0fnu", 8),
    "float6e2m3": ("float6_e2m3fn", 6),
    "float6e3m2": ("float6_e3m2fn", 6),
    "float4e2m1": ("float4_e2m1fn", 4),
    "int4": ("int4", 4),
    "uint4": ("uint4", 4),
    "int2": ("int2", 2),
    "uint2": ("uint2", 2),
}
_ONNX_NAMES = {ours: onnx for onnx, ours in _ORDINARY.items()} | {ours: onnx for onnx, (ours, _) in _ADDED.items()}


def pack(value: ArrayLike) -> Packed:
    """Copies an array of any layout and byte order."""
    array = np.asarray(value)
    if array.dtype.kind in "USOT":
        return "string", array.shape, [_encoded(item) for item in array.ravel().tolist()]
    name = _ONNX_NAMES.get(array.dtype.name)
    if name is None:
        raise UsageError(f"ONNX has no type for NumPy's {array.dtype}")
    if name in _ORDINARY:
        # A view may hold other bytes than 0 and 1 as booleans.
        array = array.view(np.uint8) != 0 if name == "bool" else array.astype(array.dtype.newbyteorder("<"), copy=False)
    elif (bits := _ADDED[name][1]) < 8:
        each = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
        return name, array.shape, np.packbits(each, bitorder="little").tobytes()
    return name, array.shape, array.tobytes()


def pack_feed(feed: Feed) -> dict[str, Packed]:
    """Copies one set of inputs."""
    if not isinstance(feed, Mapping):
        raise TypeError(f"expected a dictionary of arrays by input name, not {type(feed).__name__}")
    packed = {}
    for name, value in feed.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of an input must be a string, not {name!r}")
        try:
            packed[name] = pack(value)
        except ValueError as error:
            raise UsageError(f"input `{name}`: {error}") from None
    return packed


def unpack(name: str, shape: Sequence[int], data: bytearray | list[bytes]) -> NDArray[Any]:
    """Makes a writable array of `data`. Strings come as objects, as they do from ONNX Runtime."""
    if isinstance(data, list):
        return np.array([item.decode(errors="surrogateescape") for item in data], dtype=object).reshape(shape)
    if name in _ORDINARY:
        return np.frombuffer(data, _ORDINARY[name]).reshape(shape)
    try:
        ours, bits = _ADDED[name]
        dtype = getattr(importlib.import_module("ml_dtypes"), ours)
    except (KeyError, ImportError, AttributeError):
        advice = "; `pip install --upgrade ml_dtypes` adds it" if name in _ADDED else ""
        raise UnsupportedError(f"NumPy has no type for ONNX's {name}{advice}") from None
    raw = np.frombuffer(data, np.uint8)
    if bits < 8:
        each = np.unpackbits(raw, count=math.prod(shape) * bits, bitorder="little").reshape(-1, bits)
        raw = np.packbits(each, axis=1, bitorder="little")
    array: NDArray[Any] = raw.view(dtype).reshape(shape)
    return array


def numpy_name(onnx_name: str) -> str:
    """NumPy's name for one of ONNX's element types."""
    return _ADDED[onnx_name][0] if onnx_name in _ADDED else _ORDINARY.get(onnx_name, "object")


def _encoded(item: object) -> bytes:
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if isinstance(item, bytes):
        return item
    raise UsageError(f"an array of objects must hold only str or bytes, not {type(item).__name__}")
