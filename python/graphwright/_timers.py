"""Timing a model in a runtime of the caller's own, for `optimize(tune=True, timer=...)`."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Packed, pack_feed

Run: TypeAlias = Callable[[dict[str, NDArray[Any]]], Mapping[str, ArrayLike] | Sequence[ArrayLike]]
Timer: TypeAlias = Callable[[Path], Run]


class Loaded:
    """A model in the caller's runtime. Its file lasts as long as this does, since a runtime may read it late."""

    def __init__(self, timer: Timer, model: _native.Model) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="graphwright-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        path = self._folder / "model.onnx"
        model.save(str(path))
        self._run = timer(path)

    def time(self, inputs: dict[str, NDArray[Any]], runs: int) -> tuple[dict[str, Packed], int]:
        """The last outputs, and the nanoseconds of all runs. Outputs in a list are named by their places."""
        start = perf_counter_ns()
        for _ in range(runs):
            outputs = self._run(inputs)
        elapsed = perf_counter_ns() - start
        named = outputs if isinstance(outputs, Mapping) else {str(place): array for place, array in enumerate(outputs)}
        return pack_feed(named), elapsed
