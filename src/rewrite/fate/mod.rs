//! What one rewrite did to each node.
//!
//! It is read off the patch while the old and the new nodes are both in the graph, so a rule need not say anything.
//! Where the patch does not show which new node does an old one's work, all that could are named, and none is picked.

mod flow;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;
use serde::Serialize;

use self::flow::Flow;
use super::removal::Removal;
use crate::ir::{Model, NodeId, Spliced, ValueId};

/// What became of one node in one rewrite.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fate {
    /// The node. The rewrite removed it, unless it is in the body of a function.
    pub node: NodeId,
    /// What happened to it.
    pub kind: FateKind,
    /// The nodes that did its work just after the rewrite. Later rewrites may have removed them in turn.
    pub heirs: Vec<NodeId>,
}

/// The ways in which a node can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FateKind {
    /// New nodes do its work, together with that of others.
    Fused,
    /// New nodes do its work in another form, or on other operands.
    Rewritten,
    /// Another node already gave the same value, and is its heir.
    Merged,
    /// It was a call, an If or a Loop, and a copy of its body stands in its place.
    Inlined,
    /// It was in such a body, and its heir is its copy.
    Copied,
    /// Its result is now stored as a constant.
    Folded,
    /// It undid another node, or another undid it.
    Cancelled,
    /// It made no difference to its readers, which now read its operand.
    Bypassed,
    /// Nothing read its result, or nothing does any more.
    Dead,
    /// It was in a branch that is never taken, or in a loop that never runs.
    NotTaken,
}

impl FateKind {
    /// What to say of a node that has no heir.
    pub(crate) fn explanation(self) -> Option<&'static str> {
        Some(match self {
            FateKind::Folded => "its result is stored as a constant",
            FateKind::Cancelled => "it cancels against another node",
            FateKind::Bypassed => "it makes no difference to its readers",
            FateKind::Dead => "nothing needs its result",
            FateKind::NotTaken => "its branch is never taken",
            _ => return None,
        })
    }
}

/// A patch whose new nodes are in the model, and whose old ones are about to go.
pub(super) struct Edit<'a> {
    pub model: &'a Model,
    pub removal: &'a Removal,
    /// The root and the absorbed nodes.
    pub matched: &'a [NodeId],
    pub spliced: &'a Spliced,
    pub replaced: &'a [(ValueId, ValueId)],
    /// As in the patch.
    pub told: &'a [(NodeId, Option<ValueId>)],
}

impl Edit<'_> {
    pub fn fates(&self) -> Vec<Fate> {
        let flow = Flow::of(self);
        let counterparts = self.counterparts(&flow);
        let sharers = flow.working.iter().filter(|node| !counterparts.contains_key(node)).count();
        let takers = self.takers(&counterparts);

        let mut fates = Vec::new();
        for &node in &self.removal.nodes {
            let (kind, heirs) = match counterparts.get(&node) {
                Some(heirs) if heirs.is_empty() => (FateKind::Cancelled, Vec::new()),
                Some(heirs) => (FateKind::Rewritten, heirs.clone()),
                None if !flow.is_working(node) => (FateKind::Dead, Vec::new()),
                None if !self.spliced.copies.is_empty() => (FateKind::Inlined, self.spliced.nodes.clone()),
                None if takers.is_empty() => self.without_new_nodes(node, &flow, sharers),
                None if flow.working.len() == 1 => (FateKind::Rewritten, flow.able_to_do(node, &takers)),
                None => (FateKind::Fused, flow.able_to_do(node, &takers)),
            };
            fates.push(Fate { node, kind, heirs });
        }
        self.add_bodies(&mut fates);
        fates
    }

    /// The removed nodes that live on in new nodes of their own, or in none if the rule says that they cancel.
    fn counterparts(&self, flow: &Flow) -> FxHashMap<NodeId, Vec<NodeId>> {
        let producer = |value| self.model[self.spliced.resolve(value)?].producer();
        let mut found = FxHashMap::<NodeId, Vec<NodeId>>::default();
        for &(node, new) in self.told.iter().filter(|(node, _)| self.removal.nodes.contains(node)) {
            let heirs = found.entry(node).or_default();
            heirs.extend(new.and_then(producer).filter(|heir| heirs.last() != Some(heir)));
        }
        // A lone node's work is in all that replaces it, and not only in a node of its own kind.
        if self.spliced.copies.is_empty() && flow.working.len() > 1 {
            for (old, new) in flow.only_of_their_kind() {
                found.entry(old).or_insert_with(|| vec![new]);
            }
        }
        found
    }

    /// The new nodes that may have taken on work: all but those that merely repeat an old node.
    fn takers(&self, counterparts: &FxHashMap<NodeId, Vec<NodeId>>) -> Vec<NodeId> {
        let model = self.model;
        let pairs = counterparts.iter().flat_map(|(&old, heirs)| heirs.iter().map(move |&new| (new, old)));
        let origins: FxHashMap<NodeId, NodeId> = pairs.collect();
        let repeats = |new: NodeId, old: NodeId| {
            let is_same_or_computed = |(&is, &was): (&Option<ValueId>, &Option<ValueId>)| {
                is == was || is.zip(was).is_some_and(|(is, _)| model[is].constant().is_none())
            };
            let (is, was) = (model[new].inputs(), model[old].inputs());
            model[new].op() == model[old].op() && is.len() == was.len() && is.iter().zip(was).all(is_same_or_computed)
        };
        let added = self.spliced.nodes.iter().copied();
        added.filter(|new| origins.get(new).is_none_or(|&old| !repeats(*new, old))).collect()
    }

    /// The fate of a node whose work no new node does. `count` is the number of such nodes.
    fn without_new_nodes(&self, node: NodeId, flow: &Flow, count: usize) -> (FateKind, Vec<NodeId>) {
        let model = self.model;
        let outputs = model[node].outputs();
        let replacement = self.replaced.iter().find(|&&(old, _)| outputs.contains(&Some(old))).map(|&(_, new)| new);
        let skipped = if count > 1 { FateKind::Cancelled } else { FateKind::Bypassed };
        let kind = match replacement {
            _ if self.replaced.is_empty() => FateKind::Dead,
            None => skipped,
            Some(new) if model[node].inputs().contains(&Some(new)) => skipped,
            Some(new) if model[new].constant().is_some() => FateKind::Folded,
            Some(new) => match model[new].producer() {
                Some(twin) if !self.spliced.nodes.contains(&twin) && !flow.passes_on(new, node) => {
                    return (FateKind::Merged, vec![twin]);
                }
                Some(twin) if self.spliced.nodes.contains(&twin) => skipped,
                _ => FateKind::Cancelled,
            },
        };
        (kind, Vec::new())
    }

    /// Adds the nodes of subgraphs and functions. Those that were not copied go the way of the node that held them.
    fn add_bodies(&self, fates: &mut Vec<Fate>) {
        let copies: FxHashMap<NodeId, NodeId> = self.spliced.copies.iter().copied().collect();
        for position in 0..fates.len() {
            let kind = match fates[position].kind {
                kind @ (FateKind::Folded | FateKind::Dead) => kind,
                FateKind::Inlined | FateKind::Bypassed | FateKind::Cancelled => FateKind::NotTaken,
                _ => FateKind::Fused,
            };
            let heirs = if kind == FateKind::Fused { fates[position].heirs.clone() } else { Vec::new() };
            let graphs = self.model[fates[position].node].op().attributes.graphs();
            let left =
                graphs.flat_map(|graph| self.model.nested_nodes(graph)).filter(|node| !copies.contains_key(node));
            fates.extend(left.map(|node| Fate { node, kind, heirs: heirs.clone() }));
        }
        let copied = |&(node, copy): &(NodeId, NodeId)| Fate { node, kind: FateKind::Copied, heirs: vec![copy] };
        fates.extend(self.spliced.copies.iter().map(copied));
    }
}
