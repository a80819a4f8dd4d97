//! ```text
//! y = ReduceSumSquare<axes = [a]>(x)   =>   y = Add(Split<axis = a>(Mul(x, x)))
//! ```
//!
//! A reduction pays its overhead for each result. Over a very short axis, such as the real and imaginary parts of a
//! spectrum, adding whole slices is cheaper. ReduceSum is the same without the Mul.

use super::check_float32;
use crate::ops::Reduce;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule, matching, require};

pub const PASS: Pass = Pass::rounding(
    "short-sum",
    "Computes a sum over a very short axis by adding its slices",
    &[Rule::on(&["ReduceSum", "ReduceSumSquare"], rewrite)],
)
.offering_alternatives();

const LONGEST_AXIS: usize = 4;

fn rewrite(sum: Node) -> Answer {
    let (x, Reduce { axes, keep_dims, .. }) = (sum.input(0)?, Reduce::of(&sum.call()?)?);
    matching!(axes.len() == 1);
    let (axis, size) = (axes[0] as i64, x.shape()?[axes[0]].as_usize().or_miss()?);
    require!((2..=LONGEST_AXIS).contains(&size), "the axis has {size} elements, and not 2 to {LONGEST_AXIS}");
    check_float32(x)?;
    sum.offer(&PASS, "slices", true)?;

    let mut patch = sum.patch();
    let terms = if sum.is("ReduceSum") { x.id } else { patch.node("Mul", [x, x]) };
    let slices = patch.split(terms, axis, vec![1; size]);
    let total = slices.into_iter().reduce(|total, slice| patch.node("Add", [total, slice])).or_miss()?;
    let result = if keep_dims { total } else { patch.squeeze(total, [axis]) };
    patch.finish(result)
}
