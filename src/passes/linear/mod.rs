//! Passes that move work into matrix products, convolutions and their weights.

mod affine;
pub mod chained_convs;
mod conv_input;
pub mod fold_batch_norm;
pub mod fold_channel_order;
pub mod fold_input_scale;
pub mod fold_pad;
pub mod fold_scale_bias;
pub mod gemm_add;
pub mod gemm_transpose;
pub mod hoist_over_split;
pub mod matmul_add;
pub mod merge_products;
pub mod move_operand_scale;
pub mod scale_shift_chains;
pub mod sibling_projections;
mod step;
pub mod summed_convs;

use crate::ops::{AutoPad, Gemm, Window};
use crate::rewrite::{Match, Node, Value, WEIGHT_BYTES, matching, require};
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

/// Declines, before anything is computed, to replace some weights by one tensor of these sizes. Each of its elements is
/// a sum of `terms` products.
fn check_mergeable(old: &[&Tensor], sizes: [usize; 3], terms: usize) -> Match<()> {
    /// About a second's work.
    const MAX_PRODUCTS: usize = 1 << 32;
    let dtype = old[0].dtype();
    matching!(dtype.is_float() && old.iter().all(|weights| weights.dtype() == dtype));
    require!(matches!(dtype, DType::F32 | DType::F64), "{dtype} is too coarse for merged weights");
    let count = sizes.into_iter().fold(1, usize::saturating_mul);
    require!(count <= old.iter().map(|weights| weights.len()).sum(), "one layer would have more weights than these");
    require!(count.saturating_mul(terms) <= MAX_PRODUCTS, "the weights are too large to multiply ahead of time");
    Ok(())
}

/// New weights, or a new bias.
fn finite_tensor(dtype: DType, shape: &[usize], values: &[f64]) -> Match<Tensor> {
    const LEAST_PEAK: f64 = 1e-30;
    let tensor = Tensor::from_f64s(dtype, shape, values)?;
    require!(tensor.is_finite(), "the merged constants would not be finite");
    let peak = values.iter().fold(0.0, |peak, value| value.abs().max(peak));
    require!(peak == 0.0 || peak >= LEAST_PEAK, "the merged constants would underflow");
    Ok(tensor)
}

/// The bias of a Conv with this many output channels, or zeros if it has none.
fn bias_of(conv: Node, channels: usize) -> Match<Vec<f64>> {
    let Some(bias) = conv.optional(2) else { return Ok(vec![0.0; channels]) };
    matching!(bias.constant()?.shape() == [channels]);
    Ok(bias.constant()?.to_f64s()?)
}

/// Whether a window may read zeros beyond its input.
fn may_pad(window: &Window) -> bool {
    match window.auto_pad {
        AutoPad::NotSet | AutoPad::Valid => window.pads.iter().any(|&pad| pad > 0),
        _ => window.kernel.iter().any(|&size| size > 1),
    }
}
