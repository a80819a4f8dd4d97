//! Converting a model to another version of ONNX's default operator set.
//!
//! [`history`] classifies every version of every operator. [`walk`] crosses one opset at a time, and hands each
//! node whose operator changed there to one of the [`adapters`], or expands it if it is too new. [`types`] then
//! checks the operands against the target. Whatever is not known to keep its meaning is refused.

mod adapters;
mod draft;
mod history;
mod ir_version;
mod replacement;
#[cfg(test)]
mod tests;
mod types;
mod walk;

use std::collections::BTreeMap;

use serde::Serialize;

use super::constants;
use crate::error::{Context, Error, Result, unsupported};
use crate::infer::{Facts, Hazard};
use crate::ir::{Model, NodeId};
use crate::ops::NEWEST_OPSET;
use crate::passes;
use crate::target::lost_to_onnx_runtime;
use walk::Walk;

/// Before this opset, broadcasting had other rules.
const OLDEST_OPSET: i64 = 7;

/// The passes that make constants, ranks and types known, and change nothing else.
const REVEALING_PASSES: [&str; 6] =
    ["inline-functions", "constant-folding", "shape-arithmetic", "constant-if", "identity", "dead-code"];

/// What [`to_opset`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct OpsetChange {
    /// The opset before, or 0 if the model did not import the default domain.
    pub from: i64,
    /// The opset now.
    pub to: i64,
    /// The version of the file format now.
    pub ir_version: i64,
    /// The nodes that were rewritten, counted by operator.
    pub adapted: BTreeMap<String, usize>,
    /// Whether functions had to be inlined and constants folded first.
    pub folded_first: bool,
    /// What ONNX Runtime does not run in the new opset.
    pub warnings: Vec<String>,
}

/// Converts a model, with its subgraphs and local functions, to a version of the default domain, and sets the IR
/// version to match.
///
/// # Errors
/// [`Error::Unsupported`] names every node that cannot be converted, and why. The model is then unchanged.
pub fn to_opset(model: &mut Model, target: i64) -> Result<OpsetChange> {
    let (source, known) = (model.opset(), OLDEST_OPSET..=NEWEST_OPSET);
    if !known.contains(&target) {
        return Err(Error::Usage(format!("the opset must be from {OLDEST_OPSET} to {NEWEST_OPSET}, not {target}")));
    }
    if source != 0 && !known.contains(&source) {
        return Err(unsupported!("only opsets {OLDEST_OPSET} to {NEWEST_OPSET} convert, and the model has {source}"));
    }
    crate::infer::check_arity(model)?;
    if source < 10 && target == 10 {
        check_branches_stay_hidden(model)?;
    }
    let mut start = model.clone();
    constants::allow_unlisted(&mut start);

    let mut walk = Walk::run(start.clone(), target);
    let folded_first = !walk.refusals.is_empty();
    if folded_first {
        let only = REVEALING_PASSES.map(String::from).into();
        passes::optimize(&mut start, &passes::Options { only, ..passes::Options::default() })?;
        walk = Walk::run(start.clone(), target);
    }
    if !walk.refusals.is_empty() {
        return Err(unsupported!("cannot convert to opset {target}: {}", grouped(&start, &walk.refusals).join("; ")));
    }
    walk.model.make_names_unique();
    walk.model.verify().context(|| "the conversion broke the graph, which is a bug")?;
    *model = walk.model;
    let ir_version = model.header.ir_version;
    let warnings = lost_to_onnx_runtime(model);
    Ok(OpsetChange { from: source, to: target, ir_version, folded_first, warnings, ..walk.change })
}

/// ONNX's inference sees through more Slices at opset 10, and would then refuse an If whose branches differ in shape.
fn check_branches_stay_hidden(model: &Model) -> Result<()> {
    let (facts, nodes) = (Facts::of(model), model.all_nodes());
    let differs = |&&node: &&NodeId| matches!(facts.hazard(node), Some(Hazard::BranchesDiffer { .. }));
    match nodes.iter().find(differs).filter(|_| nodes.iter().any(|&node| model[node].op().is("Slice"))) {
        Some(&node) => Err(unsupported!(
            "cannot convert to opset 10: the branches of {} differ in shape, which needs opset 11",
            model.describe(node)
        )),
        None => Ok(()),
    }
}

/// One line for all nodes that share an operator and a remark.
fn grouped(model: &Model, remarks: &BTreeMap<NodeId, String>) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<NodeId>> = BTreeMap::new();
    for (&node, remark) in remarks {
        groups.entry((&model[node].op().op_type, remark)).or_default().push(node);
    }
    let lines = groups.iter().map(|((_, remark), nodes)| match nodes.len() - 1 {
        0 => format!("{} ({remark})", model.describe(nodes[0])),
        more => format!("{} and {more} more ({remark})", model.describe(nodes[0])),
    });
    lines.collect()
}
