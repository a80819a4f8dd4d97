//! From each node of the original to the nodes of the result that do its work: the dashed lines of a drawing.
//!
//! It only follows the [fates](crate::rewrite::Fate) on record, for all nodes at once.

use rustc_hash::FxHashMap;

use super::item::{Item, is_drawn};
use crate::ir::{Model, NodeId};
use crate::rewrite::{FateKind, Record};

/// A drawing shows no more lines from one node, which keeps the work linear.
const MAX_LINES: usize = 24;

/// A node, and a later one that does its work.
pub(super) type Link = (NodeId, NodeId);

/// Where the chain of a node's fates ends.
#[derive(Clone, Default)]
struct Outcome {
    /// Each heir in the result, and whether the way to it leads through a merge.
    heirs: Vec<(NodeId, bool)>,
    /// The first fate on the way that left no new node.
    end: Option<FateKind>,
    /// How often the node was copied out of a body.
    copies: usize,
}

pub(super) struct Lineage {
    first_new: usize,
    outcomes: FxHashMap<NodeId, Outcome>,
    anchors: FxHashMap<NodeId, NodeId>,
}

impl Lineage {
    pub(super) fn of(original: &Model, result: &Model, record: &Record) -> Lineage {
        let first_new = original.node_capacity();
        let mut lineage = Lineage { first_new, outcomes: FxHashMap::default(), anchors: FxHashMap::default() };
        lineage.find_outcomes(result, record);
        lineage.find_anchors(record);
        lineage
    }

    /// Goes backward, so that an heir's outcome is known when it is needed.
    fn find_outcomes(&mut self, result: &Model, record: &Record) {
        for fate in record.rewrites.iter().rev().flat_map(|rewrite| &rewrite.fates) {
            let mut outcome = self.outcomes.remove(&fate.node).unwrap_or_default();
            let is_merge = fate.kind == FateKind::Merged;
            outcome.copies += usize::from(fate.kind == FateKind::Copied);
            outcome.end = outcome.end.or((is_merge || fate.heirs.is_empty()).then_some(fate.kind));
            // The lines of an If or a Loop are those of the nodes inside it.
            let has_bodies = result[fate.node].op().attributes.graphs().next().is_some();
            for &heir in fate.heirs.iter().filter(|_| !has_bodies || fate.kind != FateKind::Inlined) {
                let staying = [(heir, false)];
                let later = self.outcomes.get(&heir);
                outcome.end = outcome.end.or(later.and_then(|later| later.end));
                for &(last, was_merged) in later.map_or(&staying[..], |later| &later.heirs) {
                    let is_new = outcome.heirs.len() < MAX_LINES && outcome.heirs.iter().all(|known| known.0 != last);
                    if is_new && is_drawn(result, last) && Item::Node(last).is_in(result) {
                        outcome.heirs.push((last, was_merged || is_merge));
                    }
                }
            }
            self.outcomes.insert(fate.node, outcome);
        }
    }

    fn find_anchors(&mut self, record: &Record) {
        for rewrite in &record.rewrites {
            let root = rewrite.root.and_then(|root| self.anchor(root));
            self.anchors.extend(rewrite.added.iter().filter_map(|&node| Some((node, root?))));
            for fate in rewrite.fates.iter().filter(|fate| matches!(fate.kind, FateKind::Rewritten | FateKind::Copied))
            {
                let anchor = if self.is_shared(fate.node) { root } else { self.anchor(fate.node) };
                self.anchors.extend(fate.heirs.iter().filter_map(|&heir| Some((heir, anchor?))));
            }
        }
    }

    /// Whether a node is in a function that was inlined in several places.
    fn is_shared(&self, node: NodeId) -> bool {
        self.outcomes.get(&node).is_some_and(|outcome| outcome.copies > 1)
    }

    /// The node of the original in whose place a node stands: itself, its counterpart, or the root of its rewrite.
    pub(super) fn anchor(&self, node: NodeId) -> Option<NodeId> {
        if node.index() < self.first_new { Some(node) } else { self.anchors.get(&node).copied() }
    }

    pub(super) fn heirs(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.outcomes.get(&node).into_iter().flat_map(|outcome| &outcome.heirs).map(|&(heir, _)| heir)
    }

    /// The heirs that were made of a node, as opposed to those that it was merged with or that are far away.
    pub(super) fn own_heirs(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let heirs =
            self.outcomes.get(&node).filter(|_| !self.is_shared(node)).into_iter().flat_map(|found| &found.heirs);
        heirs.filter(|(_, was_merged)| !was_merged).map(|&(heir, _)| heir)
    }

    /// How a node without heirs of its own went.
    pub(super) fn end(&self, node: NodeId) -> Option<FateKind> {
        self.outcomes.get(&node)?.end
    }
}
