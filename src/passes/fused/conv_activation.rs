//! ```text
//! y = Clip(Conv(x, w, b), 0, 6)
//!   =>   y = com.microsoft.FusedConv<activation = "Clip", activation_params = [0, 6]>(x, w, b)
//! ```
//!
//! The activation is applied while the result is still in the cache. A FusedConv that so far only adds a
//! residual takes one too, since it activates after adding.
//!
//! ONNX Runtime has a FusedConv kernel for float only, and for a few activations. Their parameters
//! become attributes, so the bounds of a Clip must be constants.

use super::check_not_quantized;
use crate::ir::Operator;
use crate::ops::FusedConv;
use crate::passes::guards::check_float_only;
use crate::rewrite::{Answer, Node, Pass, Rule, matching};

pub const PASS: Pass = Pass::rounding(
    "conv-activation",
    "Fuses Conv and a following activation into FusedConv",
    &[Rule::on(FusedConv::ACTIVATIONS, fuse)],
)
.for_onnx_runtime();

fn fuse(activation: Node) -> Answer {
    let y = activation.input(0)?;
    let conv = y.made_by("Conv").or_else(|_| y.made_by("com.microsoft.FusedConv"))?;
    matching!(conv.op().attributes.get("activation").is_none());
    check_float_only("FusedConv", y)?;
    check_not_quantized(conv)?;
    let applied = FusedConv::attributes_for(&activation.call()?)?;

    let mut fused = Operator::new("com.microsoft.FusedConv");
    fused.attributes = conv.op().attributes.clone();
    fused.attributes.extend(&applied);
    let mut patch = activation.patch();
    let result = patch.absorb([conv]).node(fused, conv.input_slots().iter().copied());
    patch.finish(result)
}
