//! One pass over nodes in order, recording a fact for each value.

use std::borrow::Cow;

use rustc_hash::FxHashSet;

use super::emptiness::{Doubt, Refutations, needed_nodes, positive_sizes};
use super::hazards::Hazard;
use super::{Facts, lattice, opsets_of, table_opset};
use crate::dim::Dim;
use crate::error::{Error, Result, ensure};
use crate::ir::{
    AttrValue, Attributes, DimSize, GraphId, MAX_NESTING, MAX_RANK, Model, NodeId, Operator, Opsets, ValueId, ValueInfo,
};
use crate::ir::{TiedAxes, Type, TypeKind};
use crate::ops::{Call, Class, Content, Fact, MAX_SYMBOLIC_ELEMENTS, Trait, work};

/// Nested loops and calls revisit their bodies. This many visits per node, plus a base, keep the total linear.
const VISITS_PER_NODE: usize = 16;
const BASE_VISITS: usize = 1 << 20;

/// Inference evaluates operators whose constant inputs have no more elements than this.
const MAX_EVALUATED_INPUT: usize = 1024;

/// Attributes can make even such a call costly, as a pool's padding does.
const MAX_EVALUATED_STEPS: u64 = 1 << 16;

/// In which runs of the model a node runs, from the most to the fewest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runs {
    /// In all, so what it needs in order to succeed holds for the whole model.
    Always,
    /// It is in no subgraph, but it is not known that an output needs it.
    UnlessUnused,
    /// It is in a branch or a loop's body.
    Sometimes,
    /// It is in a branch that is never taken.
    Never,
}

/// What the nodes of a graph are read against.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub opsets: &'a Opsets,
    /// In a function body, the attributes of the call, if there is a particular one.
    pub bindings: Option<&'a Attributes>,
    /// In a function body, the outermost call.
    pub caller: Option<NodeId>,
    pub runs: Runs,
}

impl<'a> Scope<'a> {
    fn new(opsets: &'a Opsets, runs: Runs) -> Scope<'a> {
        Scope { opsets, bindings: None, caller: None, runs }
    }

    /// The scope of a part that runs no more often than this.
    pub fn at_most(self, runs: Runs) -> Scope<'a> {
        Scope { runs: self.runs.max(runs), ..self }
    }
}

pub(super) struct Walk<'a> {
    pub model: &'a Model,
    pub facts: &'a mut Facts,
    /// The bodies being walked, outermost first.
    open_bodies: Vec<GraphId>,
    /// The facts that were overwritten inside those bodies.
    undo: Vec<(ValueId, Fact)>,
    visits_left: usize,
    needed: Option<&'a FxHashSet<NodeId>>,
    /// Present unless this walk is itself part of a refutation, or covers a single node.
    refutations: Option<Refutations>,
    /// Whether a refutation has met a node that cannot succeed.
    has_failed: bool,
}

impl<'a> Walk<'a> {
    pub fn new(model: &'a Model, facts: &'a mut Facts) -> Walk<'a> {
        let visits_left = BASE_VISITS + VISITS_PER_NODE * model.node_capacity();
        let (open_bodies, undo) = (Vec::new(), Vec::new());
        Walk { model, facts, open_bodies, undo, visits_left, needed: None, refutations: None, has_failed: false }
    }

    pub fn whole_model(model: &Model, facts: &mut Facts) {
        let (ties, needed) = (TiedAxes::of(model), needed_nodes(model));
        for port in model[model.main()].inputs() {
            facts.set(port.value(), declared(&port.info, &ties));
            let shape = facts.get(port.value()).shape.clone();
            facts.symbols.limits.learn_shape(&shape.unwrap_or_default());
        }
        facts.input_symbols = facts.symbols.issued();
        let refutations = Some(Refutations::new(model));
        let mut walk = Walk { needed: Some(&needed), refutations, ..Walk::new(model, facts) };
        walk.graph(model.main(), Scope::new(&model.header.opsets, Runs::Always));
        for function in &model.functions {
            walk.graph(function.body, Scope::new(&function.opsets, Runs::UnlessUnused));
        }
    }

    /// Walks the main graph from inputs whose facts are set, and tells whether every run must fail on them.
    pub fn finds_failure(self, needed: &'a FxHashSet<NodeId>, visits_left: &mut usize) -> bool {
        let mut walk = Walk { needed: Some(needed), visits_left: *visits_left, ..self };
        walk.graph(walk.model.main(), Scope::new(&walk.model.header.opsets, Runs::Always));
        *visits_left = walk.visits_left;
        walk.has_failed
    }

    pub fn lone_node(&mut self, node: NodeId) -> bool {
        let graph = self.model[node].graph();
        let runs = if self.model[graph].parent().is_some() { Runs::Sometimes } else { Runs::UnlessUnused };
        self.node(node, Scope::new(opsets_of(self.model, graph), runs))
    }

    /// Notes a hazard at a node. Rewrites only see a function's body through its call, so that stands for the node.
    pub fn note(&mut self, hazard: Hazard, node: NodeId, scope: Scope) {
        self.facts.hazards.entry(scope.caller.unwrap_or(node)).or_insert(hazard);
    }

    fn is_refuting(&self) -> bool {
        self.needed.is_some() && self.refutations.is_none()
    }

    fn graph(&mut self, graph: GraphId, scope: Scope) {
        let model = self.model;
        for value in model.initializers(graph) {
            if let Some(tensor) = model[value].constant() {
                self.facts.set(value, tensor.clone().into());
            }
        }
        for node in model.nodes(graph) {
            if self.is_refuting() && (self.has_failed || self.visits_left == 0) {
                return;
            }
            self.visits_left = self.visits_left.saturating_sub(1);
            let is_needed = self.needed.is_some_and(|needed| needed.contains(&node));
            self.node(node, if is_needed { scope } else { scope.at_most(Runs::UnlessUnused) });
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
            None => self.function_call(id, &op, scope),
            Some(opset) if op.attributes.graphs().next().is_some() => {
                self.control_flow(id, &op, opset, scope.at_most(Runs::Sometimes))
            }
            Some(opset) => self.operator(id, &op, opset, scope),
        };
        let mut changed = false;
        for (output, fact) in node.outputs().iter().zip(inferred.unwrap_or_default()) {
            changed |= output.is_some_and(|value| self.learn(value, fact, first_invented));
        }
        changed
    }

    /// Infers an operator of the table, and notes what its success or failure says about the model.
    fn operator(&mut self, id: NodeId, op: &Operator, opset: i64, scope: Scope) -> Option<Vec<Fact>> {
        let node = &self.model[id];
        let inputs = node.inputs().iter().map(|input| input.map(|value| self.facts.get(value)));
        let call = Call::new(op, opset, inputs, node.outputs().len(), &self.facts.symbols)?;
        let outputs = match infer_call(&call) {
            Ok(outputs) => outputs,
            Err(error) => {
                // Other operators let some mismatches pass when an operand is empty.
                let is_strict = matches!(call.op.class, Class::Reshaping | Class::Broadcasting);
                drop(call);
                self.note_failure(&error, is_strict, id, scope);
                return None;
            }
        };
        let Some(first) = outputs.first() else { return Some(outputs) };
        let is_certain = scope.runs == Runs::Always;
        let positive = if is_certain { positive_sizes(&call, first) } else { Vec::new() };
        let (hazard, doubt) = (Hazard::of(&call, first), is_certain.then(|| Doubt::of(&call, first, self.facts)));
        drop(call);
        if let (Some(doubt), Some(refutations), Some(needed)) = (doubt.flatten(), &mut self.refutations, self.needed)
            && refutations.settle(&doubt, self.model, needed, self.facts)
        {
            return self.operator(id, op, opset, scope);
        }
        if let Some(hazard) = hazard.or_else(|| Hazard::of_defaults(self.model, id)) {
            self.note(hazard, id, scope);
        }
        if is_certain {
            positive.iter().for_each(|size| self.facts.symbols.limits.learn_positive(size));
            self.facts.symbols.limits.learn_shape(first.shape.as_deref().unwrap_or_default());
        }
        Some(outputs)
    }

    fn note_failure(&mut self, error: &Error, is_strict: bool, node: NodeId, scope: Scope) {
        if matches!(error.root(), Error::Invalid(_)) {
            self.has_failed |= is_strict && scope.runs == Runs::Always;
            self.note(
                Hazard::Fails { reason: error.to_string(), is_optional: scope.runs == Runs::Sometimes },
                node,
                scope,
            );
        }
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

/// The table's inference, followed by evaluation where that is cheap. It fails if the call can never succeed.
pub(crate) fn infer_call(call: &Call) -> Result<Vec<Fact>> {
    let mut facts = call.infer()?;
    let mut sizes = facts.iter().flat_map(|fact| fact.shape.iter().flatten());
    ensure!(!sizes.any(|size| size.as_int().is_some_and(i64::is_negative)), "a size of its result is negative");
    // Longer shapes are forgotten, or a chain of Unsqueezes would take quadratic memory.
    for fact in facts.iter_mut().filter(|fact| fact.rank() > Some(MAX_RANK)) {
        *fact = Fact::new(fact.dtype, None);
    }
    if is_worth_evaluating(call, &facts) {
        let (results, _) = work::within(MAX_EVALUATED_STEPS, || call.evaluate());
        // A fact holds in every runtime, and the last bit of a Log does not.
        let results = results.ok().filter(|results| call.is_reproducible(results));
        for (fact, tensor) in facts.iter_mut().zip(results.unwrap_or_default()) {
            *fact = tensor.into();
        }
    }
    Ok(facts)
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
        && !call.op.has_any(&[Trait::Quantizes, Trait::Dequantizes])
}

/// What a declaration promises. Sizes without a name are opaque, and get their symbols when the fact is stored.
pub(crate) fn declared(info: &ValueInfo, ties: &TiedAxes) -> Fact {
    info.ty.as_ref().map(|ty| declared_type(ty, ties)).unwrap_or_default()
}

fn declared_type(ty: &Type, ties: &TiedAxes) -> Fact {
    // Names inside a container tie nothing: exporters reuse one for items of different sizes.
    let contained = |ty| lattice::map_dims(&declared_type(ty, ties), &mut |size| size.as_int().map(Dim::from));
    match &ty.kind {
        TypeKind::Tensor(tensor) => {
            let size = |size: &DimSize| match size {
                DimSize::Value(number @ 0..) => Dim::from(*number),
                _ => ties.name(size).map_or_else(Dim::opaque, Dim::named),
            };
            let shape = tensor.shape.as_ref().map(|shape| shape.iter().map(|dim| size(&dim.size)).collect());
            Fact::new(Some(tensor.dtype).filter(|dtype| dtype.code() != 0), shape)
        }
        TypeKind::Sequence(Some(item)) => Content::SequenceOf(contained(item).into()).into(),
        TypeKind::Optional(Some(inner)) => Content::Optional(contained(inner).into()).into(),
        _ => Fact::default(),
    }
}
