//! Drawing the border between float32 and float16 where it takes the fewest Casts.
//!
//! A value needs one Cast if its producer and its readers are not all on one side, however many readers there are.
//! That is a minimum cut of a hypergraph, which becomes an ordinary one when each value is given an edge of capacity 1
//! that all its ends lead into and out of.

use petgraph::Direction;
use petgraph::algo::dinics;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

/// An end of a value: a node that may go either way, or one of the two fixed sides.
pub(super) type End = NodeIndex;

const UNCUTTABLE: u32 = u32::MAX / 2;

pub(super) struct Border {
    network: DiGraph<(), u32>,
    pub single: End,
    pub half: End,
}

impl Border {
    pub fn new() -> Border {
        let mut network = DiGraph::new();
        Border { single: network.add_node(()), half: network.add_node(()), network }
    }

    pub fn add_free_end(&mut self) -> End {
        self.network.add_node(())
    }

    pub fn add_value(&mut self, mut ends: Vec<End>) {
        ends.sort_unstable();
        ends.dedup();
        // A value with an end on each fixed side is cast in any case.
        if ends.len() < 2 || ends.starts_with(&[self.single, self.half]) {
            return;
        }
        let (entry, exit) = (self.network.add_node(()), self.network.add_node(()));
        self.network.add_edge(entry, exit, 1);
        for end in ends {
            self.network.add_edge(end, entry, UNCUTTABLE);
            self.network.add_edge(exit, end, UNCUTTABLE);
        }
    }

    /// For each end's index, whether it is in float32. Of the cheapest borders, this one leaves the least there.
    pub fn solve(&self) -> Vec<bool> {
        let (_, flows) = dinics(&self.network, self.single, self.half);
        let mut is_single = vec![false; self.network.node_count()];
        let mut pending = vec![self.single];
        while let Some(end) = pending.pop() {
            if std::mem::replace(&mut is_single[end.index()], true) {
                continue;
            }
            let edges = |direction| self.network.edges_directed(end, direction);
            pending
                .extend(edges(Direction::Outgoing).filter(|e| flows[e.id().index()] < *e.weight()).map(|e| e.target()));
            pending.extend(edges(Direction::Incoming).filter(|e| flows[e.id().index()] > 0).map(|e| e.source()));
        }
        is_single
    }
}
