//! Keeping the result of level `basic` within reach of every runtime that ran the original.

use super::driver::Context;
use super::level::Level;
use super::{Match, Pass, Patch, require};
use crate::ir::{NodeId, Operator, Step};
use crate::ops::{self, Trait};

pub(super) fn check(context: &Context, pass: &Pass, patch: &Patch, matched: &[NodeId]) -> Match<()> {
    let (model, settings) = (context.model, context.settings);
    if !settings.is_basic() || pass.listed_at != Some(Level::Basic) {
        return Ok(());
    }
    let added = || {
        patch.builder.fragment.steps().iter().filter_map(|step| match step {
            Step::Node { op, .. } => Some(op),
            _ => None,
        })
    };
    let replaced = patch.replacements.iter().filter_map(|&(old, _)| model[old].producer());
    for op in replaced.chain(patch.absorbed.iter().copied()).map(|node| model[node].op()).chain(added()) {
        require!(!is_quantizer(op), "level basic leaves {op} where the quantizer put it, as TensorRT reads its place");
    }
    let is_uncommon = |op: &&Operator| {
        ops::lookup(op, context.version_or_first(op.domain())).is_some_and(|entry| entry.has(Trait::Uncommon))
    };
    for op in added().filter(|_| !settings.uncommon_operators).filter(is_uncommon) {
        require!(
            matched.iter().any(|&node| model[node].op().op_type == op.op_type),
            "some runtimes lack {op}; ask for it with --opset {} or --level extended",
            context.opset
        );
    }
    Ok(())
}

/// ONNX Runtime has both in its own domain too.
fn is_quantizer(op: &Operator) -> bool {
    matches!(op.op_type.as_str(), "QuantizeLinear" | "DequantizeLinear")
}
