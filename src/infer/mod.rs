//! Propagates types, shapes and small values through a model.
//!
//! Knowledge starts at the main graph's inputs and at constants. Stored `value_info` and declared outputs are never
//! trusted, since they are often stale. An unknown or failing operator leaves its outputs unknown and stops nothing
//! else.

mod annotate;
mod control;
mod declarations;
mod disputes;
mod emptiness;
mod hazards;
mod lattice;
mod sensitivity;
#[cfg(test)]
mod tests;
mod walk;

pub use crate::ops::Fact;
pub use annotate::annotate;
pub(crate) use declarations::{
    declare_fixed_outputs, declare_needed_sizes, declared_values, mend_declarations, withdraw_disputed_sizes,
};
pub(crate) use disputes::check_new_nodes_load;
pub(crate) use hazards::{Hazard, check_branches_still_load, shapes_clash};
pub(crate) use sensitivity::Sensitivity;
pub(crate) use walk::{declared, infer_call};

use indexmap::IndexMap;

use crate::dim::{Atom, Dim, Symbol};
use crate::error::{Context, Result};
use crate::ir::{GraphId, Model, NodeId, Operator, Opsets, ValueId};
use crate::ops::{Call, Content, Op, Symbols, lookup};
use walk::Walk;

static UNKNOWN: Fact = Fact { dtype: None, shape: None, content: Content::Unknown };

/// What is known about each value of one model.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    by_value: Vec<Fact>,
    symbols: Symbols,
    /// For each fresh symbol, the first value that was described with it. It has a meaning in that value's graph only.
    origins: Vec<Option<ValueId>>,
    /// The fresh symbols below this number stand for axes of the main graph's inputs.
    input_symbols: u32,
    /// In the order in which they were found.
    hazards: IndexMap<NodeId, Hazard>,
}

impl Facts {
    /// Infers the whole model. Function bodies get the facts that hold for every call.
    pub fn of(model: &Model) -> Facts {
        let mut facts = Facts { by_value: vec![Fact::default(); model.value_capacity()], ..Facts::default() };
        Walk::whole_model(model, &mut facts);
        facts
    }

    /// What is known about a value; nothing, if it is newer than these facts.
    pub fn get(&self, value: ValueId) -> &Fact {
        self.by_value.get(value.index()).unwrap_or(&UNKNOWN)
    }

    /// Whether a size is above 0 in every run that succeeds.
    pub fn is_never_zero(&self, size: &Dim) -> bool {
        self.symbols.limits.is_positive(size)
    }

    /// Whether a size is above 0 unless the caller passes an input with an empty axis.
    pub fn is_zero_only_for_empty_input(&self, size: &Dim) -> bool {
        self.symbols.limits.is_positive_given(size, |symbol| self.is_input_size(symbol))
    }

    /// Whether a size follows from the shapes of the model's inputs alone, and so not from any data.
    pub fn comes_from_input_shapes(&self, size: &Dim) -> bool {
        !size.is_opaque() && size.symbols().iter().all(|symbol| self.is_input_size(symbol))
    }

    fn is_input_size(&self, symbol: &Symbol) -> bool {
        !matches!(*symbol, Symbol::Fresh(id) if id >= self.input_symbols)
    }

    /// The hazard that a node is, if any.
    pub(crate) fn hazard(&self, node: NodeId) -> Option<&Hazard> {
        self.hazards.get(&node)
    }

    /// The hazards, from the one found in this place on. Their nodes may have been removed since.
    pub(crate) fn hazards_from(&self, first: usize) -> impl Iterator<Item = (NodeId, &Hazard)> {
        self.hazards[first..].iter().map(|(&node, hazard)| (node, hazard))
    }

    /// Whether ONNX's own inference may get a size of the model wrong, so that the true one would clash with it.
    fn has_disputed_size(&self) -> bool {
        self.disputed_nodes().next().is_some()
    }

    /// The nodes whose size ONNX's own inference gets wrong.
    fn disputed_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.hazards.iter().filter(|(_, hazard)| **hazard == Hazard::DisputedSize).map(|(&node, _)| node)
    }

    /// Replaces what is known about a value.
    pub(crate) fn set(&mut self, value: ValueId, fact: Fact) {
        self.replace(value, fact);
    }

    /// Infers one node again after an edit, with its subgraphs, and tells whether the fact of an output changed.
    ///
    /// The edit must have kept the meaning of the outputs: where inference now knows less than before, or could only
    /// invent a symbol, the earlier knowledge stays. A second update therefore changes nothing.
    pub(crate) fn update(&mut self, model: &Model, node: NodeId) -> bool {
        Walk::new(model, self).lone_node(node)
    }

    /// The node as a call on these facts; `None` if the operator table does not know it.
    pub(crate) fn call<'a>(&'a self, model: &'a Model, node: NodeId) -> Option<Call<'a>> {
        let node = &model[node];
        let opset = table_opset(model, opsets_of(model, node.graph()), node.op())?;
        let inputs = node.inputs().iter().map(|input| input.map(|value| self.get(value)));
        Call::new(node.op(), opset, inputs, node.outputs().len(), &self.symbols)
    }

    /// A fact for each of the `outputs` of a node that is not in the model. `opset` is the version of its domain.
    pub(crate) fn infer_call(&self, op: &Operator, opset: i64, inputs: &[Option<&Fact>], outputs: usize) -> Vec<Fact> {
        let call = Call::new(op, opset, inputs.iter().copied(), outputs, &self.symbols);
        let mut facts = call.and_then(|call| walk::infer_call(&call).ok()).unwrap_or_default();
        facts.resize_with(outputs, Fact::default);
        facts
    }

    /// The source of fresh symbols, for building a [`Call`].
    pub(crate) fn symbols(&self) -> &Symbols {
        &self.symbols
    }

    fn replace(&mut self, value: ValueId, mut fact: Fact) -> Fact {
        lattice::name_opaque_sizes(&mut fact, &self.symbols);
        lattice::for_each_dim(&fact, &mut |dim| self.record_origins(dim, value));
        if self.by_value.len() <= value.index() {
            self.by_value.resize_with(value.index() + 1, Fact::default);
        }
        std::mem::replace(&mut self.by_value[value.index()], fact)
    }

    fn record_origins(&mut self, dim: &Dim, value: ValueId) {
        dim.any_atom(&mut |atom| {
            if let Atom::Symbol(Symbol::Fresh(id)) = *atom
                && id < self.symbols.issued()
            {
                self.origins.resize(self.symbols.issued() as usize, None);
                self.origins[id as usize].get_or_insert(value);
            }
            false
        });
    }
}

/// Checks that each operator that the table knows has its required operands, and no more than it takes.
pub fn check_arity(model: &Model) -> Result<()> {
    let facts = Facts::default();
    for node in model.all_nodes() {
        if let Some(call) = facts.call(model, node) {
            call.check_arity().context(|| model.describe(node))?;
        }
    }
    Ok(())
}

/// The opsets that a graph is written in: its function's, or else the model's.
pub(crate) fn opsets_of(model: &Model, graph: GraphId) -> &Opsets {
    let root = model.scopes(graph).last().filter(|&root| root != model.main());
    let function = root.and_then(|root| model.functions.with_body(root));
    function.map_or(&model.header.opsets, |function| &function.opsets)
}

/// The table's entry for a node, in whichever graph or function it is.
pub(crate) fn entry(model: &Model, node: NodeId) -> Option<&'static Op> {
    let node = &model[node];
    lookup(node.op(), table_opset(model, opsets_of(model, node.graph()), node.op())?)
}

/// The version at which to look an operator up, unless a local function overrides the table.
fn table_opset(model: &Model, opsets: &Opsets, op: &Operator) -> Option<i64> {
    opsets.version(op.domain()).filter(|_| model.function(op).is_none())
}
