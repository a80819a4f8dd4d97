//! ```text
//! y = Clip(Conv(x, w, b), 0, 6)
//!   =>   y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0, 6]>(x, w, b)
//! ```
//!
//! The activation is applied while the result is still in the cache. A FusedConv that so far only adds a
//! residual takes one too, since it activates after adding.
//!
//! ONNX Runtime has a FusedConv kernel for float only, and for the activations listed here. Their parameters
//! become attributes, so the bounds of a Clip must be constants.

use super::check_not_quantized;
use crate::ir::Operator;
use crate::kernels::Activation;
use crate::ops::activation_of;
use crate::rewrite::{Answer, Node, Pass, Rule, decline, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::rounding(
    "conv-activation",
    "Fuses Conv and a following activation into FusedConv",
    &[Rule::on(&["Relu", "LeakyRelu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Clip"], fuse)],
)
.for_onnx_runtime();

fn fuse(activation: Node) -> Answer {
    let y = activation.input(0)?;
    let conv = y.made_by("Conv").or_else(|_| y.made_by("com.microsoft.FusedConv"))?;
    matching!(conv.op().attributes.get("activation").is_none());
    require!(y.dtype()? == DType::F32, "FusedConv has a kernel for float, but not for {}", y.dtype()?);
    check_not_quantized(conv)?;
    let parameters = match activation_of(&activation.call()?).ok_or_else(|| decline!("a bound is not a constant"))? {
        Activation::LeakyRelu { alpha } => vec![alpha],
        Activation::HardSigmoid { alpha, beta } => vec![alpha, beta],
        Activation::Clip { min, max } => vec![min, max],
        _ => Vec::new(),
    };
    require!(parameters.iter().all(|parameter| !parameter.is_nan()), "a parameter is NaN");

    let mut fused = Operator::new("com.microsoft.FusedConv");
    fused.attributes = conv.op().attributes.clone();
    fused.attributes.set("activation", activation.op().op_type.as_str());
    if !parameters.is_empty() {
        fused.attributes.set("activation_params", parameters);
    }
    let mut patch = activation.patch();
    let result = patch.absorb([conv]).node(fused, conv.input_slots().iter().copied());
    patch.finish(result)
}
