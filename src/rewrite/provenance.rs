//! Where each node came from, and what became of it.

use std::collections::BTreeSet;

use super::{Record, Rewrite};
use crate::ir::{Model, NodeId};

/// A [`Record`], indexed by node. A rewrite is named by its position in [`Record::rewrites`].
///
/// Ids are never reused, so a node of the original model has the same id in the optimized one, even once removed.
/// A node that comes or goes with the node whose subgraph holds it shares that node's story.
#[derive(Debug)]
pub struct Provenance<'a> {
    model: &'a Model,
    record: &'a Record,
    made: Vec<Option<usize>>,
    removed: Vec<Option<usize>>,
}

impl<'a> Provenance<'a> {
    /// Indexes the record of the run that produced `optimized`.
    pub fn of(optimized: &'a Model, record: &'a Record) -> Provenance<'a> {
        let (mut made, mut removed) = (vec![None; optimized.node_capacity()], vec![None; optimized.node_capacity()]);
        for (position, rewrite) in record.rewrites.iter().enumerate() {
            rewrite.added.iter().for_each(|node| made[node.index()] = Some(position));
            rewrite.removed.iter().for_each(|node| removed[node.index()] = Some(position));
        }
        Provenance { model: optimized, record, made, removed }
    }

    /// The rewrite that added a node; `None` if the original model has it.
    pub fn made_by(&self, node: NodeId) -> Option<usize> {
        self.own_or_enclosing(&self.made, node)
    }

    /// The rewrite that removed a node; `None` if the optimized model has it.
    pub fn removed_by(&self, node: NodeId) -> Option<usize> {
        self.own_or_enclosing(&self.removed, node)
    }

    /// Whether a node is in the graph once the first `count` rewrites are done.
    pub fn exists_after(&self, node: NodeId, count: usize) -> bool {
        self.made_by(node).is_none_or(|made| made < count) && self.removed_by(node).is_none_or(|gone| gone >= count)
    }

    /// The rewrites that led to a node, in order.
    pub fn history(&self, node: NodeId) -> Vec<usize> {
        self.follow(node, |node| self.made_by(node), |rewrite| &rewrite.removed).0
    }

    /// The nodes of the original model that a node stands for: itself, if it is one of them.
    pub fn sources(&self, node: NodeId) -> Vec<NodeId> {
        self.follow(node, |node| self.made_by(node), |rewrite| &rewrite.removed).1
    }

    /// The rewrites that removed a node and then what took its place, in order.
    pub fn fate(&self, node: NodeId) -> Vec<usize> {
        self.follow(node, |node| self.removed_by(node), |rewrite| &rewrite.added).0
    }

    /// The nodes of the optimized model that do a node's work: itself if it stayed, none if it was folded or needless.
    pub fn heirs(&self, node: NodeId) -> Vec<NodeId> {
        self.follow(node, |node| self.removed_by(node), |rewrite| &rewrite.added).1
    }

    fn own_or_enclosing(&self, table: &[Option<usize>], node: NodeId) -> Option<usize> {
        let parent = |&node: &NodeId| self.model[self.model[node].graph()].parent();
        std::iter::successors(Some(node), parent).find_map(|node| table[node.index()])
    }

    /// Walks from nodes to rewrites and on to further nodes. Returns the rewrites, and the nodes where it ends.
    fn follow(
        &self,
        start: NodeId,
        link: impl Fn(NodeId) -> Option<usize>,
        across: impl Fn(&Rewrite) -> &[NodeId],
    ) -> (Vec<usize>, Vec<NodeId>) {
        let (mut rewrites, mut ends, mut pending) = (BTreeSet::new(), BTreeSet::new(), vec![start]);
        while let Some(node) = pending.pop() {
            match link(node) {
                Some(position) if rewrites.insert(position) => pending.extend(across(&self.record.rewrites[position])),
                Some(_) => {}
                None => drop(ends.insert(node)),
            }
        }
        (rewrites.into_iter().collect(), ends.into_iter().collect())
    }
}
