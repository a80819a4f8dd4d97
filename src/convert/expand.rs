//! The pass that spells each non-standard operator out, by the expansion in its table entry.

use crate::passes::decompose::formula_of;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Roots, Rule, decline};
use crate::target::objection;

/// One expansion may use an operator that needs expanding in turn, so the pass cannot promise standard ones.
pub(super) const PASS: Pass = Pass::rounding(
    "expand",
    "Writes operators that are not standard in standard ones",
    &[Rule::new(Roots::Any, expand)],
)
.for_onnx_runtime();

fn expand(node: Node) -> Answer {
    let model = node.model();
    let objection = objection(model, node.op(), &model.header.opsets).or_miss()?;
    node.call().map_err(|_| decline!("{objection}"))?;
    formula_of(node)
}
