//! A node on its way into the next opset, as an adapter edits it.

use std::ops::{Deref, DerefMut};

use smallvec::smallvec;

use super::replacement::Replacement;
use crate::dim::Dim;
use crate::error::{Result, invalid, unsupported};
use crate::infer::Facts;
use crate::ir::{AttrValue, Model, NodeId, Operator, ValueId, ValueList};
use crate::ops::{Builder, Call, normalize_axis};
use crate::tensor::{DType, Tensor};

/// Returns an [`Error::Unsupported`](crate::Error::Unsupported) unless the condition holds.
macro_rules! need {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::unsupported!($($reason)+));
        }
    };
}
pub(super) use need;

/// An editable copy of a node. It is also a [`Builder`] for further nodes, in the opset that the step leads to.
pub(super) struct Draft<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    node: NodeId,
    /// The node as it was before this step.
    pub call: Call<'a>,
    /// The opset in which the whole conversion ends.
    pub target: i64,
    pub op: Operator,
    pub inputs: ValueList,
    wanted: Vec<bool>,
    builder: Builder,
    results: Option<ValueList>,
}

impl<'a> Draft<'a> {
    pub fn new(model: &'a Model, facts: &'a Facts, node: NodeId, call: Call<'a>, next: i64, target: i64) -> Draft<'a> {
        Draft {
            model,
            facts,
            node,
            call,
            target,
            op: model[node].op().clone(),
            inputs: model[node].inputs().into(),
            wanted: model[node].outputs().iter().map(Option::is_some).collect(),
            builder: Builder::new(next),
            results: None,
        }
    }

    /// `None` if the node can stay as it is.
    pub fn finish(mut self) -> Result<Option<Replacement>> {
        let node = &self.model[self.node];
        let is_unchanged =
            self.op == *node.op() && self.inputs[..] == *node.inputs() && self.wanted.len() == node.outputs().len();
        // An omitted input still counts, and the next opset may not have its slot.
        let has_empty_tail = self.inputs.last() == Some(&None) && self.op.attributes.graphs().next().is_none();
        let results = match self.results.take() {
            None if is_unchanged && !has_empty_tail => return Ok(None),
            None => self.emit(),
            Some(results) => results,
        };
        for (slot, output) in node.outputs().iter().enumerate() {
            let is_used = output.is_some_and(|output| !self.model[output].uses().is_empty());
            let is_kept = results.get(slot).is_some_and(Option::is_some);
            need!(is_kept || !is_used, "output {slot} has no counterpart in opset {}", self.opset());
        }
        need!(self.op.attributes.graphs().next().is_none(), "a node with subgraphs cannot be rebuilt");
        Ok(Some(Replacement { fragment: self.builder.finish(), results }))
    }

    /// Adds the node as it now stands, for an adapter that puts further nodes behind it.
    pub fn emit(&mut self) -> ValueList {
        self.builder.node_with_slots(self.op.clone(), self.inputs.clone(), &self.wanted)
    }

    /// Adds the node as it now stands, but on one other operand.
    pub fn emit_on(&mut self, x: ValueId) -> ValueId {
        self.builder.node(self.op.clone(), [x])
    }

    /// Drops the node in favour of a value.
    pub fn replace_by(&mut self, result: ValueId) -> Result<()> {
        self.results = Some(smallvec![Some(result)]);
        Ok(())
    }

    /// Drops the node in favour of its expansion.
    pub fn expand(&mut self) -> Result<()> {
        self.results = Some(self.call.expand(&self.inputs, &mut self.builder)?);
        Ok(())
    }

    /// Drops the later outputs, which nothing may read.
    pub fn keep_outputs(&mut self, count: usize) {
        self.wanted.truncate(count);
    }

    pub fn input(&self, slot: usize) -> Result<ValueId> {
        self.inputs.get(slot).copied().flatten().ok_or_else(|| invalid!("input {slot} is missing"))
    }

    pub fn set_input(&mut self, slot: usize, value: impl Into<Option<ValueId>>) {
        self.inputs.resize(self.inputs.len().max(slot + 1), None);
        self.inputs[slot] = value.into();
    }

    pub fn set_constant(&mut self, slot: usize, tensor: Tensor) {
        let value = self.constant(tensor);
        self.set_input(slot, value);
    }

    pub fn set(&mut self, name: &str, value: impl Into<AttrValue>) {
        self.op.attributes.set(name, value);
    }

    pub fn remove(&mut self, name: &str) {
        self.op.attributes.remove(name);
    }

    /// Removes an attribute that the next opset lacks, provided that it has the value which that opset implies.
    pub fn remove_default(&mut self, name: &str, implied: impl Into<AttrValue>) -> Result<()> {
        let is_implied = self.op.attributes.remove(name).is_none_or(|given| given.value == implied.into());
        need!(is_implied, "opset {} has nothing like this `{name}`", self.opset());
        Ok(())
    }

    /// Turns a list of integers into an input.
    pub fn ints_to_input(&mut self, name: &str, slot: usize) -> Result<()> {
        let is_optional = matches!(name, "axes" | "split");
        if let Some(list) = self.call.attributes.ints(name)?.filter(|list| !list.is_empty() || !is_optional) {
            self.set_constant(slot, Tensor::vector(list));
        }
        self.remove(name);
        Ok(())
    }

    /// Takes an input off the node. It must be constant, if it is there at all.
    pub fn take_constant(&mut self, slot: usize, name: &str) -> Result<Option<&'a Tensor>> {
        let Some(fact) = self.call.optional(slot) else { return Ok(None) };
        need!(fact.constant().is_some(), "opset {} needs `{name}` to be a constant", self.opset());
        self.set_input(slot, None);
        Ok(fact.constant())
    }

    pub fn take_ints(&mut self, slot: usize, name: &str) -> Result<Option<Vec<i64>>> {
        self.take_constant(slot, name)?.map(Tensor::to_i64s).transpose()
    }

    pub fn take_number(&mut self, slot: usize, name: &str) -> Result<Option<f64>> {
        match self.take_constant(slot, name)?.map(Tensor::to_f64s).transpose()?.as_deref() {
            None => Ok(None),
            Some(&[number]) => Ok(Some(number)),
            Some(_) => Err(invalid!("`{name}` must be one number")),
        }
    }

    /// Turns a constant input into a list of integers.
    pub fn input_to_ints(&mut self, slot: usize, name: &str) -> Result<()> {
        if let Some(list) = self.take_ints(slot, name)? {
            self.set(name, list);
        }
        Ok(())
    }

    /// Turns a constant input into a float attribute, which must hold it exactly.
    pub fn input_to_float(&mut self, slot: usize, name: &str) -> Result<()> {
        if let Some(number) = self.take_number(slot, name)? {
            let is_exact = f64::from(number as f32) == number || number.is_nan();
            need!(is_exact, "`{name}` is {number}, which a float attribute cannot hold");
            self.set(name, number as f32);
        }
        Ok(())
    }

    pub fn dtype(&self, slot: usize) -> Result<DType> {
        self.call.input(slot)?.dtype.ok_or_else(|| unsupported!("the type of input {slot} is unknown"))
    }

    pub fn shape(&self, slot: usize) -> Result<&'a [Dim]> {
        self.call.input(slot)?.shape.as_deref().ok_or_else(|| unsupported!("the rank of input {slot} is unknown"))
    }

    /// Whether an input is there, and known to have no elements.
    pub fn is_empty(&self, slot: usize) -> bool {
        self.call.optional(slot).and_then(|fact| fact.element_count()).is_some_and(|count| count == 0)
    }

    pub fn rank(&self) -> Result<usize> {
        Ok(self.shape(0)?.len())
    }

    /// An axis of input 0, counted from the front.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        normalize_axis(axis, self.rank()?)
    }

    /// The length of an axis of input 0, as a vector.
    pub fn length(&mut self, axis: usize) -> Result<ValueId> {
        let known = self.shape(0).ok().and_then(|shape| shape.get(axis)?.as_int());
        if let Some(size) = known {
            return Ok(self.ints([size]));
        }
        let x = self.input(0)?;
        let inputs = [self.node("Shape", [x]), self.ints([axis as i64])];
        Ok(self.node("Gather", inputs))
    }
}

impl Deref for Draft<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Draft<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
