//! Cutting a pair of graphs into parts that are small enough to read. Each drawn node is in exactly one.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::item::{Item, drawn_nodes};
use super::lineage::Link;
use crate::ir::{Model, NodeId};
use crate::support::disjoint_sets::DisjointSets;

/// A larger region is cut along the order of the original's nodes.
const MAX_CHANGED: usize = 60;
const MAX_UNCHANGED: usize = 24;

/// Nodes of the original, and what stands for them in the result. An unchanged region has the same on both sides.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Region {
    pub before: Vec<NodeId>,
    pub after: Vec<NodeId>,
}

/// The regions that rewriting changed. Rewrites that build on each other's nodes share one.
pub(super) fn changed(original: &Model, optimized: &Model, links: &[Link], ties: &[(NodeId, NodeId)]) -> Vec<Region> {
    let mut sets = DisjointSets::new(optimized.node_capacity());
    // For each node, the place in the original that it belongs to.
    let mut anchors = vec![0; optimized.node_capacity()];
    let mut removed = drawn_nodes(original);
    removed.iter().enumerate().for_each(|(position, node)| anchors[node.index()] = position);
    removed.retain(|&node| !Item::Node(node).is_in(optimized));
    let mut added = drawn_nodes(optimized);
    added.retain(|node| node.index() >= original.node_capacity());

    links.iter().chain(ties).for_each(|&(a, b)| sets.unite(a.index(), b.index()));
    for (source, heir) in links {
        anchors[heir.index()] = anchors[heir.index()].max(anchors[source.index()]);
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

/// The connected stretches of nodes that rewriting left alone.
pub(super) fn unchanged(original: &Model, optimized: &Model) -> Vec<Region> {
    let is_old = |node: &NodeId| node.index() < original.node_capacity();
    let kept: Vec<NodeId> = drawn_nodes(optimized).into_iter().filter(is_old).collect();
    let mut sets = DisjointSets::new(original.node_capacity());
    for &node in &kept {
        let feeders = Item::Node(node).feeders(optimized);
        feeders
            .into_iter()
            .filter_map(Item::node)
            .filter(is_old)
            .for_each(|feeder| sets.unite(feeder.index(), node.index()));
    }
    let mut members = IndexMap::<usize, Vec<NodeId>>::new();
    kept.into_iter().for_each(|node| members.entry(sets.root(node.index())).or_default().push(node));
    let pieces = members.values().flat_map(|nodes| even_pieces(nodes, MAX_UNCHANGED));
    pieces.map(|piece| Region { before: piece.to_vec(), after: piece.to_vec() }).collect()
}

fn even_pieces(nodes: &[NodeId], limit: usize) -> impl Iterator<Item = &[NodeId]> {
    nodes.chunks(nodes.len().div_ceil(nodes.len().div_ceil(limit)))
}
