//! Fusing a residual Add and an activation into a blocked Conv, which adds first and activates last.

use crate::kernels::Activation;
use crate::ops::{activation_of, nchwc};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Value, matching};

pub(super) const SUMS: &[&str] = &["Add", "Sum"];
pub(super) const ACTIVATIONS: &[&str] = &["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip"];

pub(super) fn has_activation(conv: Node) -> bool {
    conv.op().attributes.get("activation").is_some()
}

/// The blocked Conv that computes a value for one reader only, and has not activated it yet.
fn open_conv(value: Value) -> Match<Node> {
    let conv = value.made_by(nchwc::CONV)?;
    matching!(!has_activation(conv) && value.sole_reader().is_some());
    Ok(conv)
}

pub(super) fn add_residual(sum: Node) -> Answer {
    let [a, b] = sum.operands()?;
    matching!(a.has_shape_of(b));
    let fuse = |y: Value, residual: Value| {
        let conv = open_conv(y)?;
        matching!(conv.optional(3).is_none());
        let mut patch = sum.patch();
        let result = patch.absorb([conv]).copy_first(conv, &[(3, residual.id)])?;
        patch.finish(result)
    };
    fuse(a, b).or_else(|_| fuse(b, a))
}

/// The `activation_params` of an activation that the kernel can apply.
pub(super) fn parameters(activation: Node) -> Match<Vec<f32>> {
    matching!(ACTIVATIONS.iter().any(|name| activation.is(name)));
    let parameters = match activation_of(&activation.call()?).or_miss()? {
        Activation::LeakyRelu { alpha } => vec![alpha],
        Activation::HardSigmoid { alpha, beta } => vec![alpha, beta],
        Activation::Clip { min, max } => vec![min, max],
        _ => Vec::new(),
    };
    if parameters.iter().any(|parameter| parameter.is_nan()) { Err(Miss::NoMatch) } else { Ok(parameters) }
}

pub(super) fn activate(activation: Node) -> Answer {
    let (conv, parameters) = (open_conv(activation.input(0)?)?, parameters(activation)?);
    let mut fused = conv.op().clone().with("activation", activation.op().op_type.as_str());
    if !parameters.is_empty() {
        fused.attributes.set("activation_params", parameters);
    }
    let mut patch = activation.patch();
    let result = patch.absorb([conv]).node(fused, conv.input_slots().iter().copied());
    patch.finish(result)
}
