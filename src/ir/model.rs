//! The model, and the ways to read it.

use std::ops::{Index, IndexMut};
use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::{
    Function, Functions, Graph, GraphId, Indexed, Node, NodeId, Notes, Operator, Port, Value, ValueId, canonical_domain,
};
use crate::error::{Result, ensure};

/// The version imported for each domain, in file order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Opsets {
    /// Domain and version. An absent domain means the default one, as an empty one does.
    pub entries: Indexed<(Option<String>, i64), FxHashMap<String, i64>>,
}

impl Opsets {
    /// The version imported for a domain.
    pub fn version(&self, domain: &str) -> Option<i64> {
        let versions = self.entries.index_by(|_| self.iter().map(|(name, version)| (name.into(), version)).collect());
        versions.get(canonical_domain(domain)).copied()
    }

    /// Each import, with the default domain's name empty.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.entries.iter().map(|(name, version)| (canonical_domain(name.as_deref().unwrap_or("")), *version))
    }

    /// Imports a domain unless it is imported already.
    pub fn import(&mut self, domain: &str, version: i64) {
        if self.version(domain).is_none() {
            self.entries.push((Some(domain.to_owned()), version));
        }
    }
}

/// The model-level fields of a file.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// The version of the file format.
    pub ir_version: i64,
    /// The imported operator sets.
    pub opsets: Opsets,
    /// The tool that wrote the model.
    pub producer_name: Option<String>,
    /// That tool's version.
    pub producer_version: Option<String>,
    /// The model's namespace.
    pub domain: Option<String>,
    /// The model's own version.
    pub model_version: Option<i64>,
    /// Doc string and metadata.
    pub notes: Notes,
    /// Whether names have [stand-ins](crate::raw_names) that are to be written as the bytes they stand for.
    pub(crate) has_raw_names: bool,
}

impl Header {
    /// Refuses a header without operator sets, unless its IR version is older than they are.
    pub(crate) fn check_imports(&self) -> Result<()> {
        const OPSETS_SINCE: i64 = 3;
        ensure!(self.ir_version < OPSETS_SINCE || !self.opsets.entries.is_empty(), "the model imports no operator set");
        Ok(())
    }
}

/// The files that a model was loaded from, as canonical paths, so that saving does them no harm.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sources {
    pub model: Option<PathBuf>,
    pub data: Vec<PathBuf>,
}

/// An ONNX model. Index it with a [`GraphId`], [`NodeId`] or [`ValueId`]. Cloning shares the weights.
#[derive(Clone, Debug)]
pub struct Model {
    /// The model-level fields.
    pub header: Header,
    /// The local functions.
    pub functions: Functions,
    pub(crate) sources: Sources,
    pub(super) graphs: Vec<Graph>,
    pub(super) nodes: Vec<Node>,
    pub(super) values: Vec<Value>,
}

macro_rules! index_arena {
    ($($id:ty => $arena:ident: $record:ty),+) => {$(
        impl Index<$id> for Model {
            type Output = $record;

            fn index(&self, id: $id) -> &$record {
                &self.$arena[id.index()]
            }
        }

        impl IndexMut<$id> for Model {
            fn index_mut(&mut self, id: $id) -> &mut $record {
                &mut self.$arena[id.index()]
            }
        }
    )+};
}

index_arena!(GraphId => graphs: Graph, NodeId => nodes: Node, ValueId => values: Value);

impl Model {
    /// A model with an empty main graph.
    pub(crate) fn new(header: Header) -> Model {
        Model {
            header,
            functions: Functions::default(),
            sources: Sources::default(),
            graphs: vec![Graph::default()],
            nodes: Vec::new(),
            values: Vec::new(),
        }
    }

    /// The main graph.
    pub fn main(&self) -> GraphId {
        GraphId::new(0)
    }

    /// The version of the default domain, or 0 if the model does not import it.
    pub fn opset(&self) -> i64 {
        self.header.opsets.version("").unwrap_or(0)
    }

    /// One more than the greatest [`ValueId::index`], for sizing side tables.
    pub fn value_capacity(&self) -> usize {
        self.values.len()
    }

    /// One more than the greatest [`NodeId::index`], for sizing side tables.
    pub(crate) fn node_capacity(&self) -> usize {
        self.nodes.len()
    }

    /// The nodes of one graph, each after the nodes that it reads.
    pub fn nodes(&self, graph: GraphId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(self[graph].first, |&node| self[node].next)
    }

    /// The nodes of a graph and of all graphs nested in it; a node follows the nodes of its subgraphs.
    pub fn nested_nodes(&self, graph: GraphId) -> Vec<NodeId> {
        let mut found = Vec::new();
        for node in self.nodes(graph) {
            for subgraph in self[node].op.attributes.graphs() {
                found.extend(self.nested_nodes(subgraph));
            }
            found.push(node);
        }
        found
    }

    /// A graph and all graphs nested in it, outermost first.
    pub fn nested_graphs(&self, graph: GraphId) -> Vec<GraphId> {
        let mut found = vec![graph];
        let mut next = 0;
        while let Some(&graph) = found.get(next) {
            found.extend(self.nodes(graph).flat_map(|node| self[node].op.attributes.graphs()));
            next += 1;
        }
        found
    }

    /// The nodes of the main graph, the function bodies, and all their subgraphs.
    pub fn all_nodes(&self) -> Vec<NodeId> {
        self.roots().flat_map(|graph| self.nested_nodes(graph)).collect()
    }

    /// The graphs that no node holds: the main graph, then the function bodies.
    pub fn roots(&self) -> impl Iterator<Item = GraphId> {
        std::iter::once(self.main()).chain(self.functions.iter().map(|function| function.body))
    }

    /// The values that a graph stores, in file order, inputs with a default included.
    pub fn initializers(&self, graph: GraphId) -> impl Iterator<Item = ValueId> {
        let stored_here = move |&value: &ValueId| self[value].initializer.is_some() && self[value].graph == graph;
        self[graph].initializers.iter().copied().filter(stored_here)
    }

    /// Every value that a graph defines: inputs, constants, then node outputs.
    pub fn values(&self, graph: GraphId) -> impl Iterator<Item = ValueId> {
        let constants = self.initializers(graph).filter(|&value| self[value].def == super::Def::Initializer);
        let computed = self.nodes(graph).flat_map(|node| self[node].outputs.iter().flatten().copied());
        self[graph].inputs.iter().map(Port::value).chain(constants).chain(computed)
    }

    /// The main graph's inputs that have no default, so a caller must feed them.
    pub fn required_inputs(&self) -> impl Iterator<Item = &Port> {
        self[self.main()].inputs.iter().filter(|port| self[port.value].initializer.is_none())
    }

    /// The local function that an operator calls.
    pub fn function(&self, op: &Operator) -> Option<&Function> {
        self.functions.position(op).map(|position| &self.functions[position])
    }

    /// A graph, then each graph that encloses it.
    pub fn scopes(&self, graph: GraphId) -> impl Iterator<Item = GraphId> {
        std::iter::successors(Some(graph), |&graph| Some(self[self[graph].parent?].graph))
    }

    /// Whether a graph is in the main one or in a function that the model has. A dropped function keeps its body.
    pub(crate) fn has_graph(&self, graph: GraphId) -> bool {
        self.scopes(graph).last().is_some_and(|root| root == self.main() || self.functions.with_body(root).is_some())
    }

    /// The values from outside that a node's subgraphs read, each once.
    pub fn captures(&self, node: NodeId) -> Vec<ValueId> {
        let inner: indexmap::IndexSet<GraphId> =
            self[node].op.attributes.graphs().flat_map(|g| self.nested_graphs(g)).collect();
        let mut captured = indexmap::IndexSet::new();
        for &graph in &inner {
            let read = self.nodes(graph).flat_map(|node| self[node].inputs.iter().flatten().copied());
            let returned = self[graph].outputs.iter().map(Port::value);
            captured.extend(read.chain(returned).filter(|&value| !inner.contains(&self[value].graph)));
        }
        captured.into_iter().collect()
    }

    /// Everything that a node depends on: its inputs, then its captures.
    pub fn dependencies(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        self[node].inputs.iter().flatten().copied().chain(self.captures(node))
    }

    /// The node's name, or else the name of its first output.
    pub fn label(&self, node: NodeId) -> &str {
        match (self[node].name.as_str(), self[node].outputs.iter().flatten().next()) {
            ("", Some(&output)) => &self[output].name,
            (name, _) => name,
        }
    }

    /// Names a node for a message, as in ``MatMul `fc1` ``.
    pub fn describe(&self, node: NodeId) -> String {
        format!("{} `{}`", self[node].op.op_type, self.label(node))
    }
}
