//! One pass over nodes in order, recording a fact for each value.

use std::borrow::Cow;

use super::{Facts, lattice, opsets_of, table_opset};
use crate::dim::Dim;
use crate::ir::{
    AttrValue, Attributes, DimSize, GraphId, MAX_NESTING, MAX_RANK, Model, NodeId, Operator, Opsets, ValueId, ValueInfo,
};
use crate::ir::{Type, TypeKind};
use crate::ops::{Call, Content, Fact, MAX_SYMBOLIC_ELEMENTS, work};

/// Nested loops and calls revisit their bodies. This many visits per node, plus a base, keep the total linear.
const VISITS_PER_NODE: usize = 16;
const BASE_VISITS: usize = 1 << 20;

/// Inference evaluates operators whose constant inputs have no more elements than this.
const MAX_EVALUATED_INPUT: usize = 1024;

/// Attributes can make even such a call costly, as a pool's padding does.
const MAX_EVALUATED_STEPS: u64 = 1 << 16;

/// What some exporters write for an unknown size. Two axes that carry one of these need not be equal.
const PLACEHOLDER_NAMES: [&str; 5] = ["", "?", "*", "-1", "None"];

/// What the nodes of a graph are read against.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub opsets: &'a Opsets,
    /// In a function body, the attributes of the call, if there is a particular one.
    pub bindings: Option<&'a Attributes>,
}

pub(super) struct Walk<'a> {
    pub model: &'a Model,
    pub facts: &'a mut Facts,
    /// The bodies being walked, outermost first.
    open_bodies: Vec<GraphId>,
    /// The facts that were overwritten inside those bodies.
    undo: Vec<(ValueId, Fact)>,
    visits_left: usize,
}

impl<'a> Walk<'a> {
    pub fn new(model: &'a Model, facts: &'a mut Facts) -> Walk<'a> {
        let visits_left = BASE_VISITS + VISITS_PER_NODE * model.node_capacity();
        Walk { model, facts, open_bodies: Vec::new(), undo: Vec::new(), visits_left }
    }

    pub fn whole_model(&mut self) {
        let model = self.model;
        for port in model[model.main()].inputs() {
            self.facts.set(port.value(), declared(&port.info));
        }
        self.graph(model.main(), Scope { opsets: &model.header.opsets, bindings: None });
        for function in &model.functions {
            self.graph(function.body, Scope { opsets: &function.opsets, bindings: None });
        }
    }

    pub fn lone_node(&mut self, node: NodeId) -> bool {
        self.node(node, Scope { opsets: opsets_of(self.model, self.model[node].graph()), bindings: None })
    }

    fn graph(&mut self, graph: GraphId, scope: Scope) {
        let model = self.model;
        for value in model.initializers(graph) {
            if let Some(tensor) = model[value].constant() {
                self.facts.set(value, tensor.clone().into());
            }
        }
        for node in model.nodes(graph) {
            self.visits_left = self.visits_left.saturating_sub(1);
            self.node(node, scope);
            if self.open_bodies.is_empty() {
                self.undo.clear();
            }
        }
    }

    /// Walks a subgraph or function body, and returns the facts of its outputs. `None` if that is beyond the limits.
    pub fn body(&mut self, body: GraphId, inputs: &[Fact], scope: Scope) -> Option<Vec<Fact>> {
        if self.visits_left == 0 || self.open_bodies.len() >= MAX_NESTING || self.open_bodies.contains(&body) {
            return None;
        }
        let (graph, first_invented) = (&self.model[body], self.facts.symbols.issued());
        self.open_bodies.push(body);
        for (port, fact) in graph.inputs().iter().zip(inputs) {
            self.learn(port.value(), fact.clone(), first_invented);
        }
        self.graph(body, scope);
        self.open_bodies.pop();
        Some(graph.outputs().iter().map(|port| self.facts.get(port.value()).clone()).collect())
    }

    /// A point to which [`Walk::roll_back`] can return.
    pub fn checkpoint(&self) -> usize {
        self.undo.len()
    }

    /// Forgets what was learned inside bodies since the checkpoint.
    pub fn roll_back(&mut self, checkpoint: usize) {
        for (value, fact) in self.undo.drain(checkpoint..).rev() {
            self.facts.by_value[value.index()] = fact;
        }
    }

    fn node(&mut self, id: NodeId, scope: Scope) -> bool {
        let (model, first_invented) = (self.model, self.facts.symbols.issued());
        let node = &model[id];
        for &value in node.inputs().iter().flatten() {
            // An edit may have added the constant since.
            if let (Some(tensor), None) = (model[value].constant(), self.facts.get(value).constant()) {
                self.facts.set(value, tensor.clone().into());
            }
        }
        let Some(op) = bind(node.op(), scope) else { return false };
        let inferred = match table_opset(model, scope.opsets, &op) {
            None => self.function_call(id, &op),
            Some(opset) if op.attributes.graphs().next().is_some() => self.control_flow(id, &op, opset, scope),
            Some(opset) => {
                let inputs = node.inputs().iter().map(|input| input.map(|value| self.facts.get(value)));
                Call::new(&op, opset, inputs, node.outputs().len(), &self.facts.symbols).and_then(|c| infer_call(&c))
            }
        };
        let mut changed = false;
        for (output, fact) in node.outputs().iter().zip(inferred.unwrap_or_default()) {
            changed |= output.is_some_and(|value| self.learn(value, fact, first_invented));
        }
        changed
    }

    fn learn(&mut self, value: ValueId, fact: Fact, first_invented: u32) -> bool {
        let old = self.facts.get(value);
        let fact = lattice::refine(old, fact, first_invented);
        // Comparing two constants could read a whole weight, and `refine` never replaces one.
        if old.constant().is_some() || fact == *old {
            return false;
        }
        let old = self.facts.replace(value, fact);
        let changed = old != *self.facts.get(value);
        if !self.open_bodies.is_empty() {
            self.undo.push((value, old));
        }
        changed
    }
}

/// The operator with its references to a caller's attributes resolved; `None` where they cannot be.
fn bind<'a>(op: &'a Operator, scope: Scope) -> Option<Cow<'a, Operator>> {
    let mut bound = Cow::Borrowed(op);
    for (key, attribute) in op.attributes.iter() {
        let AttrValue::Reference { name, .. } = &attribute.value else { continue };
        match scope.bindings?.get(name) {
            Some(value) if !value.graphs().is_empty() => return None,
            Some(value) => bound.to_mut().attributes.set(key, value.clone()),
            None => drop(bound.to_mut().attributes.remove(key)),
        }
    }
    Some(bound)
}

/// The table's inference, followed by evaluation where that is cheap. `None` if the call can never succeed.
pub(super) fn infer_call(call: &Call) -> Option<Vec<Fact>> {
    let mut facts = call.infer().ok()?;
    let mut sizes = facts.iter().flat_map(|fact| fact.shape.iter().flatten());
    if sizes.any(|size| size.as_int().is_some_and(i64::is_negative)) {
        return None;
    }
    // Longer shapes are forgotten, or a chain of Unsqueezes would take quadratic memory.
    for fact in facts.iter_mut().filter(|fact| fact.rank() > Some(MAX_RANK)) {
        *fact = Fact::new(fact.dtype, None);
    }
    if is_worth_evaluating(call, &facts) {
        let (results, _) = work::within(MAX_EVALUATED_STEPS, || call.evaluate());
        for (fact, tensor) in facts.iter_mut().zip(results.unwrap_or_default()) {
            *fact = tensor.into();
        }
    }
    Some(facts)
}

fn is_worth_evaluating(call: &Call, outputs: &[Fact]) -> bool {
    let is_small_constant = |fact: &&Fact| fact.constant().is_some_and(|tensor| tensor.len() <= MAX_EVALUATED_INPUT);
    let is_small = |fact: &Fact| {
        fact.element_count().and_then(|count| count.as_usize()).is_some_and(|count| count <= MAX_SYMBOLIC_ELEMENTS)
    };
    call.op.can_evaluate()
        && call.inputs.iter().flatten().all(is_small_constant)
        && outputs.iter().any(|fact| fact.constant().is_none())
        && outputs.iter().all(is_small)
        && !call.is_random()
        // A quantized weight must not come to look like a float constant.
        && !["DequantizeLinear", "QuantizeLinear"].iter().any(|name| call.op.name.ends_with(name))
}

/// What a declaration promises. Sizes without a name are opaque, and get their symbols when the fact is stored.
pub(super) fn declared(info: &ValueInfo) -> Fact {
    info.ty.as_ref().map(declared_type).unwrap_or_default()
}

fn declared_type(ty: &Type) -> Fact {
    match &ty.kind {
        TypeKind::Tensor(tensor) => {
            let size = |size: &DimSize| match size {
                DimSize::Value(number @ 0..) => Dim::from(*number),
                DimSize::Param(name) if !PLACEHOLDER_NAMES.contains(&name.as_str()) => Dim::named(name),
                _ => Dim::opaque(),
            };
            let shape = tensor.shape.as_ref().map(|shape| shape.iter().map(|dim| size(&dim.size)).collect());
            Fact::new(Some(tensor.dtype).filter(|dtype| dtype.code() != 0), shape)
        }
        TypeKind::Sequence(Some(item)) => {
            // Exporters reuse one name for items of different sizes.
            let item = lattice::map_dims(&declared_type(item), &mut |size| size.as_int().map(Dim::from));
            Content::SequenceOf(item.into()).into()
        }
        TypeKind::Optional(Some(inner)) => Content::Optional(declared_type(inner).into()).into(),
        _ => Fact::default(),
    }
}
