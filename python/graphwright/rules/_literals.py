"""Giving numbers, lists and arrays the type that their place in a node asks for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._answer import Decline
from ._views import Value

# One letter for each input of a standard operator; the last stands for any further ones. Inputs with the same letter
# share a type, and in an operator that is not listed all do. `_FIXED` gives the type where no `Value` settles it.
_FIXED = {"i": np.int64, "n": np.int64, "w": np.int32, "f": np.float32, "b": np.bool_}
_LISTED = {
    "Ti": "AffineGrid CenterCropPad Col2Im CumProd CumSum Expand Gather GatherElements GatherND MaxUnpool ReduceL1 "
    "ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape "
    "ReverseSequence SequenceAt SequenceErase Slice Split SplitToSequence Squeeze Tile TopK Trilu Unpack Unsqueeze",
    "TiT": "NegativeLogLikelihoodLoss Scatter ScatterElements ScatterND SoftmaxCrossEntropyLoss",
    "TTi": "RoiAlign TensorScatter",
    "TTiT": "GroupedMatMul",
    "TTTi": "RotaryEmbedding",
    "TTTTwT": "GRU LSTM RNN",
    "TTTUTTi": "Attention",
    "TU": "CastLike",
    "TUi": "SequenceInsert",
    "TUT": "DequantizeLinear",
    "TTU": "QuantizeLinear",
    "TUV": "OneHot",
    "TUTU": "ConvInteger MatMulInteger",
    "TSTUSUSVw": "QLinearConv QLinearMatMul",
    "Tb": "Compress",
    "Tf": "Upsample",
    "Tfb": "Dropout",
    "TUfi": "Resize",
    "TiTn": "Pad",
    "TiTi": "STFT",
    "Tin": "DFT",
    "bT": "Where",
    "ffif": "NonMaxSuppression",
    "iiif": "MelWeightMatrix",
    "i": "ConstantOfShape",
}
SIGNATURES = {operator: signature for signature, operators in _LISTED.items() for operator in operators.split()}


def typed(operator: str, operands: Sequence[object]) -> list[Value | NDArray[Any] | None]:
    """The operands of a new node, with each literal as an array of the right type."""
    return [
        operand if operand is None or isinstance(operand, Value) else array(operand, _type_at(operator, operands, slot))
        for slot, operand in enumerate(operands)
    ]


def _type_at(operator: str, operands: Sequence[object], slot: int) -> DTypeLike | None:
    if "." in operator:
        # Of another domain's operators we know no more than that their floats usually agree.
        if _natural(operands[slot]).dtype.kind != "f":
            return None
        types = (operand.dtype for operand in operands if isinstance(operand, Value))
        return next((dtype for dtype in types if dtype.kind == "f" or dtype.name == "bfloat16"), None)

    signature = SIGNATURES.get(operator, "T")
    letters = signature.ljust(len(operands), signature[-1])
    peers = [peer for peer, letter in zip(operands, letters, strict=False) if letter == letters[slot]]
    for peer in peers:
        if isinstance(peer, Value):
            return peer.dtype
    if letters[slot] in _FIXED:
        return _FIXED[letters[slot]]
    for peer in peers:
        if isinstance(peer, np.ndarray | np.generic):
            return peer.dtype
    return np.float32 if any(peer is not None and _natural(peer).dtype.kind == "f" for peer in peers) else None


def array(literal: object, dtype: DTypeLike | None) -> NDArray[Any]:
    """A literal in a type, or else in its own. Floats may round, but a number that does not fit declines."""
    given = _natural(literal)
    if dtype is None:
        is_numpy = isinstance(literal, np.ndarray | np.generic)
        dtype = given.dtype if is_numpy else {"f": np.float32, "i": np.int64}.get(given.dtype.kind, given.dtype)
    wanted = np.dtype(dtype)
    if given.dtype == wanted or (given.dtype.kind in "USO" and wanted.kind in "USO"):
        return given
    if given.dtype.kind in "USO" or wanted.kind in "USO":
        raise Decline(f"a constant of {given.dtype} cannot become {wanted}")
    with np.errstate(all="ignore"):
        result = given.astype(wanted)
        if "float" in wanted.name or wanted.kind == "c":
            fits = np.isfinite(result) == np.isfinite(given)
        else:
            fits = (result.astype(given.dtype) == given) & ((result < 0) == (given < 0))
    if not np.all(fits):
        raise Decline(f"the constant {given[~fits].flat[0]} does not fit {wanted}")
    return result


def _natural(literal: object) -> NDArray[Any]:
    given = np.asarray(literal)
    if given.dtype == object and not all(isinstance(item, str | bytes) for item in given.flat):
        raise TypeError(f"{literal!r} is neither a Value nor a constant: expected a number, a list of them or an array")
    return given
