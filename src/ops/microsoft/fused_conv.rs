//! `FusedConv`: a Conv that adds a residual and then applies an activation.

use super::epilogue::{evaluate_standard, expand_activation, without_activation};
use crate::error::{Result, ensure};
use crate::ir::{Operator, ValueId, ValueList};
use crate::kernels::Activation;
use crate::ops::compute::elementwise::activation::activate;
use crate::ops::compute::spatial::conv::{CONV_DEFAULTS, conv_shape};
use crate::ops::{Builder, Call, Conv, Fact, Op, fused_activation};
use crate::tensor::Tensor;

pub(in crate::ops) const OPS: &[Op] = &[Op::new("com.microsoft.FusedConv", 1)
    .inputs(2, 4)
    .defaults(CONV_DEFAULTS)
    .nonstandard()
    .infer(|call| Ok(vec![Fact::new(call.input(0)?.dtype.or(call.input(1)?.dtype), conv_shape(call, 1)?)]))
    .evaluate(evaluate)
    .expand(expand)];

/// ONNX Runtime's `FusedConv`: `activation(Conv(X, W, B) + Z)`, where `B` and `Z` may be omitted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FusedConv {
    /// The convolution.
    pub conv: Conv,
    /// What is applied last.
    pub activation: Activation,
}

impl FusedConv {
    /// Reads a FusedConv, or a plain Conv as one. Fails if the kernel's shape is unknown.
    pub fn of(call: &Call) -> Result<FusedConv> {
        Ok(FusedConv { conv: Conv::of(call)?, activation: activation(call)? })
    }
}

fn activation(call: &Call) -> Result<Activation> {
    match call.attributes.string("activation")? {
        Some(name) if !call.op.standard && !name.is_empty() => {
            fused_activation(name, call.attributes.floats("activation_params")?.unwrap_or(&[]))
        }
        _ => Ok(Activation::Identity),
    }
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    let operands = [call.tensor(0)?, call.tensor(1)?].into_iter().chain(call.optional_tensor(2)?).cloned();
    let mut y = evaluate_standard(&without_activation("Conv", call), operands)?;
    if let Some(z) = call.optional_tensor(3)? {
        ensure!(z.shape() == y.shape(), "the residual has shape {:?}, but the result {:?}", z.shape(), y.shape());
        y = evaluate_standard(&Operator::new("Add"), [y, z.clone()])?;
    }
    let activation = activation(call)?;
    let activated: Vec<f64> = y.to_f64s()?.into_iter().map(|value| activate(activation, value)).collect();
    Ok(vec![Tensor::from_f64s(y.dtype(), y.shape(), &activated)?])
}

fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut y = builder.node(without_activation("Conv", call), operands.iter().copied().take(3));
    if let Some(&Some(z)) = operands.get(3) {
        y = builder.node("Add", [y, z]);
    }
    Ok([Some(expand_activation(call, builder, activation(call)?, y)?)].into_iter().collect())
}
