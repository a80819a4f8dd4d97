//! ```text
//! y = Max(x, bound)   =>   y = Clip(x, bound, inf)
//! y = Min(x, bound)   =>   y = Clip(x, -inf, bound)
//! ```
//!
//! Clip is an activation, which a runtime vectorizes and may fuse into a convolution. The other bound is written out,
//! since its default is the largest finite number and would clip an infinity.

use super::{check_float32, check_opset};
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "bound-as-clip",
    "Computes Max or Min with one constant number as Clip",
    &[Rule::on(&["Max", "Min"], rewrite)],
)
.offering_alternatives();

fn rewrite(node: Node) -> Answer {
    let [a, b] = node.operands()?;
    let (x, bound) = if b.scalar().is_some() { (a, b) } else { (b, a) };
    let number = bound.scalar().or_miss()? as f32;
    check_float32(x)?;
    require!(number.is_finite(), "{bound} is not finite");
    check_no_broadcast(x, bound)?;
    check_opset(node)?;
    node.offer(&PASS, "clip", true)?;

    let bounds = if node.is("Max") { [number, f32::INFINITY] } else { [f32::NEG_INFINITY, number] };
    let mut patch = node.patch();
    let [least, most] = bounds.map(|bound| patch.constant(Tensor::scalar(bound)));
    let clipped = patch.node("Clip", [x.id, least, most]);
    patch.finish(clipped)
}
