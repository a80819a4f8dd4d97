//! `FusedGemm`: a Gemm, and an activation after it. The view [`Gemm`] reads both operators.

use super::epilogue::{expand_activation, number, without_activation};
use crate::error::Result;
use crate::ir::{ValueId, ValueList};
use crate::ops::Trait::{BearsFloat16, Bilinear};
use crate::ops::compute::linear::product::GEMM;
use crate::ops::{Builder, Call, Gemm, Op};

pub(in crate::ops) const OPS: &[Op] = &[Op { name: "com.microsoft.FusedGemm", ..GEMM }
    .inputs(2, 3)
    .nonstandard()
    .without(&[Bilinear, BearsFloat16])
    .expand(expand)];

/// The activations that ONNX Runtime has a FusedGemm kernel for.
pub(crate) const GEMM_ACTIVATIONS: &[&str] =
    &["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "Elu", "Selu", "Softplus", "Softsign", "ThresholdedRelu"];

fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut operands = operands.to_vec();
    operands.resize(3, None);
    if operands[2].is_none() && builder.opset() < 11 {
        operands[2] = Some(number(call, builder, 0.0)?);
    }
    let y = builder.node(without_activation("Gemm", call), operands);
    Ok([Some(expand_activation(call, builder, Gemm::of(call)?.activation, y)?)].into_iter().collect())
}
