//! Nodes and constants that are described first, and added to a model later or never.

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{AttrValue, Attributes, Def, GraphId, Model, NodeId, Operator, ValueId, ValueList};
use crate::tensor::Tensor;

/// Ids from here on stand for values that a fragment has yet to create.
const FIRST_PLACEHOLDER: usize = 1 << 31;

/// A detached piece of graph. It reads a model's values by their ids, and hands out placeholder ids
/// for its own, which [`Model::splice`] turns into real ones.
#[derive(Clone, Debug, Default)]
pub struct Fragment {
    steps: Vec<Step>,
    placeholders: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Constant { tensor: Tensor, output: ValueId },
    Node { op: Operator, inputs: ValueList, outputs: ValueList },
    Inline { body: GraphId, bindings: Attributes, inputs: ValueList, outputs: Vec<ValueId> },
}

/// What [`Model::splice`] added.
#[derive(Debug, Default)]
pub struct Spliced {
    /// The new nodes of the graph that was spliced into, in order.
    pub nodes: Vec<NodeId>,
    /// The new constants of that graph.
    pub constants: Vec<ValueId>,
    /// Each node of an inlined body, at any depth, with its copy.
    pub(crate) copies: Vec<(NodeId, NodeId)>,
    values: Vec<Option<ValueId>>,
}

impl Spliced {
    /// The real value behind a placeholder; any other id stands for itself.
    ///
    /// It is `None` only where an inlined body returns an input that its caller omitted.
    pub fn resolve(&self, value: ValueId) -> Option<ValueId> {
        Fragment::position(value).map_or(Some(value), |position| self.values[position])
    }
}

impl Fragment {
    /// The ordinal of a placeholder within its fragment; `None` for a model's value.
    pub fn position(value: ValueId) -> Option<usize> {
        value.index().checked_sub(FIRST_PLACEHOLDER)
    }

    fn placeholder(&mut self) -> ValueId {
        self.placeholders += 1;
        ValueId::new(FIRST_PLACEHOLDER + self.placeholders - 1)
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Describes a constant.
    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        let output = self.placeholder();
        self.steps.push(Step::Constant { tensor, output });
        output
    }

    /// Describes a node, with one output for each `true` in `wanted` and an omitted slot for each `false`.
    pub fn node(&mut self, op: Operator, inputs: ValueList, wanted: &[bool]) -> ValueList {
        let outputs: ValueList = wanted.iter().map(|&wanted| wanted.then(|| self.placeholder())).collect();
        self.steps.push(Step::Node { op, inputs, outputs: outputs.clone() });
        outputs
    }

    /// Describes a copy of a subgraph's or function body's nodes, and returns the copy's outputs.
    /// `bindings` gives the attributes that the body refers to.
    pub fn inline(&mut self, model: &Model, body: GraphId, inputs: ValueList, bindings: Attributes) -> Vec<ValueId> {
        let outputs: Vec<_> = model[body].outputs.iter().map(|_| self.placeholder()).collect();
        self.steps.push(Step::Inline { body, bindings, inputs, outputs: outputs.clone() });
        outputs
    }
}

impl Model {
    /// Adds a fragment just before a node. New values are named after `stem`.
    pub(crate) fn splice(&mut self, fragment: Fragment, before: NodeId, stem: &str) -> Spliced {
        let graph = self[before].graph;
        let mut spliced = Spliced { values: vec![None; fragment.placeholders], ..Spliced::default() };
        let bind = |spliced: &mut Spliced, placeholder: ValueId, value| {
            spliced.values[placeholder.index() - FIRST_PLACEHOLDER] = value;
        };
        for step in fragment.steps {
            match step {
                Step::Constant { tensor, output } => {
                    let value = self.add_constant(graph, format!("{stem}_const"), tensor);
                    spliced.constants.push(value);
                    bind(&mut spliced, output, Some(value));
                }
                Step::Node { op, inputs, mut outputs } => {
                    let inputs = inputs.iter().map(|input| spliced.resolve((*input)?)).collect();
                    for output in outputs.iter_mut().flatten() {
                        let value = self.add_value(graph, format!("{stem}_{}", op.op_type.to_lowercase()));
                        bind(&mut spliced, std::mem::replace(output, value), Some(value));
                    }
                    spliced.nodes.push(self.insert_node(before, op, inputs, outputs));
                }
                Step::Inline { body, bindings, inputs, outputs } => {
                    let mut copier = Copier { bindings: &bindings, copies: FxHashMap::default(), nodes: Vec::new() };
                    for (slot, port) in self[body].inputs.iter().enumerate() {
                        copier.copies.insert(port.value, inputs.get(slot).and_then(|input| spliced.resolve((*input)?)));
                    }
                    spliced.constants.extend(copier.copy_constants(self, body, graph));
                    spliced.nodes.extend(copier.copy_nodes(self, body, graph, Some(before)));
                    for (port, output) in self[body].outputs.iter().zip(outputs) {
                        bind(&mut spliced, output, copier.copy_of(port.value));
                    }
                    spliced.copies.append(&mut copier.nodes);
                }
            }
        }
        spliced
    }
}

/// Copies graphs within one model.
struct Copier<'a> {
    bindings: &'a Attributes,
    copies: FxHashMap<ValueId, Option<ValueId>>,
    nodes: Vec<(NodeId, NodeId)>,
}

impl Copier<'_> {
    /// A value from outside the copied graphs stands for itself.
    fn copy_of(&self, value: ValueId) -> Option<ValueId> {
        self.copies.get(&value).copied().unwrap_or(Some(value))
    }

    fn copy_value(&mut self, model: &mut Model, value: ValueId, into: GraphId) -> ValueId {
        let copy = model.add_value(into, model[value].name.clone());
        if let Some(initializer) = model[value].initializer().cloned() {
            model.set_initializer(copy, initializer);
        }
        self.copies.insert(value, Some(copy));
        copy
    }

    fn copy_constants(&mut self, model: &mut Model, from: GraphId, into: GraphId) -> Vec<ValueId> {
        let constants: Vec<_> =
            model.initializers(from).filter(|&value| model[value].def == Def::Initializer).collect();
        constants.into_iter().map(|value| self.copy_value(model, value, into)).collect()
    }

    fn copy_nodes(&mut self, model: &mut Model, from: GraphId, into: GraphId, before: Option<NodeId>) -> Vec<NodeId> {
        let mut copies = Vec::new();
        for node in model.nodes(from).collect::<Vec<_>>() {
            let op = self.copy_operator(model, node);
            let inputs = model[node].inputs.iter().map(|input| self.copy_of((*input)?)).collect();
            let mut outputs: ValueList = smallvec![];
            for output in model[node].outputs.clone() {
                outputs.push(output.map(|output| self.copy_value(model, output, into)));
            }
            let copy = match before {
                Some(before) => model.insert_node(before, op, inputs, outputs),
                None => model.append_node(into, op, inputs, outputs),
            };
            (model[copy].name, model[copy].notes) = (model[node].name.clone(), model[node].notes.clone());
            self.nodes.push((node, copy));
            copies.push(copy);
        }
        copies
    }

    fn copy_operator(&mut self, model: &mut Model, node: NodeId) -> Operator {
        let mut op = model[node].op.clone();
        for (name, attribute) in std::mem::take(&mut op.attributes).iter() {
            let mut attribute = attribute.clone();
            if let AttrValue::Reference { name, .. } = &attribute.value {
                // An attribute that the caller omits is omitted here too.
                let Some(bound) = self.bindings.get(name) else { continue };
                attribute.value = bound.clone();
            }
            for graph in attribute.value.graphs_mut() {
                *graph = self.copy_graph(model, *graph);
            }
            op.attributes.insert(name.to_owned(), attribute);
        }
        op
    }

    fn copy_graph(&mut self, model: &mut Model, from: GraphId) -> GraphId {
        let copy = model.add_graph();
        (model[copy].name, model[copy].notes) = (model[from].name.clone(), model[from].notes.clone());
        model[copy].value_info = model[from].value_info.clone();
        for port in model[from].inputs.clone() {
            let input = self.copy_value(model, port.value, copy);
            model.add_input(input, port.info);
        }
        self.copy_constants(model, from, copy);
        self.copy_nodes(model, from, copy, None);
        for port in model[from].outputs.clone() {
            if let Some(output) = self.copy_of(port.value) {
                model.add_output(copy, output, port.info);
            }
        }
        copy
    }
}
