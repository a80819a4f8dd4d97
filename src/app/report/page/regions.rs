//! Cutting the changes between two graphs into parts that are small enough to read.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::item::{Item, drawn_nodes};
use super::lineage::Lineage;
use crate::ir::{Model, NodeId};
use crate::support::disjoint_sets::DisjointSets;

/// A larger region is cut along the order of the original's nodes.
const MAX_CHANGED: usize = 60;

/// Nodes of the original, and what stands for them in the result.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Region {
    pub before: Vec<NodeId>,
    pub after: Vec<NodeId>,
}

/// The regions that rewriting changed. Rewrites that build on each other's nodes share one.
pub(super) fn changed(original: &Model, optimized: &Model, lineage: &Lineage) -> Vec<Region> {
    let mut sets = DisjointSets::new(optimized.node_capacity());
    // For each node, the place in the original that it belongs to.
    let mut anchors = vec![0; optimized.node_capacity()];
    let mut removed = drawn_nodes(original);
    removed.iter().enumerate().for_each(|(position, node)| anchors[node.index()] = position);
    removed.retain(|&node| !Item::Node(node).is_in(optimized));
    let mut added = drawn_nodes(optimized);
    added.retain(|node| node.index() >= original.node_capacity());

    for &node in &removed {
        lineage.own_heirs(node).for_each(|heir| sets.unite(node.index(), heir.index()));
    }
    for (node, anchor) in added.iter().filter_map(|&node| Some((node, lineage.anchor(node)?))) {
        sets.unite(node.index(), anchor.index());
        anchors[node.index()] = anchors[anchor.index()];
    }
    attach_vanished(original, &removed, &added, &mut sets);

    let mut members = IndexMap::<usize, Vec<NodeId>>::new();
    removed.into_iter().chain(added).for_each(|node| members.entry(sets.root(node.index())).or_default().push(node));
    let mut regions = Vec::new();
    for mut nodes in members.into_values() {
        if nodes.len() > MAX_CHANGED {
            nodes.sort_by_key(|node| anchors[node.index()]);
        }
        for piece in even_pieces(&nodes, MAX_CHANGED) {
            let (before, after) = piece.iter().partition(|node| node.index() < original.node_capacity());
            regions.push(Region { before, after });
        }
    }
    regions
}

/// Nodes that went without a successor, as shape arithmetic does, join a removed node that read them.
/// Each joins only one, or a shared mask would tie all layers into one region.
fn attach_vanished(original: &Model, removed: &[NodeId], added: &[NodeId], sets: &mut DisjointSets) {
    let is_removed: FxHashSet<NodeId> = removed.iter().copied().collect();
    let mut placed: FxHashSet<usize> = added.iter().map(|&node| sets.root(node.index())).collect();
    let mut joins = Vec::new();
    for &node in removed {
        let readers = original[node].outputs().iter().flatten().flat_map(|&value| original[value].readers());
        let holder = original[original[node].graph()].parent();
        if let Some(reader) = readers.chain(holder).find(|reader| is_removed.contains(reader))
            && sets.root(reader.index()) != sets.root(node.index())
            && placed.insert(sets.root(node.index()))
        {
            joins.push((node, reader));
        }
    }
    joins.into_iter().for_each(|(node, reader)| sets.unite(node.index(), reader.index()));
}

fn even_pieces(nodes: &[NodeId], limit: usize) -> impl Iterator<Item = &[NodeId]> {
    nodes.chunks(nodes.len().div_ceil(nodes.len().div_ceil(limit)))
}
