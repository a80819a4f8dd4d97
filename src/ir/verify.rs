//! The structural verifier.

use super::{Def, GraphId, Model, NodeId, Use, ValueId};
use crate::error::{Context, Result, ensure};

impl Model {
    /// Checks that every value is defined, in scope and computed before it is read, and that producers
    /// and uses agree. It does not look at what operators mean.
    pub fn verify(&self) -> Result<()> {
        let graphs = self.roots().flat_map(|root| self.nested_graphs(root));
        graphs.into_iter().try_for_each(|graph| self.verify_graph(graph))
    }

    fn verify_graph(&self, graph: GraphId) -> Result<()> {
        for node in self.nodes(graph) {
            self.verify_node(node, graph).context(|| self.describe(node))?;
        }
        for (slot, port) in (0..).zip(&self[graph].outputs) {
            let (value, name) = (&self[port.value], &self[port.value].name);
            let from_outside = || self[graph].parent.is_some_and(|parent| self.is_available(port.value, parent));
            ensure!(value.def != Def::None, "graph output `{name}` is not defined");
            ensure!(value.graph == graph || from_outside(), "graph output `{name}` is out of scope");
            ensure!(value.uses.contains(&Use::Output(graph, slot)), "graph output `{name}` is not listed as a use");
        }
        self.values(graph).try_for_each(|value| self.verify_uses(value))
    }

    fn verify_node(&self, id: NodeId, graph: GraphId) -> Result<()> {
        let node = &self[id];
        ensure!(!node.removed && node.graph == graph, "it is listed in a graph that it has left");
        ensure!(node.next.is_none_or(|next| self.precedes(id, next)), "its order label is not below the next");
        for (slot, input) in (0..).zip(&node.inputs) {
            let Some(input) = *input else { continue };
            let name = &self[input].name;
            ensure!(self[input].def != Def::None, "input `{name}` is not defined");
            ensure!(self.is_available(input, id), "input `{name}` is out of scope, or computed later");
            let listed = self[input].uses.get(node.use_positions[slot as usize] as usize);
            ensure!(listed == Some(&Use::Node(id, slot)), "input `{name}` does not list it as a use");
        }
        for (slot, output) in (0..).zip(&node.outputs) {
            let Some(output) = output.map(|output| &self[output]) else { continue };
            let own = output.def == Def::Node(id, slot) && output.graph == graph;
            ensure!(own, "output `{}` has another producer", output.name);
        }
        let adopted = node.op.attributes.graphs().all(|subgraph| self[subgraph].parent == Some(id));
        ensure!(adopted, "a subgraph belongs to another node");
        Ok(())
    }

    fn verify_uses(&self, value: ValueId) -> Result<()> {
        for &reader in &self[value].uses {
            let read = match reader {
                Use::Node(node, slot) => self[node].input(slot as usize).filter(|_| !self[node].removed),
                Use::Output(graph, slot) => self[graph].outputs.get(slot as usize).map(|port| port.value),
            };
            ensure!(read == Some(value), "`{}` lists a use that is gone", self[value].name);
        }
        Ok(())
    }
}
