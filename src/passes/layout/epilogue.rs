//! Fusing a residual Add and an activation into a blocked Conv, which adds first and activates last.

use crate::ops::{FusedConv, nchwc};
use crate::rewrite::{Answer, Match, Node, OrMiss, Value, matching};

pub(super) const SUMS: &[&str] = &["Add", "Sum"];

pub(super) fn has_activation(conv: Node) -> bool {
    conv.op().attributes.get("activation").is_some()
}

/// The blocked Conv that computes a value for one reader only, and has not activated it yet.
fn open_conv(value: Value) -> Match<Node> {
    let conv = value.made_by(nchwc::CONV)?;
    matching!(!has_activation(conv) && value.sole_reader().is_some());
    Ok(conv)
}

/// `Add(nchwc.Conv(x, w, b), z)   =>   nchwc.Conv(x, w, b, z)`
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

/// Whether the kernel can apply this node as its activation.
pub(super) fn can_apply(activation: Node) -> bool {
    activation.call().is_ok_and(|call| FusedConv::attributes_for(&call).is_ok())
}

/// `Relu(nchwc.Conv(x, w, b))   =>   nchwc.Conv<activation = "Relu">(x, w, b)`
pub(super) fn activate(activation: Node) -> Answer {
    let conv = open_conv(activation.input(0)?)?;
    let mut fused = conv.op().clone();
    fused.attributes.extend(&FusedConv::attributes_for(&activation.call()?).ok().or_miss()?);
    let mut patch = activation.patch();
    let result = patch.absorb([conv]).node(fused, conv.input_slots().iter().copied());
    patch.finish(result)
}
