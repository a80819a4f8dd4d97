//! Choosing a precision for every node.
//!
//! A value needs one Cast if its producer and its readers are not all in one precision, however many readers there
//! are. The nodes that may go either way are therefore placed by a minimum cut.

use indexmap::IndexMap;

use super::HalfOptions;
use super::needs::{Kept, Need, Survey, follows, reads_any_type};
use crate::error::Result;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::support::min_cut::{self, Network, Vertex};
use crate::tensor::DType;

/// The side that a tie avoids.
const SINGLE: Vertex = min_cut::INSIDE;
const HALF: Vertex = min_cut::OUTSIDE;

/// The precision of each producer and reader of a float32 value.
pub(super) struct Placement {
    /// The model's float32 values, in subgraphs too.
    pub floats: Vec<ValueId>,
    /// The vertex of each node that touches one, and the reason to give if it stays in float32.
    nodes: IndexMap<NodeId, (Vertex, Kept)>,
    /// The side of the model's own inputs and outputs. Those of subgraphs are float32.
    ports: Vertex,
    /// The cut, by vertex.
    is_single: Vec<bool>,
}

impl Placement {
    pub fn of(model: &Model, options: &HalfOptions) -> Result<Placement> {
        let (facts, nodes) = (Facts::of(model), model.nested_nodes(model.main()));
        let mut requested = Vec::new();
        for name in &options.keep {
            requested.extend(model.find_nodes(&nodes, name)?);
        }
        let is_float = |value: &ValueId| facts.get(*value).dtype == Some(DType::F32);
        let touches_floats = |&node: &NodeId| {
            let operands = if reads_any_type(model, node) { &[] } else { model[node].inputs() };
            operands.iter().chain(model[node].outputs()).flatten().any(is_float)
        };
        let values = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.values(graph));
        let mut placement = Placement {
            floats: values.filter(is_float).collect(),
            nodes: IndexMap::new(),
            ports: if options.interface { HALF } else { SINGLE },
            is_single: Vec::new(),
        };

        let (survey, mut network) = (Survey::of(model, &facts), Network::new());
        for node in nodes.into_iter().filter(touches_floats) {
            let place = match survey.need(node) {
                _ if requested.contains(&node) => (SINGLE, Kept::Requested),
                Need::Single(reason) => (SINGLE, reason),
                Need::Half => (HALF, Kept::FewerCasts),
                Need::Either => (network.item(), Kept::FewerCasts),
            };
            placement.nodes.insert(node, place);
        }
        // A constant is converted once and for all, so it costs no Cast.
        for &value in placement.floats.iter().filter(|&&value| model[value].constant().is_none()) {
            let readers = model[value].uses().iter().filter_map(|&reader| placement.reader(model, reader));
            let touching: Vec<Vertex> = readers.chain([placement.source(model, value)]).collect();
            network.charge(&touching, &touching, 1);
        }
        placement.is_single = network.solve();
        Ok(placement)
    }

    /// The nodes that touch float32 values, each with the reason why it stays in float32, if it does.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, Option<Kept>)> {
        self.nodes.iter().map(|(&node, &(vertex, reason))| (node, self.is_single[vertex].then_some(reason)))
    }

    /// Whether a float32 value is to be computed, or fed, in float16.
    pub fn is_made_in_half(&self, model: &Model, value: ValueId) -> bool {
        !self.is_single[self.source(model, value)]
    }

    /// The readers that want a value in float16, or else those that want it in float32.
    pub fn readers_in(&self, model: &Model, value: ValueId, half: bool) -> Vec<Use> {
        let wants = |reader: &Use| self.reader(model, *reader).is_some_and(|vertex| self.is_single[vertex] != half);
        model[value].uses().iter().copied().filter(wants).collect()
    }

    fn source(&self, model: &Model, value: ValueId) -> Vertex {
        match model[value].producer() {
            Some(node) => self.nodes[&node].0,
            None if model[value].graph() == model.main() && model[value].initializer().is_none() => self.ports,
            None => SINGLE,
        }
    }

    /// `None` for a reader that takes either precision.
    fn reader(&self, model: &Model, reader: Use) -> Option<Vertex> {
        match reader {
            Use::Node(node, _) if reads_any_type(model, node) => None,
            Use::Node(node, slot) if follows(model, node, slot as usize) => Some(self.nodes.get(&node)?.0),
            Use::Output(graph, _) if graph == model.main() => Some(self.ports),
            _ => Some(SINGLE),
        }
    }
}
