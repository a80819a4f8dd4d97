//! Each graph's list of nodes: linking, sorting, and telling in constant time which node comes first.

use rustc_hash::FxHashMap;

use super::{Def, GraphId, Model, NodeId, ValueId};
use crate::error::{Result, invalid};

/// The distance between the order labels of appended nodes, which leaves room for insertions.
const SPACING: u64 = 1 << 30;

impl Model {
    /// The node itself if `graph` lists it, else the node of `graph` whose subgraphs hold it.
    pub(crate) fn enclosing_node(&self, node: NodeId, graph: GraphId) -> Option<NodeId> {
        std::iter::successors(Some(node), |&node| self[self[node].graph].parent).find(|&n| self[n].graph == graph)
    }

    /// Whether `first` comes before `second`. Both must be in one graph.
    pub fn precedes(&self, first: NodeId, second: NodeId) -> bool {
        debug_assert_eq!(self[first].graph, self[second].graph);
        self[first].order < self[second].order
    }

    /// Orders nodes by graph, and within a graph as it lists them.
    pub(crate) fn compare_places(&self, a: NodeId, b: NodeId) -> std::cmp::Ordering {
        (self[a].graph, self[a].order).cmp(&(self[b].graph, self[b].order))
    }

    /// Whether a node may read a value: it is in scope there, and computed earlier.
    pub fn is_available(&self, value: ValueId, at: NodeId) -> bool {
        let Some(reader) = self.enclosing_node(at, self[value].graph) else { return false };
        match self[value].def {
            Def::None => false,
            Def::Input | Def::Initializer => true,
            Def::Node(producer, _) => self.precedes(producer, reader),
        }
    }

    /// The node after this one in its graph.
    pub fn next_node(&self, node: NodeId) -> Option<NodeId> {
        self[node].next
    }

    /// Puts an unlinked node into its graph's list, before `next` or at the end.
    pub(super) fn link(&mut self, node: NodeId, next: Option<NodeId>) {
        let graph = self[node].graph;
        let previous = next.map_or(self[graph].last, |next| self[next].previous);
        (self[node].previous, self[node].next) = (previous, next);
        match previous {
            Some(previous) => self[previous].next = Some(node),
            None => self[graph].first = Some(node),
        }
        match next {
            Some(next) => self[next].previous = Some(node),
            None => self[graph].last = Some(node),
        }
        self.assign_order(node, previous.map_or(0, |previous| self[previous].order));
    }

    /// Labels `node`. Where the gap is used up, it spreads out the shortest run of followers that is
    /// sparse enough (Dietz and Sleator's scheme), which takes amortized logarithmic time.
    fn assign_order(&mut self, node: NodeId, floor: u64) {
        let (mut count, mut end) = (1u64, self[node].next);
        while let Some(follower) = end.filter(|&follower| self[follower].order - floor <= count * count) {
            (count, end) = (count + 1, self[follower].next);
        }
        let step = end.map_or(SPACING, |end| (self[end].order - floor) / (count + 1));
        let mut current = Some(node);
        for position in 1..=count {
            let Some(relabelled) = current else { break };
            self[relabelled].order = floor + step * position;
            current = self[relabelled].next;
        }
    }

    pub(super) fn unlink(&mut self, node: NodeId) {
        let (graph, previous, next) = (self[node].graph, self[node].previous, self[node].next);
        match previous {
            Some(previous) => self[previous].next = next,
            None => self[graph].first = next,
        }
        match next {
            Some(next) => self[next].previous = previous,
            None => self[graph].last = previous,
        }
    }

    /// Reorders one graph so that each node follows what it reads. A sorted graph keeps its order.
    ///
    /// # Errors
    /// Names a node on a cycle, if there is one.
    pub(crate) fn sort(&mut self, graph: GraphId) -> Result<()> {
        let producers = |node| {
            let local = self.dependencies(node).filter(|&value| self[value].graph == graph);
            local.filter_map(|value| self[value].producer())
        };
        if self.nodes(graph).all(|node| producers(node).all(|producer| self.precedes(producer, node))) {
            return Ok(());
        }
        let mut sorted = Vec::new();
        let mut finished = FxHashMap::default();
        for start in self.nodes(graph) {
            if finished.contains_key(&start) {
                continue;
            }
            finished.insert(start, false);
            let mut path = vec![(start, producers(start))];
            while let Some((node, waiting_for)) = path.last_mut() {
                match waiting_for.next().map(|producer| (producer, finished.get(&producer))) {
                    Some((_, Some(true))) => {}
                    Some((producer, Some(false))) => {
                        return Err(invalid!("the graph has a cycle through {}", self.describe(producer)));
                    }
                    Some((producer, None)) => {
                        finished.insert(producer, false);
                        path.push((producer, producers(producer)));
                    }
                    None => {
                        finished.insert(*node, true);
                        sorted.push(*node);
                        path.pop();
                    }
                }
            }
        }
        (self[graph].first, self[graph].last) = (None, None);
        for node in sorted {
            self.link(node, None);
        }
        Ok(())
    }
}
