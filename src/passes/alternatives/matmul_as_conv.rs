//! ```text
//! y = MatMul(x, w)   =>   y = Transpose(Conv(Transpose(x), wᵀ))
//! ```
//!
//! A product along the last axis is a 1x1 convolution with the channels first. Where `x` has just been transposed out
//! of that layout, the Transposes cancel, and a runtime can keep its own layout for convolutions throughout.
//!
//! A MatMul takes an empty axis anywhere, and a Conv only as its batch.

use super::check_float32;
use super::windows::{to_channels_first, to_channels_last};
use crate::ops::{Transpose, transpose};
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Node, Pass, Rule, Value, matching};

pub const PASS: Pass = Pass::rounding(
    "matmul-as-conv",
    "Computes a product with constant weights as a 1x1 convolution",
    &[Rule::on(&["MatMul"], rewrite)],
)
.offering_alternatives();

fn rewrite(matmul: Node) -> Answer {
    let [x, weights] = matmul.operands()?;
    matching!(weights.is_stored() && weights.rank()? == 2 && matches!(x.rank()?, 3 | 4));
    check_float32(x)?;
    let (rank, weights) = (x.rank()?, weights.constant()?);
    matching!(!weights.is_empty());
    check_not_empty(&PASS, matmul, &x.shape()?[1..rank - 1])?;
    matmul.offer(&PASS, "conv", has_left_channels_first(x))?;

    let mut shape = vec![1; rank];
    (shape[0], shape[1]) = (weights.shape()[1], weights.shape()[0]);
    let mut patch = matmul.patch();
    let image = to_channels_first(&mut patch, x.id, rank);
    let weights = patch.constant(transpose(weights, &[1, 0])?.reshape(&shape)?);
    let result = patch.node("Conv", [image, weights]);
    let result = to_channels_last(&mut patch, result, rank);
    patch.finish(result)
}

fn has_left_channels_first(value: Value) -> bool {
    let perm = value.made_by("Transpose").and_then(|node| Ok(Transpose::of(&node.call()?)?.perm));
    perm.is_ok_and(|perm| matches!(perm[..], [0, 2, 1] | [0, 2, 3, 1]))
}
