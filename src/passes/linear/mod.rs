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

use crate::ops::Gemm;
use crate::rewrite::{Match, Node, Value, WEIGHT_BYTES, require};
use crate::target::Pitfall;
use crate::tensor::{DType, Tensor};

/// Declines unless a Gemm would run wherever this MatMul of two matrices does.
fn check_runs_as_gemm(matmul: Node) -> Match<()> {
    let ([a, b], dtype) = (matmul.operands()?, matmul.output()?.dtype()?);
    require!(matches!(dtype, DType::F16 | DType::F32 | DType::F64), "runtimes have no Gemm kernel for {dtype}");
    if dtype != DType::F32 {
        matmul.settings().avoid(Pitfall::GemmBeyondFloat)?;
    }
    if a.shape()?.last() != b.shape()?.first() {
        matmul.settings().avoid(Pitfall::GemmOfOpenDepth)?;
    }
    Ok(())
}

/// Declines unless a Gemm would run wherever it does now, once it adds a bias.
fn check_takes_bias(gemm: Node) -> Match<()> {
    let adds_bias = gemm.optional(2).is_some() && Gemm::of(&gemm.call()?)?.beta != 0.0;
    if !adds_bias && gemm.output()?.fact().dtype != Some(DType::F32) {
        gemm.settings().avoid(Pitfall::GemmBeyondFloat)?;
    }
    Ok(())
}

/// A constant that `reader` may replace by another without the file holding both.
fn own_weights<'a>(weights: Value<'a>, reader: Node) -> Match<&'a Tensor> {
    let tensor = weights.constant()?;
    let is_own = (tensor.byte_len() as u64) < WEIGHT_BYTES || weights.private_to(reader).is_ok();
    require!(is_own, "{weights} is also used elsewhere, and would be stored twice");
    Ok(tensor)
}
