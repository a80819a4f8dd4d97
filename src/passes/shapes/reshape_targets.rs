//! ```text
//! y = Reshape(x, Concat(Gather(Shape(x), 0), Gather(Shape(x), 1), [12, 64]))   =>   y = Reshape(x, [0, 0, 12, 64])
//! y = Expand(x, Concat(Gather(Shape(x), 0), [4, 8]))                           =>   y = Expand(x, [1, 4, 8])
//! ```
//!
//! Inference gives the shapes before and after, so how the target was computed does not matter, and dynamic axes
//! stay dynamic. It declines where no constant target means the same in every run.

use super::target::{proved_nonzero, reshape_to};
use crate::rewrite::{Answer, Node, Pass, Rule, decline, matching};

pub const PASS: Pass = Pass::exact(
    "reshape-targets",
    "Gives Reshape and Expand constant targets in place of computed ones",
    &[Rule::on(&["Reshape"], reshape), Rule::on(&["Expand"], expand)],
);

fn reshape(node: Node) -> Answer {
    let [data, target] = node.operands()?;
    matching!(!target.is_constant());
    let mut patch = node.patch();
    let result =
        reshape_to(&mut patch, node, data.id, [data.shape()?, node.output()?.shape()?], &proved_nonzero(node))?;
    patch.finish(result)
}

fn expand(node: Node) -> Answer {
    let [data, target] = node.operands()?;
    matching!(!target.is_constant());
    let (from, to) = (data.shape()?, node.output()?.shape()?);
    let mut sizes = Vec::new();
    for (back, size) in to.iter().rev().enumerate() {
        let is_kept = from.iter().rev().nth(back) == Some(size);
        let entry = if is_kept { Some(1) } else { size.as_int() };
        sizes.insert(0, entry.ok_or_else(|| decline!("{data} is expanded to {size}, which only a run can tell"))?);
    }
    let mut patch = node.patch();
    let target = patch.ints(sizes);
    let result = patch.node("Expand", [data.id, target]);
    patch.finish(result)
}
