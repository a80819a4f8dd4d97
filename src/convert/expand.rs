//! The pass that spells each non-standard operator out, by the expansion in its table entry.

use super::retired;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Roots, Rule, decline, require};
use crate::target::{Objection, objection};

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
    let call = node.call().map_err(|_| decline!("{objection}"))?;
    let mut patch = node.patch();
    let results = match objection {
        Objection::Deprecated { .. } => retired::replace(&call, node.input_slots(), &mut patch)?,
        _ => call.expand(node.input_slots(), &mut patch)?,
    };
    for slot in 0..call.outputs {
        let is_lost = results.get(slot).copied().flatten().is_none();
        require!(!is_lost || node.output_at(slot).is_none_or(|lost| !lost.is_used()), "output {slot} has no formula");
    }
    patch.replace_outputs(node, results);
    Ok(patch)
}
