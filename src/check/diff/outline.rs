//! A model as a graph of hashes, without names or order.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::infer::Facts;
use crate::ir::{AttrValue, GraphId, Initializer, Model, NodeId, Operator, ValueId};
use crate::ops::{self, Fallback};

pub(super) fn hash(value: impl Hash) -> u64 {
    // Sums of these stand for sets, so every bit must be mixed.
    let raw = FxBuildHasher.hash_one(value);
    (raw ^ (raw >> 31)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// What an input slot reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    Omitted,
    /// A constant, with the hash of its content.
    Constant(ValueId, u64),
    /// An output slot of a vertex.
    Computed(usize, usize),
}

/// A node, or an input or output of a graph.
#[derive(Debug, Default)]
pub(super) struct Vertex {
    pub node: Option<NodeId>,
    /// The name of a root graph's output.
    pub output: Option<String>,
    /// The hash of the name of a node's first output. It never decides what differs, only where regions end.
    pub name: Option<u64>,
    pub operator: u64,
    pub attributes: u64,
    pub constants: u64,
    /// A node's inputs, then the outputs of its subgraphs.
    pub operands: Vec<Operand>,
    /// Each reading vertex, with the hash of the two slots that the edge joins.
    pub readers: Vec<(usize, u64)>,
    /// The hash of the vertex and everything that it depends on.
    pub above: u64,
    /// The hash of the vertex and everything that depends on it.
    pub below: u64,
}

impl Vertex {
    /// Everything but its place.
    pub fn content(&self) -> u64 {
        hash((self.operator, self.attributes, self.constants))
    }
}

/// The vertices of a model, each after those that it reads.
pub(super) struct Outline {
    pub vertices: Vec<Vertex>,
}

impl Outline {
    /// `inputs` and `outputs` hold a key for each required input and each output of the main graph.
    pub fn of(model: &Model, inputs: &[usize], outputs: &[usize]) -> Outline {
        let mut tracer = Tracer { model, facts: Facts::of(model), known: FxHashMap::default(), vertices: Vec::new() };
        for (port, key) in model.required_inputs().zip(inputs) {
            tracer.input(port.value(), hash(("input", key)));
        }
        tracer.defaults();
        tracer.root(model.main(), outputs.iter().map(|key| hash(("output", key))));
        for function in &model.functions {
            let place = hash((function.signature.to_string(), &function.signature.overload));
            tracer.inputs(function.body, place);
            tracer.root(function.body, (0usize..).map(|position| hash((place, "output", position))));
        }
        let mut vertices = tracer.vertices;
        for index in (0..vertices.len()).rev() {
            let readers = vertices[index].readers.iter().map(|&(reader, slots)| hash((vertices[reader].below, slots)));
            vertices[index].below = hash((vertices[index].content(), readers.fold(0, u64::wrapping_add)));
        }
        Outline { vertices }
    }
}

struct Tracer<'a> {
    model: &'a Model,
    facts: Facts,
    known: FxHashMap<ValueId, Operand>,
    vertices: Vec<Vertex>,
}

impl Tracer<'_> {
    fn input(&mut self, value: ValueId, operator: u64) {
        let index = self.add(Vertex { operator, ..Vertex::default() });
        self.known.insert(value, Operand::Computed(index, 0));
    }

    fn inputs(&mut self, graph: GraphId, place: u64) {
        for (position, port) in self.model[graph].inputs().iter().enumerate() {
            self.input(port.value(), hash((place, position)));
        }
    }

    fn root(&mut self, graph: GraphId, keys: impl Iterator<Item = u64>) {
        let returned = self.graph(graph);
        for ((operand, operator), port) in returned.into_iter().zip(keys).zip(self.model[graph].outputs()) {
            let output = Some(self.model[port.value()].name.clone());
            self.add(Vertex { output, operator, operands: vec![operand], ..Vertex::default() });
        }
    }

    /// Adds a graph's nodes, and returns its outputs.
    fn graph(&mut self, graph: GraphId) -> Vec<Operand> {
        let model = self.model;
        model.nodes(graph).for_each(|node| self.node(node));
        model[graph].outputs().iter().map(|port| self.operand(port.value())).collect()
    }

    fn node(&mut self, node: NodeId) {
        let (model, op) = (self.model, self.model[node].op());
        if let Some(output) = model[node].output(0).filter(|_| op.is("Constant")) {
            let stored = op.attributes.tensor("value").ok().flatten().or(self.facts.get(output).constant());
            self.known.insert(output, Operand::Constant(output, stored.map_or_else(|| attributes(model, op), hash)));
            return;
        }
        let slots = model[node].inputs().iter();
        let mut operands: Vec<_> = slots.map(|input| input.map_or(Operand::Omitted, |v| self.operand(v))).collect();
        while operands.last() == Some(&Operand::Omitted) {
            operands.pop();
        }
        let mut by_name: Vec<_> = op.attributes.iter().collect();
        by_name.sort_by_key(|&(name, _)| name);
        for (name, attribute) in by_name {
            for &graph in attribute.value.graphs() {
                self.inputs(graph, hash((&op.op_type, name)));
                operands.extend(self.graph(graph));
            }
        }
        let operator = hash((op.domain(), &op.op_type, &op.overload));
        // The number of outputs tells Split how to cut.
        let attributes = hash((attributes(model, op), op.is("Split").then_some(model[node].outputs().len())));
        let name = model[node].output(0).map(|output| hash(&model[output].name));
        let index = self.add(Vertex { node: Some(node), name, operator, attributes, operands, ..Vertex::default() });
        for (slot, output) in model[node].outputs().iter().enumerate() {
            self.known.extend(output.map(|output| (output, Operand::Computed(index, slot))));
        }
    }

    fn operand(&mut self, id: ValueId) -> Operand {
        *self.known.entry(id).or_insert_with(|| Operand::Constant(id, content(self.model[id].initializer())))
    }

    /// Inputs with equal defaults can still be fed apart, so their order tells them from each other.
    fn defaults(&mut self) {
        let (model, mut counts) = (self.model, FxHashMap::<u64, usize>::default());
        let inputs = model[model.main()].inputs().iter().map(|port| port.value());
        for input in inputs.filter(|&input| model.header.ir_version >= 4 && model[input].initializer().is_some()) {
            let content = content(model[input].initializer());
            let count = counts.entry(content).or_default();
            *count += 1;
            self.known.insert(input, Operand::Constant(input, hash(("default", content, *count))));
        }
    }

    fn add(&mut self, mut vertex: Vertex) -> usize {
        let index = self.vertices.len();
        for (slot, operand) in vertex.operands.iter().enumerate() {
            match *operand {
                Operand::Omitted => {}
                Operand::Constant(_, content) => vertex.constants = hash((vertex.constants, slot, content)),
                Operand::Computed(producer, output) => {
                    let slots = hash((output, slot));
                    self.vertices[producer].readers.push((index, slots));
                    vertex.above = hash((vertex.above, self.vertices[producer].above, slots));
                }
            }
        }
        vertex.above = hash((vertex.above, vertex.content()));
        self.vertices.push(vertex);
        index
    }
}

fn content(initializer: Option<&Initializer>) -> u64 {
    match initializer {
        Some(Initializer::Dense(stored)) => hash(&stored.tensor),
        Some(Initializer::Sparse(sparse)) => hash((&sparse.values.tensor, &sparse.indices.tensor, &sparse.dims)),
        None => 0,
    }
}

/// Leaves out subgraphs, which have vertices of their own, and attributes that spell out their default.
pub(super) fn attributes(model: &Model, op: &Operator) -> u64 {
    let entry = model.header.opsets.version(op.domain()).and_then(|version| ops::lookup(op, version));
    let is_default = |name: &str, value: &AttrValue| {
        entry.and_then(|entry| entry.default_of(name)).is_some_and(|default| match default {
            Fallback::Int(number) => *value == number.into(),
            Fallback::Float(number) => *value == number.into(),
            Fallback::String(text) => *value == text.into(),
        })
    };
    let given = op.attributes.iter().filter(|(name, attribute)| !is_default(name, &attribute.value));
    let hashes = given.map(|(name, attribute)| match &attribute.value {
        AttrValue::Graph(_) | AttrValue::Graphs(_) => hash(name),
        AttrValue::Tensor(stored) => hash((name, &stored.tensor)),
        AttrValue::Tensors(list) => hash((name, list.iter().map(|stored| &stored.tensor).collect::<Vec<_>>())),
        AttrValue::SparseTensor(sparse) => hash((name, &sparse.values.tensor, &sparse.indices.tensor, &sparse.dims)),
        other => hash((name, format!("{other:?}"))),
    });
    hashes.fold(0, u64::wrapping_add)
}
