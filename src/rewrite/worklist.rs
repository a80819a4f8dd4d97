//! The places that the driver has yet to visit.

use std::collections::VecDeque;

use crate::ir::{Def, Model, NodeId, Use, ValueId};

/// What a rule is asked about.
#[derive(Clone, Copy, Debug)]
pub(super) enum Site {
    Node(NodeId),
    Constant(ValueId),
}

#[derive(Clone, Copy, Default)]
struct Marks {
    queued: bool,
    /// An input has changed since the node was last inferred.
    stale: bool,
}

/// A queue that holds each node at most once, in an order that depends only on the model.
#[derive(Default)]
pub(super) struct Worklist {
    queue: VecDeque<Site>,
    marks: Vec<Marks>,
}

impl Worklist {
    /// Queues every constant, then every node after the nodes that it reads.
    pub fn of(model: &Model) -> Worklist {
        let mut worklist = Worklist::default();
        let constants = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.initializers(graph));
        worklist.queue.extend(constants.map(Site::Constant));
        for node in model.nested_nodes(model.main()) {
            worklist.push(node);
        }
        worklist
    }

    fn marks(&mut self, node: NodeId) -> &mut Marks {
        if self.marks.len() <= node.index() {
            self.marks.resize(node.index() + 1, Marks::default());
        }
        &mut self.marks[node.index()]
    }

    pub fn push(&mut self, node: NodeId) {
        if !std::mem::replace(&mut self.marks(node).queued, true) {
            self.queue.push_back(Site::Node(node));
        }
    }

    /// Queues what a patch has just made ahead of the rest, which keeps the visit in graph order.
    pub fn push_new(&mut self, constants: &[ValueId], nodes: &[NodeId]) {
        for &node in nodes.iter().rev() {
            self.marks(node).queued = true;
            self.queue.push_front(Site::Node(node));
        }
        for &constant in constants.iter().rev() {
            self.queue.push_front(Site::Constant(constant));
        }
    }

    /// Queues the node behind a use whose value has changed, to be inferred again.
    pub fn push_stale(&mut self, model: &Model, reader: Use) {
        let node = match reader {
            Use::Node(node, _) => Some(node),
            Use::Output(graph, _) => model[graph].parent(),
        };
        if let Some(node) = node {
            self.marks(node).stale = true;
            self.push(node);
        }
    }

    /// The next site that is still in the model, and whether it must be inferred again.
    pub fn pop(&mut self, model: &Model) -> Option<(Site, bool)> {
        loop {
            match self.queue.pop_front()? {
                Site::Node(node) if !model[node].is_removed() => {
                    return Some((Site::Node(node), std::mem::take(self.marks(node)).stale));
                }
                Site::Constant(value) if model[value].def() == Def::Initializer => {
                    return Some((Site::Constant(value), false));
                }
                _ => {}
            }
        }
    }
}
