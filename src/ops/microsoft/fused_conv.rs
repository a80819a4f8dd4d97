//! `FusedConv`: a Conv that adds a residual and then applies an activation.

use super::epilogue::{expand_activation, without_activation};
use crate::error::{Result, ensure, unsupported};
use crate::ir::{Attributes, ValueId, ValueList};
use crate::ops::Trait::{Convolves, Noisy};
use crate::ops::claims::cost;
use crate::ops::compute::spatial::conv::conv_axes;
use crate::ops::compute::spatial::conv::{CONV_DEFAULTS, conv_shape};
use crate::ops::{Builder, Call, Conv, Fact, Op, fused_activation};
use crate::ops::{activation_of, formula};
use graphwright_kernels::Activation;

pub(in crate::ops) const OPS: &[Op] = &[Op::new("com.microsoft.FusedConv", 1)
    .traits(&[Noisy, Convolves])
    .flops(cost::convolution)
    .axes(conv_axes)
    .inputs(2, 4)
    .defaults(CONV_DEFAULTS)
    .nonstandard()
    .infer(infer)
    .evaluate(formula::evaluate)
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

    /// The activations that ONNX Runtime's Conv kernels can apply, the blocked ones included.
    pub(crate) const ACTIVATIONS: &[&str] =
        &["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip"];

    /// The attributes that make a fused Conv apply this activation. They must hold its parameters as numbers.
    pub(crate) fn attributes_for(activation: &Call) -> Result<Attributes> {
        let name = activation.op.name;
        if !FusedConv::ACTIVATIONS.contains(&name) {
            return Err(unsupported!("a fused Conv cannot apply {name}"));
        }
        let parameters = match activation_of(activation).ok_or_else(|| unsupported!("a bound is not a constant"))? {
            Activation::LeakyRelu { alpha } => vec![alpha],
            Activation::HardSigmoid { alpha, beta } => vec![alpha, beta],
            Activation::Clip { min, max } => vec![min, max],
            _ => Vec::new(),
        };
        ensure!(parameters.iter().all(|parameter| !parameter.is_nan()), "a parameter is NaN");
        let mut attributes = Attributes::default();
        attributes.set("activation", name);
        if !parameters.is_empty() {
            attributes.set("activation_params", parameters);
        }
        Ok(attributes)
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

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let y = Fact::new(call.input(0)?.dtype.or(call.input(1)?.dtype), conv_shape(call, 1)?);
    if let Some((own, residual)) = y.static_shape().zip(call.optional(3).and_then(Fact::static_shape)) {
        ensure!(own == residual, "the residual has shape {residual:?}, but the result {own:?}");
    }
    Ok(vec![y])
}

fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut y = builder.node(without_activation("Conv", call), operands.iter().copied().take(3));
    if let Some(&Some(z)) = operands.get(3) {
        y = builder.node("Add", [y, z]);
    }
    Ok([Some(expand_activation(call, builder, activation(call)?, y)?)].into_iter().collect())
}
