//! How the rules in [`steps`](crate::exec::steps) see a trace: as tasks, and the values between them.

use super::{Record, Trace};
use crate::exec::memory::Room;
use crate::exec::program::{Node, Slot};
use crate::exec::quantized::QuantizedConstant;
use crate::ops::Call;
use crate::tensor::{DType, Tensor};

impl Trace<'_> {
    /// The nodes that are left to compute, in the program's order.
    pub fn tasks(&self) -> impl ExactSizeIterator<Item = Task<'_>> {
        (0..self.tasks.len()).map(|index| Task { trace: self, index, widens: false })
    }

    pub fn value(&self, slot: Slot) -> Value<'_> {
        Value { trace: self, slot, widens: false }
    }
}

/// A node that must be computed in each run. The types and shapes of all its operands are known.
#[derive(Clone, Copy)]
pub(in crate::exec) struct Task<'a> {
    trace: &'a Trace<'a>,
    /// Its position among the tasks.
    pub index: usize,
    widens: bool,
}

impl<'a> Task<'a> {
    /// The same task with its `float16` values, and those of its followers, disguised as `float`.
    pub fn widened(self) -> Task<'a> {
        Task { widens: true, ..self }
    }

    fn value(self, slot: Slot) -> Value<'a> {
        Value { trace: self.trace, slot, widens: self.widens }
    }

    pub fn node(self) -> &'a Node {
        &self.trace.program.nodes[self.position()]
    }

    /// Its position among the program's nodes.
    pub fn position(self) -> usize {
        self.trace.tasks[self.index]
    }

    pub fn is_widened(self) -> bool {
        self.widens
    }

    /// Whether it applies the named operator, such as `Add` or `com.microsoft.Gelu`.
    pub fn is(self, name: &str) -> bool {
        self.node().op.is(name)
    }

    /// The attributes with their defaults, and the way into the typed views of [`crate::ops`].
    pub fn call(self) -> Call<'a> {
        self.trace.call(self.node()).expect("tracing found the operator")
    }

    pub fn input(self, position: usize) -> Option<Value<'a>> {
        Some(self.value((*self.node().inputs.get(position)?)?))
    }

    pub fn inputs(self) -> impl Iterator<Item = Value<'a>> {
        self.node().reads().map(move |slot| self.value(slot))
    }

    pub fn output(self, position: usize) -> Option<Value<'a>> {
        Some(self.value((*self.node().outputs.get(position)?)?))
    }

    pub fn outputs(self) -> impl Iterator<Item = Value<'a>> {
        self.node().outputs.iter().flatten().map(move |&slot| self.value(slot))
    }

    /// The first output, if nothing needs any other.
    pub fn only_output(self) -> Option<Value<'a>> {
        self.output(0).filter(|_| self.outputs().skip(1).all(|other| !other.is_needed()))
    }

    /// Whether `value` is its first input.
    pub fn reads_first(self, value: Value) -> bool {
        self.input(0).is_some_and(|first| first.slot == value.slot)
    }

    /// The input of a two-input task that is not `value`.
    pub fn other_input(self, value: Value) -> Option<Value<'a>> {
        self.inputs().find(|input| input.slot != value.slot).filter(|_| self.inputs().count() == 2)
    }
}

/// An input or output of a task.
#[derive(Clone, Copy)]
pub(in crate::exec) struct Value<'a> {
    trace: &'a Trace<'a>,
    pub slot: Slot,
    widens: bool,
}

impl<'a> Value<'a> {
    fn record(self) -> &'a Record<'a> {
        &self.trace.values[&self.slot]
    }

    /// The type in which the rule gets the value or gives it.
    pub fn dtype(self) -> DType {
        if self.widens && self.stored_dtype() == DType::F16 { DType::F32 } else { self.stored_dtype() }
    }

    /// The type that the graph gives it.
    pub fn stored_dtype(self) -> DType {
        self.record().dtype
    }

    /// The value without any disguise.
    pub fn stored(self) -> Value<'a> {
        Value { widens: false, ..self }
    }

    pub fn shape(self) -> &'a [usize] {
        &self.record().shape
    }

    pub fn rank(self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    pub fn len(self) -> usize {
        self.shape().iter().product()
    }

    /// The value itself, if its elements are `f32`.
    pub fn float(self) -> Option<Value<'a>> {
        Some(self).filter(|value| value.dtype() == DType::F32)
    }

    /// The content in its stored type, if it is the same in every run with these shapes.
    pub fn constant(self) -> Option<&'a Tensor> {
        self.record().fact.constant().or_else(|| self.quantized().map(QuantizedConstant::floats))
    }

    /// Whether it has a [`constant`](Self::constant) content. Asking this dequantizes nothing.
    pub fn is_constant(self) -> bool {
        self.record().fact.constant().is_some() || self.quantized().is_some()
    }

    /// The levels behind a constant that is the result of a DequantizeLinear.
    pub fn quantized(self) -> Option<&'a QuantizedConstant> {
        self.record().quantized
    }

    /// How far a value from before the stage can grow in place.
    pub fn room(self) -> Option<Room> {
        self.record().room
    }

    /// The content of a constant that is one `f32`.
    pub fn scalar(self) -> Option<f32> {
        let tensor = self.float().filter(|value| value.len() == 1)?.constant()?;
        Some(tensor.to_f64s().ok()?[0] as f32)
    }

    pub fn producer(self) -> Option<Task<'a>> {
        self.record().producer.map(|index| Task { trace: self.trace, index, widens: false })
    }

    /// The one task that reads it, if it reads it once and nothing else needs it.
    pub fn sole_reader(self) -> Option<Task<'a>> {
        match *self.record().readers {
            [index] if !self.record().is_exported => Some(Task { trace: self.trace, index, widens: self.widens }),
            _ => None,
        }
    }

    /// The tasks that read it, once for each input slot, unless something after the stage needs it too.
    pub fn readers(self) -> Option<impl ExactSizeIterator<Item = Task<'a>>> {
        let task = move |&index: &usize| Task { trace: self.trace, index, widens: self.widens };
        (!self.record().is_exported).then(|| self.record().readers.iter().map(task))
    }

    /// Whether a node after the stage reads it.
    pub fn outlives_stage(self) -> bool {
        self.trace.program.lifetimes[self.slot] > self.trace.end
    }

    pub fn is_needed(self) -> bool {
        self.record().is_exported || !self.record().readers.is_empty()
    }
}
