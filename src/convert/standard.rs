//! Rewriting a model in standard ONNX, or in what one runtime has.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{expand, unblock};
use crate::error::{Error, Result};
use crate::infer::{Facts, check_new_nodes_load, withdraw_disputed_sizes};
use crate::ir::{Model, NodeId, UNLISTED_SINCE, canonical_domain};
use crate::passes::{self, decompose};
use crate::rewrite::{Decline, Record};
use crate::target::{
    BlockSize, Consequence, Survey, Target, block_size, objections, record_block_size, unused_imports,
};

/// The opset of a model that has none, because all of its operators are ONNX Runtime's.
const DEFAULT_OPSET: i64 = 17;

/// How [`to_standard`] works.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StandardOptions {
    /// The runtime whose operators the result keeps to. For `any`, the default, those are the standard's.
    pub target: Target,
    /// The block size of a blocked model that does not record it. By default its shapes and weights tell, or this CPU.
    pub block_size: Option<usize>,
    /// Whether the passes of level `basic` clean up afterwards. They do by default.
    pub tidy: bool,
}

impl Default for StandardOptions {
    fn default() -> StandardOptions {
        StandardOptions { target: Target::Any, block_size: None, tidy: true }
    }
}

/// What [`to_standard`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// The nodes that were replaced, counted by operator.
    pub replaced: BTreeMap<String, usize>,
    /// The block size in which a blocked layout was read.
    pub block_size: Option<BlockSize>,
    /// The domains that are no longer imported.
    pub dropped_imports: Vec<String>,
}

/// Expands fused operators, undoes the blocked layout, and drops the imports that nothing uses. For a named target,
/// it decomposes what that runtime lacks, standard or not. A node that only falls back to the CPU may remain.
///
/// # Errors
/// [`Error::Unsupported`] names every operator that cannot be expanded, and why, or the opsets that the target loads.
/// The model is then unchanged.
pub fn to_standard(model: &mut Model, options: &StandardOptions) -> Result<Repair> {
    let target = options.target;
    target.check_loads(model)?;
    let mut fixed = model.clone();
    fixed.header.opsets.import("", DEFAULT_OPSET);
    let found = obstacles(model, target);

    // An expansion depends on types and ranks, which a function's body has only once it is inlined.
    let is_in_function = |node: NodeId| model.scopes(model[node].graph()).last() != Some(model.main());
    if found.iter().any(|obstacle| is_in_function(obstacle.node)) {
        passes::optimize(&mut fixed, &only("inline-functions"))?;
    }
    // The IR version stays, since the optimizer lists the weights as inputs again.
    if fixed.header.ir_version < UNLISTED_SINCE {
        fixed.freeze_defaults();
    }
    let first_new = fixed.node_capacity();
    let block_size = undo_layout(&mut fixed, target, options.block_size)?;
    let basic = passes::Options { target, ..passes::Options::default() };
    let record = passes::optimize(
        &mut fixed,
        &match target {
            Target::Any => passes::Options { custom: vec![expand::PASS], ..only(expand::PASS.name()) },
            // The other passes may remove what has no formula.
            _ if options.tidy => basic.clone(),
            _ => passes::Options { target, ..only(decompose::PASS.name()) },
        },
    )?;
    let left = obstacles(&fixed, target);
    check_nothing_fails(&fixed, &left, &record)?;
    if target.relies_on_onnx_inference() {
        check_new_nodes_load(&fixed, first_new)?;
    }
    let mut replaced = count(model, &found);
    for (operator, remaining) in count(&fixed, &left) {
        replaced.entry(operator).and_modify(|count| *count = count.saturating_sub(remaining));
    }
    replaced.retain(|_, count| *count > 0);
    if options.tidy && target == Target::Any {
        passes::optimize(&mut fixed, &basic)?;
    }

    if !found.is_empty() {
        let facts = Facts::of(&fixed);
        withdraw_disputed_sizes(&mut fixed, &facts);
    }
    let mut dropped_imports = unused_imports(&fixed);
    fixed.header.opsets.entries.retain(|(domain, _)| {
        !dropped_imports.iter().any(|unused| unused == canonical_domain(domain.as_deref().unwrap_or("")))
    });
    dropped_imports.retain(|domain| model.header.opsets.version(domain).is_some());
    *model = fixed;
    Ok(Repair { replaced, block_size, dropped_imports })
}

/// Undoes a blocked layout, unless the target is the one provider that runs it. Returns the block size that it had.
pub(crate) fn undo_layout(model: &mut Model, target: Target, given: Option<usize>) -> Result<Option<BlockSize>> {
    let found = if target == Target::OrtCpu { None } else { block_size(model, given)? };
    if let Some(found) = found {
        model.header.opsets.import("", DEFAULT_OPSET);
        record_block_size(model, found)?;
        unblock::unblock(model)?;
    }
    Ok(found)
}

fn only(pass: &str) -> passes::Options {
    passes::Options { only: vec![pass.into()], growth_budget: Some(u64::MAX), ..passes::Options::default() }
}

/// A node that is not standard, or that a named target lacks.
struct Obstacle {
    node: NodeId,
    reason: String,
    consequence: Consequence,
}

fn obstacles(model: &Model, target: Target) -> Vec<Obstacle> {
    if target == Target::Any {
        let found = objections(model).into_iter();
        return found
            .map(|(node, _, why)| Obstacle { node, reason: why.to_string(), consequence: Consequence::Fails })
            .collect();
    }
    let found = Survey::of(model, target).lacking.into_iter();
    found.map(|(node, lack)| Obstacle { node, reason: lack.reason, consequence: lack.consequence }).collect()
}

fn count(model: &Model, obstacles: &[Obstacle]) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    obstacles.iter().for_each(|obstacle| *counts.entry(model[obstacle.node].op().to_string()).or_default() += 1);
    counts
}

fn check_nothing_fails(model: &Model, left: &[Obstacle], record: &Record) -> Result<()> {
    let is_of_formula =
        |decline: &&Decline| [expand::PASS, decompose::PASS].iter().any(|pass| pass.name() == decline.pass);
    let declines = record.declines.iter().filter(is_of_formula);
    let declined: BTreeMap<NodeId, &String> = declines.map(|decline| (decline.node, &decline.reason)).collect();
    let mut groups: BTreeMap<(String, &String), Vec<NodeId>> = BTreeMap::new();
    for Obstacle { node, reason, .. } in left.iter().filter(|obstacle| obstacle.consequence == Consequence::Fails) {
        let reason = declined.get(node).copied().unwrap_or(reason);
        groups.entry((model[*node].op().to_string(), reason)).or_default().push(*node);
    }
    let lines = groups.iter().map(|((op, reason), nodes)| match nodes.len() - 1 {
        0 => format!("{op} `{}` ({reason})", model.label(nodes[0])),
        more => format!("{op} `{}` and {more} more ({reason})", model.label(nodes[0])),
    });
    match groups.is_empty() {
        true => Ok(()),
        false => Err(Error::Unsupported(format!("cannot expand {}", lines.collect::<Vec<_>>().join("; ")))),
    }
}
