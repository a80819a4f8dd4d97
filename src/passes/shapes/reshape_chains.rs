//! ```text
//! y = Reshape(Unsqueeze(Flatten(x)))   =>   y = Reshape(x), or one Squeeze or Unsqueeze, or x itself
//! ```
//!
//! These operators keep the elements in order, so only the first shape and the last matter.
//!
//! The last Reshape's target cannot simply be reused, because a 0 in it copies a size from the step that is being
//! skipped. It declines if no target means the same in every run.

use super::target::{applies_alike_to, proved_nonzero, reshape_to};
use crate::ops::Class;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Roots, Rule};

pub const PASS: Pass = Pass::exact(
    "reshape-chains",
    "Merges runs of Reshape, Flatten, Squeeze and Unsqueeze",
    &[Rule::new(Roots::Class(Class::Reshaping), merge)],
);

fn merge(last: Node) -> Answer {
    let is_reshaping = |node: &Node| node.class() == Class::Reshaping && !node.is("Identity");
    let first = last.input(0)?.producer().filter(|first| is_reshaping(first) && is_reshaping(&last)).or_miss()?;
    let (data, result) = (first.input(0)?, last.output()?);
    if data.has_shape_of(result) {
        return last.forward(data);
    }
    let mut patch = last.patch();
    let nonzero = [proved_nonzero(first), proved_nonzero(last)].concat();
    let constant =
        data.shape().and_then(|from| reshape_to(&mut patch, last, data.id, [from, result.shape()?], &nonzero));
    let merged = match constant {
        Err(_) if applies_alike_to(last, data) => patch.copy_first(last, &[(0, data.id)])?,
        constant => constant?,
    };
    patch.finish(merged)
}
