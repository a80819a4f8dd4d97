//! Other spellings of one computation. None is faster everywhere, so each waits until tuning has timed and chosen it.
//!
//! A rule first checks that its form is right, then calls `choose` or `offer`, and builds the patch only if chosen.
//! `convolution.rs`, `sizes.rs` and `windows.rs` hold what several of them share.

pub(super) mod affine_as_conv;
pub(super) mod bound_as_clip;
pub(super) mod conv_as_matmul;
pub(super) mod conv_as_row;
pub(super) mod conv_integer_as_float;
pub(super) mod conv_transpose_as_conv;
mod convolution;
pub(super) mod float_softmax;
pub(super) mod fourier_as_product;
pub(super) mod matmul_as_conv;
pub(super) mod mean_as_pool;
pub(super) mod pad_channels;
pub(super) mod row_blocks;
pub(super) mod short_sum;
mod sizes;
pub(super) mod square_as_product;
pub(super) mod widen_float16;
mod windows;
pub(super) mod winograd;

use crate::rewrite::{Match, Node, Value, require};
use crate::tensor::DType;

/// The first opset with Range, and with Pad's and Clip's amounts as inputs.
const FIRST_OPSET: i64 = 11;

fn check_opset(node: Node) -> Match<()> {
    require!(node.opset() >= FIRST_OPSET, "the form needs opset {FIRST_OPSET}; try --opset {FIRST_OPSET}");
    Ok(())
}

/// Other types have other kernels, or too few digits for the longer arithmetic of some forms.
fn check_float32(value: Value) -> Match<()> {
    let dtype = value.dtype()?;
    require!(dtype == DType::F32, "the form is for float, and {value} is {dtype}");
    Ok(())
}
