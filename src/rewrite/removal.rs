//! Working out, without editing, what a patch would leave unread.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::ir::{Def, Model, NodeId, Use, ValueId};

/// The nodes and constants that go with a patch.
#[derive(Debug, Default)]
pub(super) struct Removal {
    /// The matched nodes, then those that nothing reads any more.
    pub nodes: IndexSet<NodeId, FxBuildHasher>,
    pub constants: IndexSet<ValueId, FxBuildHasher>,
}

impl Removal {
    /// `replaced` values lose all their uses, and `kept` values gain one.
    pub fn of(model: &Model, matched: &[NodeId], replaced: &[ValueId], kept: &[ValueId]) -> Removal {
        let mut removal = Removal { nodes: matched.iter().copied().collect(), ..Removal::default() };
        let kept: FxHashSet<ValueId> = kept.iter().copied().collect();
        let mut lost: FxHashMap<ValueId, usize> = replaced.iter().map(|&v| (v, model[v].uses().len())).collect();
        let mut suspects = replaced.to_vec();
        let mut counted = 0;
        loop {
            while let Some(&node) = removal.nodes.get_index(counted) {
                counted += 1;
                for value in reads(model, node) {
                    *lost.entry(value).or_default() += 1;
                    suspects.push(value);
                }
            }
            let Some(suspect) = suspects.pop() else { return removal };
            let is_unread =
                |value| !kept.contains(&value) && lost.get(&value).copied().unwrap_or(0) >= model[value].uses().len();
            match model[suspect].def() {
                Def::Initializer if is_unread(suspect) => drop(removal.constants.insert(suspect)),
                Def::Node(node, _) if model[node].outputs().iter().flatten().all(|&output| is_unread(output)) => {
                    removal.nodes.insert(node);
                }
                _ => {}
            }
        }
    }

    /// Whether a use goes away with the removed nodes and their subgraphs.
    pub fn covers(&self, model: &Model, reader: Use) -> bool {
        let innermost = match reader {
            Use::Node(node, _) => Some(node),
            Use::Output(graph, _) => model[graph].parent(),
        };
        std::iter::successors(innermost, |&node| model[model[node].graph()].parent()).any(|n| self.nodes.contains(&n))
    }
}

/// One entry for each use that a node and its subgraphs make of values outside them.
pub(super) fn reads(model: &Model, node: NodeId) -> Vec<ValueId> {
    let mut found: Vec<ValueId> = model[node].inputs().iter().flatten().copied().collect();
    for graph in model[node].op().attributes.graphs() {
        let returned = model[graph].outputs().iter().map(|port| port.value());
        let read = model.nodes(graph).flat_map(|inner| reads(model, inner));
        found.extend(read.chain(returned).filter(|&value| model[value].graph() != graph));
    }
    found
}
