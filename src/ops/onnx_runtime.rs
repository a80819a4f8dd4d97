//! Where ONNX Runtime 1.32 stops running what the standard allows.

use crate::ir::Operator;

/// The newest opset of the default domain that it loads.
pub(crate) const NEWEST_OPSET_IN_ONNX_RUNTIME: i64 = 28;

/// The operators that its CPU provider runs up to some opset, and not in the later ones.
const LAST_OPSETS: &[(&str, i64)] = &[
    ("Bernoulli", 21),
    ("GlobalLpPool", 21),
    ("MaxRoiPool", 21),
    ("Multinomial", 21),
    ("RandomNormal", 21),
    ("RandomNormalLike", 21),
    ("RandomUniform", 21),
    ("RandomUniformLike", 21),
    ("RoiAlign", 21),
    ("Swish", 24),
    ("DequantizeLinear", 27),
    ("Optional", 27),
    ("OptionalGetElement", 27),
    ("OptionalHasElement", 27),
    ("QuantizeLinear", 27),
];

/// The last opset in which ONNX Runtime runs a standard operator, if it loses it in a later one.
pub(crate) fn last_opset_in_onnx_runtime(op: &Operator) -> Option<i64> {
    LAST_OPSETS.iter().find(|(name, _)| op.is(name)).map(|&(_, last)| last)
}
