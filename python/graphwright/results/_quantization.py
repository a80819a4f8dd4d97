"""The result of `quantize`."""

from __future__ import annotations

from dataclasses import dataclass

from .. import _html
from ._base import Json, Result, magnitude

# The picture lists this many of the layers that lose most.
_WORST = 10


@dataclass(frozen=True)
class OutputLoss:
    """How far an output of the quantized model is off.

    Attributes:
        peak_error: The largest error over the largest magnitude; None for labels.
        rms_error: The root mean square of the errors over that of the values; None for labels.
        agreement: The share of labels, or of rows' top scores, that stay the same; None if there are none.
    """

    peak_error: float | None
    rms_error: float | None
    agreement: float | None


@dataclass(frozen=True)
class RaisedLayer:
    """A layer that got more precision to keep `max_loss`.

    Attributes:
        precision: What it has now, such as "float32" or "8-bit blocks".
        loss_alone: The model's loss if this layer alone has the lowest precision.
    """

    precision: str
    loss_alone: float


class Quantization(Result):
    """What `quantize` did, and what it cost.

    Attributes:
        was_quantized: Whether the model was left as it is, because it was quantized before.
        scheme: "static", "dynamic" or "weights"; None if the model was left as it is.
        calibration_runs: The sets of inputs that the layers were fitted to.
        quantized_layers: How many layers have integer weights, or compute in integers.
        precisions: How many of them have each precision.
        integer_layers: The layers that ONNX Runtime runs in integers, counted by operator; None for other targets.
        raised_layers: The layers that `max_loss` gave more precision, by name.
        loss: The loss as one number, as `max_loss` means it; None if there were no inputs to measure it on.
        milliseconds: The time of one run before and after; None without inputs too.
        skipped_layers: Why each other layer was left, by name.
        weight_bytes_before: The size of the model's weights.
        weight_bytes_after: The size of the result's.
        outputs: The loss of each output; empty if there were no inputs to measure it on.
        layers: The relative error that each layer makes by itself, the worst first.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        loss = data["loss"] or {"outputs": [], "layers": []}
        runtime, latency, raised = data["runtime_layers"], data["latency"], (data["budget"] or {}).get("raised", [])
        self.was_quantized: bool = data["was_quantized"]
        self.scheme: str | None = data["scheme"]
        self.precisions: dict[str, int] = dict(data["precisions"])
        self.integer_layers: dict[str, int] | None = dict(runtime["integer"]) if runtime else None
        self.raised_layers: dict[str, RaisedLayer] = {
            layer["layer"]: RaisedLayer(layer["precision"], magnitude(layer["loss_alone"])) for layer in raised
        }
        self.loss: float | None = magnitude(loss["overall"]) if data["loss"] else None
        self.milliseconds: tuple[float, float] | None = (latency["before_ms"], latency["after_ms"]) if latency else None
        self.calibration_runs: int = data["calibration_runs"]
        self.quantized_layers: int = data["quantized_layers"]
        self.skipped_layers: dict[str, str] = {left["layer"]: left["reason"] for left in data["skipped_layers"]}
        self.weight_bytes_before: int = data["weight_bytes_before"]
        self.weight_bytes_after: int = data["weight_bytes_after"]
        self.outputs: dict[str, OutputLoss] = {output["name"]: _output_loss(output) for output in loss["outputs"]}
        self.layers: dict[str, float] = {layer["layer"]: magnitude(layer["rms_error"]) for layer in loss["layers"]}

    def _repr_html_(self) -> str:
        outputs = (
            (name, loss.peak_error, loss.rms_error, None if loss.agreement is None else f"{loss.agreement:.1%}")
            for name, loss in self.outputs.items()
        )
        return (
            _html.line(
                f"Quantized layers: {self.quantized_layers} of {self.quantized_layers + len(self.skipped_layers)}. "
                f"Weights: {self.weight_bytes_before:,} bytes before, {self.weight_bytes_after:,} after."
            )
            + _html.table(("output", "peak error", "rms error", "top-1 agreement"), outputs)
            + _html.table(("layer", "rms error"), list(self.layers.items())[:_WORST])
            + _html.table(("left as it was", "because"), self.skipped_layers.items())
        )


def _output_loss(data: Json) -> OutputLoss:
    agreement = data["same_choices"] / data["choices"] if data["choices"] else None
    if data["peak_error"] is None and agreement is not None:
        return OutputLoss(None, None, agreement)
    return OutputLoss(magnitude(data["peak_error"]), magnitude(data["rms_error"]), agreement)
