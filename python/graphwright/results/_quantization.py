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


class Quantization(Result):
    """What `quantize` did, and what it cost.

    Attributes:
        calibration_runs: The sets of inputs that the ranges come from.
        quantized_layers: How many layers compute in int8.
        skipped_layers: Why each other layer was left, by name.
        weight_bytes_before: The size of the model's weights.
        weight_bytes_after: The size of the result's.
        outputs: The loss of each output; empty if there were no inputs to measure it on.
        layers: The relative error that each layer makes by itself, the worst first.
    """

    def __init__(self, data: Json, text: str) -> None:
        super().__init__(data, text)
        loss = data["loss"] or {"outputs": [], "layers": []}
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
                f"Layers in int8: {self.quantized_layers} of {self.quantized_layers + len(self.skipped_layers)}. "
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
