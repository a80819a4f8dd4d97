//! One caller's inputs, outputs and buffers.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use ndarray::{ArrayBase, ArrayViewD, CowArray, Data, Dimension, IxDyn};

use super::Plan;
use super::machine::{Machine, tensor_in};
use super::memory::{Blocks, Datum};
use super::observe::{Observer, StagePlan, Timing};
use super::program::Slot;
use crate::error::{Error, Result};
use crate::tensor::{Element, Tensor, flatten_containers};
use graphwright_kernels::Workspace;

/// The memory for runs of a [`Plan`] on one thread. It keeps its inputs until they are set again.
///
/// From the second run with the same input shapes on, nothing is allocated, provided that every node has a kernel
/// of its own (see [`profile`](Self::profile)) and no shape depends on data.
pub struct Session<'a> {
    plan: &'a Plan,
    pub(super) state: State,
}

/// What a session owns.
pub(super) struct State {
    workspace: Workspace,
    blocks: Blocks,
    /// The copies of inputs that were given as arrays.
    input_blocks: Blocks,
    inputs: Vec<Option<Datum>>,
    pub live: Vec<Option<Datum>>,
    has_live_values: bool,
    has_outputs: bool,
}

impl State {
    pub fn new(plan: &Plan, workspace: Workspace) -> State {
        State {
            workspace,
            blocks: Blocks::default(),
            input_blocks: Blocks::default(),
            inputs: vec![None; plan.program.inputs.len()],
            live: vec![None; plan.program.constants.len()],
            has_live_values: false,
            has_outputs: false,
        }
    }

    /// Lets go of the caller's tensors, and keeps the buffers.
    pub fn forget_values(&mut self) {
        self.inputs.fill(None);
        self.forget_outputs();
    }

    fn forget_outputs(&mut self) {
        // Setting each of many inputs must not go through all the slots.
        if std::mem::take(&mut self.has_live_values) {
            self.live.fill(None);
        }
        self.has_outputs = false;
    }

    /// Makes a value live, for the next run to read.
    pub fn feed(&mut self, slot: Slot, datum: Datum) {
        (self.live[slot], self.has_live_values) = (Some(datum), true);
    }

    /// Runs these nodes of the plan on the values that are live.
    pub fn execute(&mut self, plan: &Plan, nodes: Range<usize>, observer: Option<&mut Observer>) -> Result<()> {
        self.has_live_values = true;
        let (Plan { signature, program, stages, .. }, State { workspace, blocks, live, .. }) = (plan, &mut *self);
        if nodes.start == 0 {
            signature.check_ties(|position| live[program.inputs[position]].as_ref().map(Datum::shape))?;
        }
        Machine { stages, blocks, workspace, observer }.execute(program, nodes, live)?;
        self.has_outputs = true;
        Ok(())
    }
}

impl<'a> Session<'a> {
    pub(super) fn new(plan: &'a Plan, state: State) -> Session<'a> {
        Session { plan, state }
    }

    /// Sets an input, sharing the tensor's memory. The outputs of the last run are dropped.
    ///
    /// # Errors
    /// [`Error::Usage`] says what the model expects, if the name, type or shape is not that.
    pub fn set_input(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        let position = self.plan.signature.accept(name, tensor.dtype(), tensor.shape())?;
        self.state.forget_outputs();
        self.state.inputs[position] = Some(Datum::varying(tensor)?);
        Ok(())
    }

    /// Like [`set_input`](Self::set_input), but copies an array of any layout into memory that the session keeps.
    pub fn set_array<T: Element, S: Data<Elem = T>, D: Dimension>(
        &mut self,
        name: &str,
        array: &ArrayBase<S, D>,
    ) -> Result<()> {
        let position = self.plan.signature.accept(name, T::DTYPE, array.shape())?;
        self.state.forget_outputs();
        let shape = match self.state.inputs[position].take() {
            Some(Datum::Block { shape, .. }) if *shape == *array.shape() => shape,
            _ => Arc::from(array.shape()),
        };
        let len = array.len().saturating_mul(size_of::<T>());
        let block = self.state.input_blocks.prepare(position, len)?;
        let bytes = &mut block.bytes_mut()[..len];
        match array.as_slice() {
            Some(values) => bytes.copy_from_slice(bytemuck::cast_slice(values)),
            None => {
                let elements = bytes.chunks_exact_mut(size_of::<T>());
                elements.zip(array).for_each(|(element, value)| element.copy_from_slice(bytemuck::bytes_of(value)));
            }
        }
        self.state.inputs[position] = Some(Datum::Block { dtype: T::DTYPE, shape, block: block.clone(), room: None });
        Ok(())
    }

    /// Computes the outputs. The first run with new input shapes also chooses the kernels for them.
    pub fn run(&mut self) -> Result<()> {
        self.execute(None)
    }

    /// Runs once and times each step. Nodes that need no work in a run, such as reshapes, have no entry.
    pub fn profile(&mut self) -> Result<Vec<Timing>> {
        let mut observer = Observer::default();
        self.execute(Some(&mut observer))?;
        Ok(observer.into_timings())
    }

    /// Runs once, since shapes and branches may depend on data, and returns the stages that the run went through.
    pub fn stages(&mut self) -> Result<Vec<StagePlan>> {
        let mut observer = Observer::of_stages();
        self.execute(Some(&mut observer))?;
        Ok(observer.into_stages())
    }

    fn execute(&mut self, observer: Option<&mut Observer>) -> Result<()> {
        let Plan { signature, program, .. } = self.plan;
        self.state.forget_outputs();
        for (position, ((name, input), &slot)) in signature.inputs.iter().zip(&program.inputs).enumerate() {
            let datum = self.state.inputs[position].clone().or_else(|| input.default_datum());
            self.state.feed(slot, datum.ok_or_else(|| signature.missing(name))?);
        }
        self.state.execute(self.plan, 0..program.nodes.len(), observer)
    }

    /// An output of the last run, as an array that borrows the session's memory.
    pub fn output<T: Element>(&self, name: &str) -> Result<CowArray<'_, T, IxDyn>> {
        self.check_outputs()?;
        let slot = self.plan.program.outputs[self.plan.signature.output(name)?];
        let (dtype, shape, bytes) = match (&self.plan.program.constants[slot], &self.state.live[slot]) {
            (Some(tensor), _) => (tensor.dtype(), tensor.shape(), &**tensor.bytes()),
            (None, Some(datum)) => (datum.dtype(), datum.shape(), datum.bytes()),
            (None, None) => unreachable!("a run defines all outputs"),
        };
        if dtype != T::DTYPE {
            return Err(Error::Usage(format!("output `{name}` is {dtype}, not {}", T::DTYPE)));
        }
        let array = match T::view(bytes) {
            Cow::Borrowed(values) => ArrayViewD::from_shape(shape, values).map(CowArray::from),
            Cow::Owned(values) => ndarray::ArrayD::from_shape_vec(shape, values).map(CowArray::from),
        };
        Ok(array.expect("a value has as many elements as its shape"))
    }

    /// All outputs of the last run. They share the session's memory, which later runs leave alone while they exist.
    pub fn outputs(&self) -> Result<IndexMap<String, Tensor>> {
        self.check_outputs()?;
        let Plan { signature, program, .. } = self.plan;
        let tensors = program.outputs.iter().map(|&slot| tensor_in(program, &self.state.live, slot));
        Ok(flatten_containers(signature.outputs.iter().cloned().zip(tensors)))
    }

    fn check_outputs(&self) -> Result<()> {
        if self.state.has_outputs {
            return Ok(());
        }
        Err(Error::Usage("there are no outputs: no run has succeeded since the inputs were set".to_owned()))
    }
}

impl std::fmt::Debug for Session<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session").field("plan", self.plan).finish_non_exhaustive()
    }
}
