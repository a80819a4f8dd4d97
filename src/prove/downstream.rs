//! The nodes that stay behind a rewrite, but belong to its claim.
//!
//! A rewrite may change a value on purpose, and make up for it further on: a scale moves from the keys into the weights
//! of the queries, and only their product stays the same. The nodes up to that point are then computed again on the new
//! side, and their results are what is compared.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Proposal;
use super::region::{can_run, operands, sort};
use crate::ir::{NodeId, ValueId};

/// How many nodes the search for a meeting looks at.
const MAX_VISITS: usize = 64;

/// The nodes that stay, and lead from a replaced value to another replacement or to one of the `ends`, in order.
pub(super) fn between(proposal: &Proposal, ends: &[NodeId]) -> Vec<NodeId> {
    let model = proposal.model;
    let mut changed: FxHashSet<ValueId> = proposal.replacements.iter().map(|&(old, _)| old).collect();
    let first = changed.iter().filter_map(|&old| model[old].producer()).min_by(|&a, &b| model.compare_places(a, b));
    let Some(first) = first else { return Vec::new() };
    let may_follow = |&node: &NodeId| model[node].graph() == model[first].graph() && model.precedes(first, node);

    let mut pending: Vec<NodeId> = operands(proposal).filter_map(|value| model[value].producer()).collect();
    pending.extend(ends);
    let mut upstream = FxHashSet::default();
    while let Some(node) = pending.pop() {
        if may_follow(&node) && upstream.insert(node) {
            pending.extend(model.dependencies(node).filter_map(|value| model[value].producer()));
        }
    }
    proposal.removed.iter().for_each(|node| _ = upstream.remove(node));
    let mut nodes: Vec<NodeId> = upstream.into_iter().collect();
    sort(model, &mut nodes);
    nodes.retain(|&node| {
        let reads_a_change = model.dependencies(node).any(|value| changed.contains(&value));
        changed.extend(model[node].outputs().iter().flatten().filter(|_| reads_a_change));
        reads_a_change
    });
    nodes
}

/// The first node that the effects of two replacements both reach.
pub(super) fn meeting(proposal: &Proposal) -> Option<NodeId> {
    let model = proposal.model;
    let mut origins: FxHashMap<ValueId, ValueId> = proposal.replacements.iter().map(|&(old, _)| (old, old)).collect();
    let mut pending = if origins.len() > 1 { readers(proposal, &mut origins.keys().copied()) } else { Vec::new() };
    for _ in 0..MAX_VISITS {
        let node = pending.iter().copied().min_by(|&a, &b| model.compare_places(a, b))?;
        let reached: FxHashSet<ValueId> =
            model.dependencies(node).filter_map(|value| origins.get(&value).copied()).collect();
        if reached.len() > 1 {
            return Some(node);
        }
        let outputs = || model[node].outputs().iter().flatten().copied();
        origins.extend(outputs().zip(reached.iter().copied().cycle()));
        pending.retain(|&other| other != node);
        pending.extend(readers(proposal, &mut outputs()));
    }
    None
}

/// These nodes, and the next ones that read what they or the rewrite change.
pub(super) fn onward(proposal: &Proposal, nodes: &[NodeId]) -> Vec<NodeId> {
    let outputs = nodes.iter().flat_map(|&node| proposal.model[node].outputs()).flatten().copied();
    let mut changed = proposal.replacements.iter().map(|&(old, _)| old).chain(outputs);
    between(proposal, &[nodes, &readers(proposal, &mut changed)].concat())
}

/// The nodes that stay, can be run, and read one of the values in its own graph.
fn readers(proposal: &Proposal, values: &mut dyn Iterator<Item = ValueId>) -> Vec<NodeId> {
    let model = proposal.model;
    let local = values
        .flat_map(|value| model[value].readers().filter(move |&node| model[node].graph() == model[value].graph()));
    local.filter(|node| !proposal.removed.contains(node) && can_run(proposal, *node)).collect()
}
