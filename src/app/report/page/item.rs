//! What gets a box in a drawing, and what it is wired to.
//!
//! Weights get none, and neither do Constant nodes: they would double the size of every picture.

use indexmap::IndexSet;

use crate::ir::{Def, GraphId, Model, NodeId, Use, ValueId};

/// A value with hundreds of readers is shown with this many.
const READERS_SHOWN: usize = 3;
/// The results of one node whose readers are looked for.
const MAX_RESULTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Item {
    Node(NodeId),
    Input(ValueId),
    /// An output slot of the main graph or of a function. A subgraph's outputs lead to the node that holds it.
    Output(GraphId, usize),
}

impl Item {
    /// Everything in a model, each item after those that it reads.
    pub(super) fn all(model: &Model) -> impl Iterator<Item = Item> {
        let graphs = model.roots().flat_map(|root| model.nested_graphs(root));
        let inputs =
            graphs.flat_map(|graph| model[graph].inputs()).filter_map(|port| Item::giving(model, port.value()));
        let outputs =
            model.roots().flat_map(|root| (0..model[root].outputs().len()).map(move |slot| Item::Output(root, slot)));
        inputs.chain(drawn_nodes(model).into_iter().map(Item::Node)).chain(outputs)
    }

    /// The item that a value comes from, unless it is a weight.
    pub(super) fn giving(model: &Model, value: ValueId) -> Option<Item> {
        match model[value].def() {
            Def::Node(node, _) if is_drawn(model, node) => Some(Item::Node(node)),
            Def::Input if model[value].initializer().is_none() => Some(Item::Input(value)),
            _ => None,
        }
    }

    fn reading(model: &Model, reader: Use) -> Item {
        match reader {
            Use::Node(node, _) => Item::Node(node),
            Use::Output(graph, slot) => model[graph].parent().map_or(Item::Output(graph, slot as usize), Item::Node),
        }
    }

    /// The items whose results this one reads.
    pub(super) fn feeders(self, model: &Model) -> IndexSet<Item> {
        self.first_feeders(model, usize::MAX)
    }

    /// As [`Item::feeders`], for no more than a number of operands.
    pub(super) fn first_feeders(self, model: &Model, most: usize) -> IndexSet<Item> {
        let values: Vec<ValueId> = match self {
            Item::Node(node) => {
                let returned = model[node].op().attributes.graphs().flat_map(|graph| model[graph].outputs());
                let operands = model[node].inputs().iter().flatten().copied();
                operands.chain(returned.map(|port| port.value())).take(most).collect()
            }
            Item::Input(_) => Vec::new(),
            Item::Output(graph, slot) => vec![model[graph].outputs()[slot].value()],
        };
        values.into_iter().filter_map(|value| Item::giving(model, value)).collect()
    }

    /// The items that read this one's results, for no more than a number of uses of each.
    pub(super) fn first_readers(self, model: &Model, most: usize) -> Vec<Item> {
        let results: Vec<ValueId> = match self {
            Item::Node(node) => model[node].outputs().iter().flatten().take(MAX_RESULTS).copied().collect(),
            Item::Input(value) => vec![value],
            Item::Output(..) => Vec::new(),
        };
        let uses = results.into_iter().flat_map(|value| model[value].uses().iter().take(most));
        uses.map(|&reader| Item::reading(model, reader)).collect()
    }

    pub(super) fn node(self) -> Option<NodeId> {
        match self {
            Item::Node(node) => Some(node),
            _ => None,
        }
    }

    pub(super) fn graph(self, model: &Model) -> GraphId {
        match self {
            Item::Node(node) => model[node].graph(),
            Item::Input(value) => model[value].graph(),
            Item::Output(graph, _) => graph,
        }
    }

    /// Whether the model still has the item.
    pub(super) fn is_in(self, model: &Model) -> bool {
        let is_listed = match self {
            Item::Node(node) if node.index() >= model.node_capacity() => return false,
            Item::Input(value) if value.index() >= model.value_capacity() => return false,
            Item::Node(node) => !model[node].is_removed(),
            Item::Input(value) => model[value].def() == Def::Input,
            Item::Output(graph, slot) => slot < model[graph].outputs().len(),
        };
        is_listed && model.has_graph(self.graph(model))
    }
}

pub(super) fn is_drawn(model: &Model, node: NodeId) -> bool {
    !model[node].op().is("Constant")
}

pub(super) fn drawn_nodes(model: &Model) -> Vec<NodeId> {
    model.all_nodes().into_iter().filter(|&node| is_drawn(model, node)).collect()
}

/// The nodes, each after the nodes inside its subgraphs, without those that are not drawn.
pub(super) fn with_inner_nodes(model: &Model, nodes: &[NodeId]) -> Vec<NodeId> {
    let inner = |node: NodeId| model[node].op().attributes.graphs().flat_map(|graph| model.nested_nodes(graph));
    let found: IndexSet<NodeId> = nodes.iter().flat_map(|&node| inner(node).chain([node])).collect();
    found.into_iter().filter(|&node| is_drawn(model, node)).collect()
}

/// What the nodes read, and a few readers of each of their results.
pub(super) fn neighbours(model: &Model, nodes: &[NodeId]) -> IndexSet<Item> {
    let feeders = nodes.iter().flat_map(|&node| Item::Node(node).feeders(model));
    feeders.chain(nodes.iter().flat_map(|&node| Item::Node(node).first_readers(model, READERS_SHOWN))).collect()
}
