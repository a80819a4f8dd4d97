//! Conditions that passes of several families share. Each declines with a reason that users see.

use crate::ops::broadcasts_to;
use crate::rewrite::{Match, Value, require};
use crate::tensor::DType;

/// Declines unless an elementwise operation with `operand` is sure to leave the shape of `data` as it is.
pub(super) fn check_no_broadcast(data: Value, operand: Value) -> Match<()> {
    let fits = operand.rank()? == 0 || broadcasts_to(operand.shape()?, data.shape()?);
    require!(fits, "{operand}, a {}, may broadcast {data}, a {}, to a larger shape", operand.fact(), data.fact());
    Ok(())
}

/// Declines unless ONNX Runtime's CPU provider can run an operator whose only kernel is for float. It runs
/// float16 through that kernel too, between Casts, just as it would the nodes that the operator replaces.
pub(super) fn check_float_kernel(operator: &str, value: Value) -> Match<()> {
    let dtype = value.dtype()?;
    require!(matches!(dtype, DType::F32 | DType::F16), "ONNX Runtime has no {operator} kernel for {dtype}");
    Ok(())
}

/// Declines unless an operator whose only kernel is for float can take `value` as it is, without Casts.
pub(super) fn check_float_only(operator: &str, value: Value) -> Match<()> {
    let dtype = value.dtype()?;
    require!(dtype == DType::F32, "{operator} has a kernel for float, but not for {dtype}");
    Ok(())
}
