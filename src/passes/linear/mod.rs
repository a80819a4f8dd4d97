//! Passes that move work into matrix products, convolutions and their weights.

mod affine;
pub mod fold_batch_norm;
pub mod fold_pad;
pub mod fold_scale_bias;
pub mod gemm_add;
pub mod gemm_transpose;
pub mod hoist_over_split;
pub mod matmul_add;
pub mod move_operand_scale;
pub mod sibling_projections;
pub mod summed_convs;

use crate::rewrite::{Match, Node, Value, WEIGHT_BYTES, require};
use crate::tensor::{DType, Tensor};

/// Declines for types in which ONNX Runtime has a MatMul kernel but none for Gemm.
fn check_gemm_type(value: Value) -> Match<()> {
    let dtype = value.dtype()?;
    require!(matches!(dtype, DType::F16 | DType::F32 | DType::F64), "runtimes have no Gemm kernel for {dtype}");
    Ok(())
}

/// A constant that `reader` may replace by another without the file holding both.
fn own_weights<'a>(weights: Value<'a>, reader: Node) -> Match<&'a Tensor> {
    let tensor = weights.constant()?;
    let is_own = (tensor.byte_len() as u64) < WEIGHT_BYTES || weights.private_to(reader).is_ok();
    require!(is_own, "{weights} is also used elsewhere, and would be stored twice");
    Ok(tensor)
}
