//! ```text
//! y = HardSwish(x)   =>   y = Mul(x, HardSigmoid(x)), for a target that lacks HardSwish
//! ```
//!
//! A node that the target does not run, or leaves to the CPU, gives way to its operator's formula. The other passes
//! go first, since they may remove the node, and none brings it back, since the driver asks the target about each.
//!
//! It declines if the formula needs another operator that the target lacks, and for which there is no formula.

use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Patch, Roots, Rule, matching, require};
use crate::target::{decomposition, has_decomposition};

pub const PASS: Pass = Pass::rounding(
    "decompose",
    "Decomposes what the target lacks into operators that it has",
    &[Rule::new(Roots::Any, decompose)],
);

fn decompose(node: Node) -> Answer {
    matching!(has_decomposition(node.op(), node.call()?.opset));
    let lack = node.lack().or_miss()?;
    let mut patch = formula_of(node)?;
    patch.decomposes(lack.consequence);
    Ok(patch)
}

/// A patch that puts its operator's formula in the place of a node.
pub(crate) fn formula_of(node: Node) -> Match<Patch> {
    let (call, mut patch) = (node.call()?, node.patch());
    let results = decomposition(&call, node.input_slots(), &mut patch)?;
    for slot in 0..call.outputs {
        let is_lost = results.get(slot).copied().flatten().is_none();
        require!(!is_lost || node.output_at(slot).is_none_or(|lost| !lost.is_used()), "output {slot} has no formula");
    }
    patch.replace_outputs(node, results);
    Ok(patch)
}
