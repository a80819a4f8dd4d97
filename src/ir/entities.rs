//! The records in a model's arenas. Their edges are private, so only [`Model`](super::Model)'s edits change them.

use std::fmt;

use smallvec::SmallVec;

use super::{AttrValue, Attributes, GraphId, Initializer, NodeId, Notes, Opsets, ValueId, ValueInfo, canonical_domain};
use crate::tensor::Tensor;

/// A node's inputs or outputs; `None` is an omitted optional slot.
pub type ValueList = SmallVec<[Option<ValueId>; 4]>;

/// What a node computes, apart from its operands.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Operator {
    /// The domain as the file spells it; see [`Operator::domain`].
    pub domain: String,
    /// The operator's name within its domain.
    pub op_type: String,
    /// Chooses among local functions of one name; usually empty.
    pub overload: String,
    /// The attributes.
    pub attributes: Attributes,
}

impl Operator {
    /// An operator without attributes. A dotted name, such as `com.microsoft.FusedGemm`, includes its domain.
    pub fn new(name: &str) -> Operator {
        let (domain, op_type) = name.rsplit_once('.').unwrap_or(("", name));
        Operator { domain: domain.into(), op_type: op_type.into(), ..Operator::default() }
    }

    /// Sets an attribute.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<AttrValue>) -> Operator {
        self.attributes.set(name, value);
        self
    }

    /// The domain; empty for ONNX's default one under either spelling.
    pub fn domain(&self) -> &str {
        canonical_domain(&self.domain)
    }

    /// Whether this is the named operator, with the name written as for [`Operator::new`].
    pub fn is(&self, name: &str) -> bool {
        let Some(prefix) = name.strip_suffix(self.op_type.as_str()) else { return false };
        match self.domain() {
            "" => prefix.is_empty(),
            domain => prefix.strip_suffix('.') == Some(domain),
        }
    }
}

impl From<&str> for Operator {
    fn from(name: &str) -> Operator {
        Operator::new(name)
    }
}

/// Writes the name as [`Operator::new`] reads it.
impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.domain() {
            "" => write!(f, "{}", self.op_type),
            domain => write!(f, "{domain}.{}", self.op_type),
        }
    }
}

/// One application of an operator.
#[derive(Clone, Debug)]
pub struct Node {
    /// A label, often empty.
    pub name: String,
    /// Doc string and metadata.
    pub notes: Notes,
    pub(super) op: Operator,
    pub(super) inputs: ValueList,
    /// For each input, its position in that value's list of uses, so that it unlinks without a search.
    pub(super) use_positions: SmallVec<[u32; 4]>,
    pub(super) outputs: ValueList,
    pub(super) graph: GraphId,
    pub(super) previous: Option<NodeId>,
    pub(super) next: Option<NodeId>,
    /// Increases along the graph's list of nodes.
    pub(super) order: u64,
    pub(super) removed: bool,
}

impl Node {
    /// What the node computes.
    pub fn op(&self) -> &Operator {
        &self.op
    }

    /// The input slots.
    pub fn inputs(&self) -> &[Option<ValueId>] {
        &self.inputs
    }

    /// The output slots.
    pub fn outputs(&self) -> &[Option<ValueId>] {
        &self.outputs
    }

    /// The value in an input slot, unless it is omitted.
    pub fn input(&self, slot: usize) -> Option<ValueId> {
        self.inputs.get(slot).copied().flatten()
    }

    /// The value in an output slot, unless it is omitted.
    pub fn output(&self, slot: usize) -> Option<ValueId> {
        self.outputs.get(slot).copied().flatten()
    }

    /// The graph that lists the node.
    pub fn graph(&self) -> GraphId {
        self.graph
    }

    /// Whether an edit has taken the node out of its graph.
    pub fn is_removed(&self) -> bool {
        self.removed
    }
}

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Def {
    /// Nowhere: not defined yet, or removed.
    None,
    /// A graph input. With an initializer it is a default that the caller may override.
    Input,
    /// A constant.
    Initializer,
    /// An output slot of a node.
    Node(NodeId, u32),
}

/// One reader of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Use {
    /// An input slot of a node, in the value's graph or in one nested inside it.
    Node(NodeId, u32),
    /// An output slot of a graph.
    Output(GraphId, u32),
}

/// An edge: one producer, any number of uses.
#[derive(Clone, Debug)]
pub struct Value {
    /// A label. [`Model::make_names_unique`](super::Model::make_names_unique) repairs clashes after edits.
    pub name: String,
    pub(super) graph: GraphId,
    pub(super) def: Def,
    pub(super) uses: SmallVec<[Use; 2]>,
    pub(super) initializer: Option<Box<Initializer>>,
}

impl Value {
    /// The graph that defines the value.
    pub fn graph(&self) -> GraphId {
        self.graph
    }

    /// Where the value comes from.
    pub fn def(&self) -> Def {
        self.def
    }

    /// The node that computes the value.
    pub fn producer(&self) -> Option<NodeId> {
        match self.def {
            Def::Node(node, _) => Some(node),
            _ => None,
        }
    }

    /// Every reader, in an order that is deterministic but otherwise arbitrary.
    pub fn uses(&self) -> &[Use] {
        &self.uses
    }

    /// The reading nodes, once per input slot.
    pub fn readers(&self) -> impl Iterator<Item = NodeId> {
        self.uses.iter().filter_map(|reader| match reader {
            Use::Node(node, _) => Some(*node),
            Use::Output(..) => None,
        })
    }

    /// Whether some graph returns the value.
    pub fn is_output(&self) -> bool {
        self.uses.iter().any(|reader| matches!(reader, Use::Output(..)))
    }

    /// The stored content, also of an input with a default.
    pub fn initializer(&self) -> Option<&Initializer> {
        self.initializer.as_deref()
    }

    /// The data of a dense initializer that no caller can override.
    pub fn constant(&self) -> Option<&Tensor> {
        self.initializer().filter(|_| self.def == Def::Initializer)?.dense()
    }
}

/// An input or output of a graph.
#[derive(Clone, Debug)]
pub struct Port {
    pub(super) value: ValueId,
    /// What the file declares about it.
    pub info: ValueInfo,
}

impl Port {
    /// The value that passes through.
    pub fn value(&self) -> ValueId {
        self.value
    }
}

/// The main graph, a subgraph or a function body.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// A label.
    pub name: String,
    /// Doc string and metadata.
    pub notes: Notes,
    /// The file's `value_info`, by value name. It is a hint for viewers, never the ground for a rewrite.
    pub value_info: Vec<(String, ValueInfo)>,
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Port>,
    /// May list values that have since been removed.
    pub(super) initializers: Vec<ValueId>,
    pub(super) first: Option<NodeId>,
    pub(super) last: Option<NodeId>,
    pub(super) parent: Option<NodeId>,
}

impl Graph {
    /// The inputs, those with a default included.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The inputs, for changing their declarations.
    pub fn input_infos_mut(&mut self) -> impl Iterator<Item = &mut ValueInfo> {
        self.inputs.iter_mut().map(|port| &mut port.info)
    }

    /// The outputs, for changing their declarations.
    pub fn output_infos_mut(&mut self) -> impl Iterator<Item = &mut ValueInfo> {
        self.outputs.iter_mut().map(|port| &mut port.info)
    }

    /// Every declaration: of the inputs, the outputs, then inner values.
    pub fn infos_mut(&mut self) -> impl Iterator<Item = &mut ValueInfo> {
        let ports = self.inputs.iter_mut().chain(&mut self.outputs).map(|port| &mut port.info);
        ports.chain(self.value_info.iter_mut().map(|(_, info)| info))
    }

    /// The node that holds this graph as an attribute.
    pub fn parent(&self) -> Option<NodeId> {
        self.parent
    }
}

/// A model-local function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Function {
    /// The operator that calls it. Its attributes are the defaults.
    pub signature: Operator,
    /// The attributes that have no default.
    pub parameters: Vec<String>,
    /// The opsets that the body is written in.
    pub opsets: Opsets,
    /// The body, which also holds the function's notes and `value_info`.
    pub body: GraphId,
}
