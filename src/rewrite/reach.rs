//! Keeping the result of level `basic` within reach of every runtime that ran the original.

use super::context::Context;
use super::level::Level;
use super::{Match, Pass, Patch, require};
use crate::ir::{NodeId, Operator, Step};
use crate::ops::{self, Trait};
use crate::target::{Pitfall, Target};

pub(super) fn check(context: &Context, pass: &Pass, patch: &Patch, matched: &[NodeId]) -> Match<()> {
    let (model, settings) = (context.model, context.settings);
    if pass.listed_at.is_none() || patch.decomposes.is_some() {
        return Ok(());
    }
    let is_basic = settings.is_basic() && pass.listed_at == Some(Level::Basic);
    let added = || {
        patch.builder.fragment.steps().iter().filter_map(|step| match step {
            Step::Node { op, .. } => Some(op),
            _ => None,
        })
    };
    let replaced = patch.replacements.iter().filter_map(|&(old, _)| model[old].producer());
    let touched = replaced.chain(patch.absorbed.iter().copied()).map(|node| model[node].op()).chain(added());
    for op in touched.filter(|op| is_quantizer(op)) {
        require!(!is_basic, "level basic leaves {op} where the quantizer put it, as TensorRT reads its place");
        if settings.target != Target::Any {
            settings.avoid(Pitfall::MovedQuantizer)?;
        }
    }
    // A named target has a table, by which `suitability` judges.
    let must_be_common = is_basic && settings.target == Target::Any && !settings.uncommon_operators;
    for op in added().filter(|op| must_be_common && is_uncommon(context, op)) {
        require!(
            matched.iter().any(|&node| model[node].op().op_type == op.op_type),
            "some runtimes lack {op}; name a --target that has it, or ask for it with --opset {} or --level extended",
            context.opset
        );
    }
    Ok(())
}

pub(super) fn is_uncommon(context: &Context, op: &Operator) -> bool {
    ops::lookup(op, context.version_or_first(op.domain())).is_some_and(|entry| entry.has(Trait::Uncommon))
}

/// ONNX Runtime has both in its own domain too.
fn is_quantizer(op: &Operator) -> bool {
    matches!(op.op_type.as_str(), "QuantizeLinear" | "DequantizeLinear")
}
