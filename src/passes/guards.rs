//! Conditions that passes of several families share. Each declines with a reason that users see.

use crate::dim::Dim;
use crate::ops::broadcasts_to;
use crate::rewrite::{Match, Node, Pass, Value, require};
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

/// Declines if one of these sizes may be 0, for an operator that then fails. From level `extended` on, or if the
/// user vouches, it may fail on an empty input that the caller passed, though never on one that the data produced.
pub(super) fn check_not_empty<'d>(pass: &Pass, root: Node, sizes: impl IntoIterator<Item = &'d Dim>) -> Match<()> {
    check_empty_sizes(root, sizes, !(root.settings().is_basic() && pass.is_portable()))
}

/// As [`check_not_empty`], for a rewrite that writes a common operator, which no level lets fail.
pub(super) fn check_never_empty<'d>(root: Node, sizes: impl IntoIterator<Item = &'d Dim>) -> Match<()> {
    check_empty_sizes(root, sizes, false)
}

fn check_empty_sizes<'d>(root: Node, sizes: impl IntoIterator<Item = &'d Dim>, may_refuse: bool) -> Match<()> {
    for size in sizes.into_iter().filter(|size| !root.is_never_zero(size)) {
        require!(
            root.is_zero_only_for_empty_input(size),
            "the size {size} may come out as 0, which the fused form refuses"
        );
        require!(
            root.settings().nonempty_inputs || may_refuse,
            "the size {size} may be 0, which the fused form refuses; if it never is, use --nonempty-inputs"
        );
    }
    Ok(())
}
