"""Running a model on NumPy arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike, NDArray

from . import _html, _native
from ._arrays import Feed, numpy_name, pack_feed
from ._models import ModelLike, read
from ._options import Engine, Keywords, Level, whole
from ._providers import SessionOptions, provider_in
from .results._checks import PlacedNode, Placement

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Port:
    """An input or an output, as the model declares it.

    Attributes:
        name: Its name.
        dtype: NumPy's name of its element type, "object" for strings; None unless it is declared as a tensor.
        shape: For each axis a size, a name or None; None if even the rank is open.
        has_default: Whether it is an input that may be left out.
    """

    name: str
    dtype: str | None
    shape: tuple[int | str | None, ...] | None
    has_default: bool


class Session:
    """A model that is optimized and prepared once, and then run any number of times, from any number of threads.

    Args:
        model: A path, bytes or an `onnx.ModelProto`. A file must not be overwritten in place while the session lives.
        engine: "native", or "ort" for ONNX Runtime, on which threads take turns.
        level: How far to optimize first.
        threads: The threads that share one run. The native engine's default is 1.
        **options: The `PassOptions` and the `ProviderOptions`.

    Attributes:
        inputs: The model's inputs.
        outputs: The model's outputs.
    """

    def __init__(
        self,
        model: ModelLike,
        *,
        engine: Engine = "native",
        level: Level = "all",
        threads: int | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        own = {"engine": engine, "level": level, "threads": threads}
        given = Keywords("Session", {**options, **own}, [*SessionOptions.__annotations__, *own])
        job = given.engine() | {"provider": provider_in(given, [engine])}
        self._native = _native.Session(read(model), job, given.passes("all"))
        self.inputs, self.outputs = ports_of(self._native)

    def run(self, inputs: Feed) -> dict[str, NDArray[Any]]:
        """Computes the outputs, as new arrays by name, in the model's order.

        Args:
            inputs: An array for each input, of any layout and byte order. Element types are never converted.

        Raises:
            UsageError: An input is missing or unknown, or has the wrong type or shape.
        """
        return self._native.run(pack_feed(inputs))

    def decode(self, prompt: Feed) -> Decoder:
        """Runs a language model on a prompt, and returns a decoder that goes on from there.

        Args:
            prompt: The inputs. Only `input_ids` is required: the cache starts empty, and the mask shows every token.

        Raises:
            UsageError: The model is not a decoder, or the prompt does not suit it.
        """
        native = self._native.decoder()
        return Decoder(native, native.start(pack_feed(prompt)))

    @property
    def placement(self) -> Placement | None:
        """Which provider ran which nodes in the first run, if a provider was chosen."""
        placed = self._native.placement()
        return None if placed is None else {name: [PlacedNode(*node) for node in nodes] for name, nodes in placed}

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(_declaration, ports)) for ports in (self.inputs, self.outputs))
        return f"<graphwright.Session ({inputs}) -> ({outputs})>"

    def _repr_html_(self) -> str:
        sides = (("input", self.inputs), ("output", self.outputs))
        rows = ((side, port.name, port.dtype, _shape(port)) for side, ports in sides for port in ports)
        return _html.table(("", "name", "type", "shape"), rows)


class Decoder:
    """A language model with its tokens so far, whose cache of keys and values grows in place.

    Attributes:
        prompt_logits: The logits for the token after the prompt, as batch by vocabulary.
    """

    def __init__(self, native: _native.Decoder, prompt_logits: NDArray[Any]) -> None:
        self._native = native
        self.prompt_logits = prompt_logits

    def generate(self, count: int) -> NDArray[Any]:
        """Appends the likeliest token to each row `count` times, and returns those tokens, as batch by count."""
        return self._native.generate(whole("count", count))

    def extend(self, tokens: ArrayLike) -> NDArray[Any]:
        """Appends tokens of shape batch by length, and returns the logits for the next, as batch by vocabulary."""
        return self._native.extend(tokens)


def ports_of(model: _native.Model | _native.Session) -> tuple[list[Port], list[Port]]:
    """The inputs and the outputs."""
    inputs, outputs = (
        [
            Port(name, dtype and numpy_name(dtype), None if shape is None else tuple(shape), has_default)
            for name, dtype, shape, has_default in side
        ]
        for side in model.ports()
    )
    return inputs, outputs


def _shape(port: Port) -> str:
    return "" if port.shape is None else f"[{','.join('?' if size is None else str(size) for size in port.shape)}]"


def _declaration(port: Port) -> str:
    return f"{port.name}: {port.dtype or '?'}{_shape(port)}"
