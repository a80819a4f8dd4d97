//! Choosing a region of nodes to run in another layout.
//!
//! A region starts at one node and grows upward, latest node first, toward the Transposes that feed it.
//! After each step its borders are priced, and the size that saves the most Transposes wins. Every rewrite
//! lowers their number, so pushing always comes to rest.

mod adapt;
mod region;

use rustc_hash::FxHashMap;

use super::{Permutation, transposed};
use crate::ir::NodeId;
use crate::rewrite::{Answer, Miss, Node, OrMiss, decline, matching};
use adapt::Adapted;
use region::Region;

/// One search looks at no more nodes than this, which keeps the pass linear in the size of the graph.
const MAX_VISITS: usize = 48;

/// Which operators a region holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Only those whose results keep every bit in another layout.
    Exact,
    /// At least one that sums along an axis.
    WithReductions,
}

/// Tries the layout that makes this Transpose needless on the nodes before it.
pub fn lift(transpose: Node, scope: Scope) -> Answer {
    let (x, perm) = transposed(transpose.output()?)?;
    let seed = x.producer().filter(|seed| seed.shares_graph(transpose)).or_miss()?;
    push(transpose, seed, &perm, scope)
}

/// Tries the layout that a transposed operand of this node came from.
pub fn sink(node: Node, scope: Scope) -> Answer {
    let (_, perm) = node.inputs().find_map(|input| transposed(input).ok()).or_miss()?;
    // Most Transposes are needed; that is no news at each node that reads one.
    push(node, node, &perm.inverse(), scope).map_err(|_| Miss::NoMatch)
}

fn push<'a>(root: Node<'a>, seed: Node<'a>, perm: &Permutation, scope: Scope) -> Answer {
    let mut search = Search { perm, scope, seen: FxHashMap::default(), members: Vec::new() };
    matching!(!perm.is_identity() && search.visit(seed));
    let members = search.members;
    let regions = (0..members.len()).rev().map(|first| Region::new(&members[first..], perm));
    let regions: Vec<Region> = regions.filter(|region| scope == Scope::Exact || region.reduces()).collect();
    matching!(!regions.is_empty());
    let priced = regions.iter().rev().filter_map(|region| Some((region.saving()?, region)));
    let (_, best) = priced
        .max_by_key(|&(saving, _)| saving)
        .ok_or_else(|| decline!("moving it would not leave fewer Transposes and less to copy"))?;
    let mut patch = root.patch();
    best.write(&mut patch)?;
    Ok(patch)
}

/// Collects the nodes that can change layout and have a Transpose behind them.
struct Search<'a, 'p> {
    perm: &'p Permutation,
    scope: Scope,
    seen: FxHashMap<NodeId, bool>,
    /// In graph order.
    members: Vec<Adapted<'a>>,
}

impl<'a> Search<'a, '_> {
    fn visit(&mut self, node: Node<'a>) -> bool {
        if let Some(&joins) = self.seen.get(&node.id) {
            return joins;
        }
        if self.seen.len() >= MAX_VISITS {
            return false;
        }
        self.seen.insert(node.id, false);
        let adapted = Adapted::of(node, self.perm).ok();
        let Some(adapted) = adapted.filter(|adapted| self.scope != Scope::Exact || !adapted.call.reduces) else {
            return false;
        };
        let mut joins = false;
        for input in adapted.data().filter(|input| input.fact().rank() == Some(self.perm.len())) {
            let producer = input.producer().filter(|producer| producer.shares_graph(node));
            joins |= producer.is_some_and(|producer| producer.is("Transpose") || self.visit(producer));
        }
        if joins {
            let position = self.members.partition_point(|member| node.model().precedes(member.node.id, node.id));
            self.members.insert(position, adapted);
            self.seen.insert(node.id, true);
        }
        joins
    }
}
