//! Where each node came from, and what became of it.

use std::collections::BTreeSet;

use super::{Fate, FateKind, Record};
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
    /// For each node, the rewrites that gave it a fate. Only a node in a function's body has several.
    fates: Vec<Vec<(usize, &'a Fate)>>,
    /// For each new node, those whose work it took on.
    forebears: Vec<Vec<NodeId>>,
}

impl<'a> Provenance<'a> {
    /// Indexes the record of the run that produced `optimized`.
    pub fn of(optimized: &'a Model, record: &'a Record) -> Provenance<'a> {
        let count = optimized.node_capacity();
        let (mut made, mut removed) = (vec![None; count], vec![None; count]);
        let (mut fates, mut forebears) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (position, rewrite) in record.rewrites.iter().enumerate() {
            rewrite.added.iter().for_each(|node| made[node.index()] = Some(position));
            rewrite.removed.iter().for_each(|node| removed[node.index()] = Some(position));
            for fate in &rewrite.fates {
                fates[fate.node.index()].push((position, fate));
                let heirs = fate.heirs.iter().filter(|_| fate.kind != FateKind::Merged);
                heirs.for_each(|heir| forebears[heir.index()].push(fate.node));
            }
        }
        Provenance { model: optimized, record, made, removed, fates, forebears }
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
        let rewrites: BTreeSet<usize> = self.ancestry(node).into_iter().filter_map(|node| self.made_by(node)).collect();
        rewrites.into_iter().collect()
    }

    /// The nodes of the original model that a node stands for: itself, if it is one of them. A new node that took on
    /// nobody's work, such as a change of layout, stands for the node on whose account it was made.
    pub fn sources(&self, node: NodeId) -> Vec<NodeId> {
        self.ancestry(node).into_iter().filter(|&node| self.made_by(node).is_none()).collect()
    }

    /// The rewrites that removed a node and then its heirs, in order.
    pub fn fate(&self, node: NodeId) -> Vec<usize> {
        let fates = self.posterity(node).into_iter().flat_map(|node| &self.fates[node.index()]);
        fates.map(|&(position, _)| position).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// The nodes of the optimized model that do a node's work: itself if it stayed, none if it was folded or needless.
    pub fn heirs(&self, node: NodeId) -> Vec<NodeId> {
        let stays = |&node: &NodeId| !self.model[node].is_removed() && self.model.has_graph(self.model[node].graph());
        self.posterity(node).into_iter().filter(stays).collect()
    }

    /// Why a node has no heirs, in words.
    pub(crate) fn why_no_heirs(&self, node: NodeId) -> Option<&'static str> {
        let fates = self.posterity(node).into_iter().flat_map(|node| &self.fates[node.index()]);
        fates.filter_map(|(_, fate)| fate.kind.explanation()).next()
    }

    /// The nodes whose work a new node took on, or else the one on whose account it was made.
    pub(crate) fn forebears(&self, node: NodeId) -> &[NodeId] {
        match (&self.forebears[node.index()][..], self.made_by(node)) {
            ([], Some(position)) => self.record.rewrites[position].root.as_slice(),
            (forebears, _) => forebears,
        }
    }

    fn ancestry(&self, node: NodeId) -> BTreeSet<NodeId> {
        reach(node, |node| self.forebears(node).iter().copied())
    }

    fn posterity(&self, node: NodeId) -> BTreeSet<NodeId> {
        reach(node, |node| self.fates[node.index()].iter().flat_map(|(_, fate)| fate.heirs.iter().copied()))
    }

    fn own_or_enclosing(&self, table: &[Option<usize>], node: NodeId) -> Option<usize> {
        let parent = |&node: &NodeId| self.model[self.model[node].graph()].parent();
        std::iter::successors(Some(node), parent).find_map(|node| table[node.index()])
    }
}

/// A node, and all that can be reached from it.
fn reach<I: Iterator<Item = NodeId>>(start: NodeId, next: impl Fn(NodeId) -> I) -> BTreeSet<NodeId> {
    let (mut found, mut pending) = (BTreeSet::from([start]), vec![start]);
    while let Some(node) = pending.pop() {
        pending.extend(next(node).filter(|&node| found.insert(node)));
    }
    found
}
