//! How floats travel through a model, into and out of its subgraphs and local functions.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::infer::{self, Facts};
use crate::ir::{GraphId, Model, NodeId, Port, ValueId};
use crate::ops::{Role, Trait};
use crate::tensor::{DType, Tensor};

/// A float32 constant of this size is a weight, which is worth a Cast to store at half the size.
const WEIGHT_BYTES: usize = 16 << 10;

/// A product that sums no more terms than this is plain arithmetic, such as positions times frequencies.
const FEW_TERMS: usize = 16;

type Links = FxHashMap<ValueId, Vec<ValueId>>;

/// A model, and the values that are one and the same on both sides of a body's border.
pub(super) struct Flow<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    sources: Links,
    sinks: Links,
}

impl<'a> Flow<'a> {
    pub fn of(model: &'a Model, facts: &'a Facts) -> Flow<'a> {
        let mut flow = Flow { model, facts, sources: Links::default(), sinks: Links::default() };
        for node in model.all_nodes() {
            let op = model[node].op();
            let bodies = op.attributes.graphs().chain(model.function(op).map(|function| function.body));
            bodies.for_each(|body| flow.link_body(node, body));
        }
        flow
    }

    fn link_body(&mut self, node: NodeId, body: GraphId) {
        let (node, body) = (&self.model[node], &self.model[body]);
        let values = |ports: &[Port]| ports.iter().map(|port| Some(port.value())).collect::<Vec<_>>();
        let (entries, exits) = (values(body.inputs()), values(body.outputs()));
        let (mut operands, mut results) = (node.inputs(), &exits[..]);
        if node.op().is("Loop") {
            // The counter and the condition come first.
            results = exits.get(1..).unwrap_or_default();
            self.link(results, entries.get(2..).unwrap_or_default());
            self.link(operands.get(2..).unwrap_or_default(), node.outputs());
        } else if node.op().is("Scan") {
            // In opset 8 the lengths come first.
            operands = &operands[operands.len().saturating_sub(entries.len())..];
            let scanned = node.op().attributes.int("num_scan_inputs").ok().flatten().unwrap_or(0);
            self.link(results, &entries[..entries.len().saturating_sub(scanned as usize)]);
        }
        self.link(operands, &entries);
        self.link(results, node.outputs());
    }

    fn link(&mut self, from: &[Option<ValueId>], to: &[Option<ValueId>]) {
        for (from, to) in from.iter().zip(to).filter_map(|(from, to)| from.zip(*to)) {
            self.sinks.entry(from).or_default().push(to);
            self.sources.entry(to).or_default().push(from);
        }
    }

    /// Whether a node's operator has any of these traits.
    pub fn has(&self, node: NodeId, traits: &[Trait]) -> bool {
        infer::entry(self.model, node).is_some_and(|op| op.has_any(traits))
    }

    /// A node's inputs, with their roles.
    pub fn roles(&self, node: NodeId) -> impl Iterator<Item = (Role, ValueId)> {
        let (op, inputs) = (infer::entry(self.model, node), self.model[node].inputs().iter().enumerate());
        inputs.filter_map(move |(slot, input)| Some((op.map_or(Role::Data, |op| op.role(slot)), (*input)?)))
    }

    /// The types in a function's body are not known, nor those of sequences.
    pub fn may_be_float(&self, value: ValueId) -> bool {
        self.facts.get(value).dtype.is_none_or(DType::is_float)
    }

    /// The inputs whose numbers a node computes with.
    pub fn operands(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        let numbers = self.roles(node).filter(|(role, _)| !matches!(role, Role::Typed | Role::Scales));
        numbers.map(|(_, input)| input).filter(|&input| self.may_be_float(input))
    }

    /// The data of a constant, or the default of an input.
    pub fn stored(&self, value: ValueId) -> Option<&'a Tensor> {
        self.facts.get(value).constant().or_else(|| self.model[value].initializer()?.dense())
    }

    /// Whether a float32 constant has a finite element whose magnitude passes the test.
    pub fn holds(&self, value: ValueId, test: impl Fn(f32) -> bool) -> bool {
        self.stored(value).is_some_and(|tensor| any_magnitude(tensor, test))
    }

    pub fn is_weight(&self, value: ValueId) -> bool {
        self.model[value].constant().is_some_and(|tensor| tensor.byte_len() >= WEIGHT_BYTES)
    }

    /// Whether a node is a trained layer. Its result is taken to bear rounding, as the request for float16 implies.
    pub fn is_layer(&self, node: NodeId) -> bool {
        let (op, input) = (self.model[node].op(), |slot| self.model[node].input(slot));
        let is_long = |slot: usize, from_end: usize| {
            let shape = input(slot).and_then(|input| self.facts.get(input).shape.as_ref());
            let size = shape.and_then(|shape| shape.get(shape.len().saturating_sub(from_end))?.as_usize());
            size > Some(FEW_TERMS)
        };
        let is_set = |name| usize::from(matches!(op.attributes.int(name), Ok(Some(1..))));
        if !self.has(node, &[Trait::Bilinear]) {
            self.has(node, &[Trait::Gated])
        } else if op.is("Einsum") {
            let is_matrix = |input: ValueId| self.facts.get(input).rank() > Some(1);
            self.operands(node).any(|input| self.is_weight(input) && is_matrix(input))
        } else {
            self.has(node, &[Trait::Convolves]) || is_long(0, 1 + is_set("transA")) || is_long(1, 2 - is_set("transB"))
        }
    }

    /// The seeds, and the floats that they are computed from by nodes that `passes` accepts.
    pub fn upstream(&self, mut pending: Vec<ValueId>, passes: impl Fn(NodeId) -> bool) -> FxHashSet<ValueId> {
        let (mut found, mut crossed) = (FxHashSet::default(), FxHashSet::default());
        while let Some(value) = pending.pop() {
            if !self.may_be_float(value) || !found.insert(value) {
                continue;
            }
            match (self.sources.get(&value), self.model[value].producer()) {
                (Some(sources), _) => pending.extend(sources),
                (None, Some(node)) if crossed.insert(node) && passes(node) => pending.extend(self.operands(node)),
                _ => {}
            }
        }
        found
    }

    /// Gives each float the greatest mark that reaches it. `transfer` finds the mark of a node's results.
    pub fn downstream<T: Copy + Ord>(
        &self,
        seed: impl Fn(ValueId) -> Option<T>,
        transfer: impl Fn(NodeId, &FxHashMap<ValueId, T>) -> Option<T>,
    ) -> FxHashMap<ValueId, T> {
        let model = self.model;
        let values = model.roots().flat_map(|root| model.nested_graphs(root)).flat_map(|graph| model.values(graph));
        let mut raised: Vec<(ValueId, T)> = values.filter_map(|value| Some((value, seed(value)?))).collect();
        let mut queue = VecDeque::from(model.all_nodes());
        let mut queued: FxHashSet<NodeId> = queue.iter().copied().collect();
        let mut marks = FxHashMap::default();
        loop {
            while let Some((value, mark)) = raised.pop() {
                if self.may_be_float(value) && marks.get(&value) < Some(&mark) {
                    marks.insert(value, mark);
                    raised.extend(self.sinks.get(&value).into_iter().flatten().map(|&sink| (sink, mark)));
                    queue.extend(model[value].readers().filter(|&reader| queued.insert(reader)));
                }
            }
            let Some(node) = queue.pop_front() else { return marks };
            queued.remove(&node);
            if let Some(mark) = transfer(node, &marks) {
                let results = model[node].outputs().iter().flatten().filter(|&value| !self.sources.contains_key(value));
                raised.extend(results.map(|&value| (value, mark)));
            }
        }
    }
}

/// Whether a float32 tensor has a finite element whose magnitude passes the test.
pub(super) fn any_magnitude(tensor: &Tensor, test: impl Fn(f32) -> bool) -> bool {
    tensor.dtype() == DType::F32
        && tensor.values::<f32>().is_ok_and(|values| values.iter().any(|value| value.is_finite() && test(value.abs())))
}
