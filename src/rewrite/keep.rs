//! Nodes that the user wants left as they are.

use rustc_hash::FxHashSet;

use super::removal::Removal;
use super::{Match, Patch, decline};
use crate::ir::{Fragment, Model, NodeId};

/// Declines a patch that would remove a kept node, or give one of its outputs another name.
pub(super) fn check(model: &Model, kept: &FxHashSet<NodeId>, patch: &Patch, removal: &Removal) -> Match<()> {
    if kept.is_empty() {
        return Ok(());
    }
    let returned = patch
        .replacements
        .iter()
        .filter(|&&(old, new)| model[old].is_output() && Fragment::position(new).is_none() && !model[new].is_output());
    let renamed = returned.filter_map(|&(_, new)| model[new].producer());
    match removal.nodes.iter().copied().chain(renamed).find(|node| kept.contains(node)) {
        Some(node) => Err(decline!("{} is kept as it is, by --keep", model.describe(node))),
        None => Ok(()),
    }
}

/// The nodes, and those whose subgraphs hold them.
pub(super) fn with_enclosing(model: &Model, nodes: &[NodeId]) -> FxHashSet<NodeId> {
    let outwards = |&node: &NodeId| std::iter::successors(Some(node), |&node| model[model[node].graph()].parent());
    nodes.iter().flat_map(outwards).collect()
}
