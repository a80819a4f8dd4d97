//! Passes that move work into matrix products, convolutions and their weights.

pub mod matmul_add;

use crate::dim::Dim;
use crate::rewrite::{Match, Value, require};
use crate::tensor::DType;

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
