//! Putting the new nodes of one level into the folds of the original, each beside the node that it came from.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::scopes::Folder;
use super::{Entry, Fold, Folds, MAX_BOXES, ROOT};
use crate::app::report::page::item::{Item, is_drawn};
use crate::app::report::page::lineage::Lineage;
use crate::ir::{Model, NodeId};

/// For each fold, its new nodes by the original node that they stand beside.
type Arrivals = IndexMap<usize, IndexMap<Option<NodeId>, Vec<NodeId>>>;

impl Folds {
    pub(in crate::app::report::page) fn with_result(
        &self,
        original: &Model,
        result: &Model,
        lineage: &Lineage,
    ) -> Folds {
        let mut folds = self.clone();
        for fold in &mut folds.folds {
            fold.holders[1] = fold.holders[0].filter(|&holder| Item::Node(holder).is_in(result));
        }
        for (fold, groups) in folds.find_places(original, result, lineage) {
            folds.receive(fold, groups, result);
        }
        folds
    }

    /// Goes from the main graph inward, since a node's place must be inside that of its graph.
    fn find_places(&mut self, original: &Model, result: &Model, lineage: &Lineage) -> Arrivals {
        let homes = self.homes(0);
        let home = |node: NodeId| homes.get(&Item::Node(lineage.anchor(node)?)).copied();
        let (mut arrivals, mut graphs) = (Arrivals::new(), vec![(result.main(), ROOT)]);
        while let Some((graph, base)) = graphs.pop() {
            let mut newcomers = Vec::new();
            for node in result.nodes(graph).filter(|&node| is_drawn(result, node)) {
                match home(node) {
                    Some((Entry::Fold(fold), outer))
                        if self.may_hold(fold, node, result) && self.admit(outer, base) == outer =>
                    {
                        self.folds[fold].holders[1] = Some(node);
                        for (graph, body) in result[node].op().attributes.graphs().zip(self.folds[fold].bodies.clone())
                        {
                            let inputs = result[graph].inputs().iter().map(|port| Item::Input(port.value()));
                            self.fill(body, inputs.filter(|input| !input.is_in(original)).map(Entry::Item));
                            graphs.push((graph, body));
                        }
                    }
                    _ if node.index() >= original.node_capacity() => newcomers.push(node),
                    _ => {}
                }
            }
            for node in newcomers {
                let fold = home(node).map_or(base, |(_, fold)| self.admit(fold, base));
                arrivals.entry(fold).or_default().entry(lineage.anchor(node)).or_default().push(node);
            }
        }
        arrivals
    }

    /// Whether a node is a fold's holder, or a copy that can take over from it.
    fn may_hold(&self, fold: usize, node: NodeId, result: &Model) -> bool {
        match self.folds[fold].holders {
            [_, Some(holder)] => holder == node,
            [old, None] => old.is_some_and(|old| result[old].op().op_type == result[node].op().op_type),
        }
    }

    /// The fold nearest to the wanted one that is in the graph at `base`, and not in a subgraph of it.
    fn admit(&self, wanted: usize, base: usize) -> usize {
        let mut admitted = wanted;
        for fold in self.outward(wanted) {
            if fold == base {
                return admitted;
            }
            if self.folds[fold].holders[1].is_some() {
                admitted = self.folds[fold].parent.unwrap_or(base);
            }
        }
        base
    }

    /// Adds new nodes to a fold. While it is crowded, those that stand for one old node share a box.
    fn receive(&mut self, fold: usize, mut groups: IndexMap<Option<NodeId>, Vec<NodeId>>, result: &Model) {
        let is_gone = |entry: &&Entry| matches!(entry, Entry::Item(item) if !item.is_in(result));
        let staying = self.folds[fold].entries.iter().filter(|entry| !is_gone(entry)).count();
        let mut boxes = staying + groups.values().map(Vec::len).sum::<usize>();
        groups.sort_by_cached_key(|_, nodes| Reverse(nodes.len()));
        for (anchor, nodes) in groups {
            let mut folder = Folder { folds: self, model: result, side: 1, calls: FxHashMap::default() };
            let mut pieces = folder.nodes(&nodes, MAX_BOXES);
            if boxes > MAX_BOXES + 2 && pieces.len() > 1 {
                boxes -= nodes.len() - 1;
                let name = anchor.map_or(String::new(), |anchor| format!("from {}", result[anchor].op().op_type));
                pieces = vec![self.wrap(Fold::named(name), &pieces)];
            }
            self.fill(fold, pieces.iter().map(|piece| piece.entry));
        }
    }
}
