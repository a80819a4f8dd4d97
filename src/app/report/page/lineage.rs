//! Which node does the work of which: the dashed lines of a drawing.
//!
//! [`Provenance`](crate::rewrite::Provenance) relates all that a rewrite removed to all that it added. Where one
//! rewrite hands a Transpose or a change of layout to the next, that relates every layer to all later ones. Here each
//! removed node has a single successor, so the lines stay few and short.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Model, NodeId};

/// A node, and a later one that does its work or helps to.
pub(super) type Link = (NodeId, NodeId);

/// A successor for each removed node of one rewrite: its namesake, else a node of its operator, else the main one.
pub(super) fn successors(model: &Model, removed: &[NodeId], added: &[NodeId]) -> Vec<Link> {
    let operator = |node: NodeId| model[node].op().op_type.as_str();
    let by_name: FxHashMap<_, _> = added.iter().map(|&node| ((operator(node), model.label(node)), node)).collect();
    let namesake = |node: NodeId| by_name.get(&(operator(node), model.label(node))).copied();
    let taken: FxHashSet<NodeId> = removed.iter().filter_map(|&node| namesake(node)).collect();
    let mut free = FxHashMap::<&str, VecDeque<NodeId>>::default();
    for &node in added.iter().filter(|node| !taken.contains(node)) {
        free.entry(operator(node)).or_default().push_back(node);
    }
    // What is put around a fused node, such as a Cast or a Reshape, has fewer inputs than it.
    let main = added.iter().copied().max_by_key(|&node| model[node].inputs().iter().flatten().count());
    let mut successor = |node: NodeId| namesake(node).or_else(|| free.get_mut(operator(node))?.pop_front()).or(main);
    removed.iter().filter_map(|&node| Some((node, successor(node)?))).collect()
}

/// Follows the nodes of the original through a run of rewrites.
#[derive(Default)]
pub(super) struct Lineage {
    /// For each new node that is still there, the original nodes whose work it does.
    sources: FxHashMap<NodeId, Vec<NodeId>>,
    /// For each new node, the original node on whose account it was made.
    occasions: FxHashMap<NodeId, NodeId>,
    /// Original nodes whose work went through one rewrite.
    pub ties: Vec<(NodeId, NodeId)>,
}

impl Lineage {
    pub(super) fn follow(&mut self, root: NodeId, removed: &[NodeId], added: &[NodeId], successors: &[Link]) {
        let mut first = None;
        for &(old, new) in successors {
            let mut handed = self.sources.remove(&old).unwrap_or_else(|| vec![old]);
            if let Some(&source) = handed.first() {
                self.ties.push((*first.get_or_insert(source), source));
            }
            let held = self.sources.entry(new).or_default();
            // Moving the shorter list keeps a long chain of merges from taking quadratic time.
            if held.len() < handed.len() {
                std::mem::swap(held, &mut handed);
            }
            held.append(&mut handed);
        }
        removed.iter().for_each(|node| _ = self.sources.remove(node));
        let occasion = self.occasions.get(&root).copied().unwrap_or(root);
        for &node in added {
            self.sources.entry(node).or_default();
            self.occasions.insert(node, occasion);
        }
    }

    /// From the original to the result, in order. A node that took over no work is linked to its occasion.
    pub(super) fn links(&self) -> Vec<Link> {
        let mut links = Vec::new();
        for (&heir, sources) in &self.sources {
            let occasion = self.occasions.get(&heir).filter(|_| sources.is_empty());
            links.extend(sources.iter().chain(occasion).map(|&source| (source, heir)));
        }
        links.sort_unstable();
        links
    }
}

/// The heirs of one node among sorted links.
pub(super) fn heirs(links: &[Link], node: NodeId) -> impl Iterator<Item = NodeId> {
    let from_here = &links[links.partition_point(|&(source, _)| source < node)..];
    from_here.iter().take_while(move |&&(source, _)| source == node).map(|&(_, heir)| heir)
}
