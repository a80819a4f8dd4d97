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

use crate::dim::Dim;
use crate::rewrite::{Match, Miss, Node, OrMiss, Value, WEIGHT_BYTES, matching, require};
use crate::tensor::{DType, Tensor};

/// Declines for types in which ONNX Runtime has a MatMul kernel but none for Gemm.
fn check_gemm_type(value: Value) -> Match<()> {
    let dtype = value.dtype()?;
    require!(matches!(dtype, DType::F16 | DType::F32 | DType::F64), "runtimes have no Gemm kernel for {dtype}");
    Ok(())
}

/// Declines unless adding `bias` is sure to leave the shape of `product` as it is.
fn check_gemm_bias(bias: Value, product: Value) -> Match<()> {
    let (addend, full) = (bias.shape()?, product.shape()?);
    let fits = |(size, full): (&Dim, &Dim)| size == full || *size == 1;
    let broadcasts = addend.len() <= full.len() && addend.iter().rev().zip(full.iter().rev()).all(fits);
    require!(
        broadcasts,
        "{bias}, a {}, may broadcast the product, a {}, to a larger shape",
        bias.fact(),
        product.fact()
    );
    Ok(())
}

/// A constant that `reader` may replace by another without the file holding both.
fn own_weights<'a>(weights: Value<'a>, reader: Node) -> Match<&'a Tensor> {
    let tensor = weights.constant()?;
    let is_own = (tensor.byte_len() as u64) < WEIGHT_BYTES || weights.private_to(reader).is_ok();
    require!(is_own, "{weights} is also used elsewhere, and would be stored twice");
    Ok(tensor)
}

/// Sees `value` as a computed float tensor of the same shape, times a finite number.
pub(super) fn scaled_operand(value: Value) -> Match<(Value, f64)> {
    let node = value.made_by("Mul").or_else(|_| value.made_by("Div"))?;
    node.either(|x, constant| {
        let number = constant.scalar().or_miss()?;
        let keeps_rank = constant.fact().rank() <= x.fact().rank().or(Some(0));
        matching!(keeps_rank && !x.is_stored() && x.fact().dtype.is_some_and(DType::is_float));
        let factor = if node.is("Div") { 1.0 / number } else { number };
        if factor.is_finite() { Ok((x, factor)) } else { Err(Miss::NoMatch) }
    })
}
