//! Turns the tasks of a trace into steps. [`Lowering`] is what the rules in [`super::steps`] work with.

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Layout;
use super::memory::{Room, aligned_copy, byte_len, is_aligned};
use super::program::Slot;
use super::quantized::single_precision;
use super::stage::{Export, Instruction, Stage};
use super::step::{Code, Io, Operand, Place, Step};
use super::steps;
use super::trace::{Task, Trace, Value};
use super::weights::Weights;
use crate::error::{Error, Result};
use crate::tensor::{DType, Shape, Tensor};
use graphwright_kernels::Isa;

const MAX_FOLLOWER_INPUTS: usize = 16;
/// A rule that takes over a later task has that one's operands lowered first, whose rules may do the same.
const MAX_NESTING: usize = 16;

/// What the choice of kernels depends on, beyond the graph and the shapes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub isa: Isa,
    pub threads: usize,
    pub fuse: bool,
}

/// A stage under construction.
pub(super) struct Lowering<'a> {
    pub settings: Settings,
    pub weights: &'a mut Weights,
    operands: FxHashMap<Slot, Operand>,
    /// Rearranged copies of values, for readers that want the same arrangement.
    copies: FxHashMap<Slot, Vec<Operand>>,
    /// The caches that steps grow in place.
    rooms: FxHashMap<Slot, Room>,
    /// Whether a rule has taken charge of each task.
    claimed: Vec<bool>,
    /// The task being lowered, then those that its rule has absorbed.
    covered: Vec<Task<'a>>,
    /// How many rules are waiting for operands to be lowered.
    nesting: usize,
    /// The size of each temporary, in bytes.
    temporaries: Vec<usize>,
    instructions: Vec<Instruction>,
}

/// Chooses the kernels for a trace, and the memory for them.
pub(super) fn lower(trace: Trace, settings: Settings, weights: &mut Weights) -> Stage {
    let mut lowering = Lowering {
        settings,
        weights,
        operands: FxHashMap::default(),
        copies: FxHashMap::default(),
        rooms: FxHashMap::default(),
        claimed: vec![false; trace.tasks().len()],
        covered: Vec::new(),
        nesting: 0,
        temporaries: Vec::new(),
        instructions: Vec::new(),
    };
    trace.tasks().for_each(|task| lowering.lower_task(task));
    let exports = trace.exports.iter().map(|&slot| (slot, lowering.export(trace.value(slot)))).collect();
    let Lowering { instructions, temporaries, .. } = lowering;
    let Trace { end, is_blocked, fingerprints, assumptions, .. } = trace;
    let mut stage =
        Stage { end, is_blocked, fingerprints, assumptions, instructions, exports, block_sizes: Vec::new() };
    stage.plan_memory(&temporaries);
    stage
}

impl<'a> Lowering<'a> {
    fn lower_task(&mut self, task: Task<'a>) {
        if std::mem::replace(&mut self.claimed[task.index], true) {
            return;
        }
        let interrupted = std::mem::replace(&mut self.covered, vec![task]);
        // Operands are converted only when a rule asks for them, and conversions that go unused are dropped.
        let has_halves = task.inputs().any(|input| input.dtype() == DType::F16);
        let lowered = self.offer(task) || (has_halves && self.offer(task.widened()));
        if !lowered {
            steps::evaluate(task, self);
        }
        self.covered = interrupted;
    }

    fn offer(&mut self, task: Task<'a>) -> bool {
        steps::rules_for(task).iter().any(|rule| {
            let accepted = rule(task, self).is_some();
            if accepted {
                self.narrow_results();
            } else {
                self.covered.drain(1..).for_each(|absorbed| self.claimed[absorbed.index] = false);
            }
            accepted
        })
    }

    /// Rounds what a rule has computed in `float` for values that are `float16`.
    fn narrow_results(&mut self) {
        for value in self.covered.clone().into_iter().flat_map(Task::outputs) {
            if let Some(wide) = self.operands.get(&value.slot).filter(|x| x.dtype != value.stored_dtype()).cloned() {
                let narrow = steps::change_width(self, &wide);
                self.operands.insert(value.slot, narrow);
            }
        }
    }

    fn widen(&mut self, value: Value<'a>) -> Operand {
        let narrow = self.operand(value.stored());
        match value.constant().and_then(|tensor| self.float_form(tensor, &[], || single_precision(tensor))) {
            Some(wide) => wide,
            None => steps::change_width(self, &narrow),
        }
    }

    /// An export must fill a block of its own from the start, so a view of anything else is copied.
    fn export(&mut self, value: Value<'a>) -> Export {
        if let Some(tensor) = value.constant() {
            return Export::Known(tensor.clone());
        }
        self.covered = value.producer().into_iter().collect();
        if let Some(operand @ &Operand { place: Place::Imported(from), .. }) = self.operands.get(&value.slot)
            && let Some(&room) = self.rooms.get(&from)
            && operand.rank() > room.axis
            && operand.layout == Room::layout(Some(room), value.shape())
        {
            return Export::Cache { from, shape: value.shape().into() };
        }
        let mut operand = self.dense(value);
        loop {
            match operand.place {
                Place::Temporary(block) if self.temporaries[block] == byte_len(operand.dtype, &operand.shape) => {
                    return Export::Block { dtype: operand.dtype, shape: value.shape().into(), block };
                }
                _ => operand = steps::copy(self, &operand, Layout::dense(value.shape())),
            }
        }
    }

    /// Where a value is, in whatever layout it has. If its producer comes later in the program, that is moved up.
    pub fn operand(&mut self, value: Value<'a>) -> Operand {
        if value.dtype() != value.stored_dtype() {
            return self.widen(value);
        }
        if !self.is_ready(value) {
            self.lower_ancestors(value);
        }
        let place = match (value.constant(), self.operands.get(&value.slot)) {
            (Some(tensor), _) => Place::Constant(tensor.clone()),
            (None, Some(operand)) => return operand.clone(),
            (None, None) => {
                assert!(value.producer().is_none(), "a rule left an output undefined");
                Place::Imported(value.slot)
            }
        };
        Operand { place, dtype: value.dtype(), layout: Room::layout(value.room(), value.shape()) }
    }

    fn lower_ancestors(&mut self, value: Value<'a>) {
        let (mut waiting, mut ancestors, mut seen) = (vec![value], Vec::new(), FxHashSet::default());
        while let Some(value) = waiting.pop() {
            if let Some(task) = value.producer().filter(|task| !self.is_ready(value) && seen.insert(task.index)) {
                ancestors.push(task);
                waiting.extend(task.inputs());
            }
        }
        ancestors.sort_by_key(|task| task.index);
        self.nesting += 1;
        ancestors.into_iter().for_each(|task| self.lower_task(task));
        self.nesting -= 1;
    }

    /// Whether the steps so far have computed a value.
    pub fn is_ready(&self, value: Value) -> bool {
        value.is_constant() || value.producer().is_none() || self.operands.contains_key(&value.slot)
    }

    /// A value in row-major order, copied if need be.
    pub fn dense(&mut self, value: Value<'a>) -> Operand {
        self.arranged(value, Layout::dense(value.shape()))
    }

    /// A value with the strides of a layout that has its shape and no gaps, copied if need be.
    pub fn arranged(&mut self, value: Value<'a>, layout: Layout) -> Operand {
        let operand = self.operand(value);
        let copies = self.copies.get(&value.slot).into_iter().flatten();
        let fits = |form: &&Operand| form.dtype == operand.dtype && form.matches(&layout);
        if let Some(found) = [&operand].into_iter().chain(copies).find(fits) {
            return found.view(Layout { offset: found.offset, ..layout });
        }
        let copy = steps::copy(self, &operand, layout);
        self.copies.entry(value.slot).or_default().push(copy.clone());
        copy
    }

    /// A value under another shape with as many elements, copied only if strides cannot express that.
    pub fn reshaped(&mut self, value: Value<'a>, shape: &[usize]) -> Option<Operand> {
        self.operand(value).reshaped(shape).or_else(|| self.dense(value).reshaped(shape))
    }

    /// Memory for one step to write, in a layout without gaps. Unless it is given to [`define`](Self::define) or
    /// read by a later step, it is scratch space.
    pub fn allocate(&mut self, dtype: DType, layout: Layout) -> Operand {
        self.temporaries.push(byte_len(dtype, &layout.shape));
        Operand { place: Place::Temporary(self.temporaries.len() - 1), dtype, layout }
    }

    /// Like [`allocate`](Self::allocate), for `float` elements in row-major order.
    pub fn allocate_floats(&mut self, shape: &[usize]) -> Operand {
        self.allocate(DType::F32, Layout::dense(shape))
    }

    /// Says where later readers find a value.
    pub fn define(&mut self, value: Value, operand: Operand) {
        assert!(operand.dtype == value.dtype() && *operand.shape == *value.shape(), "an operand must match its value");
        self.operands.insert(value.slot, operand);
    }

    /// Allocates and defines a value in row-major order.
    pub fn output(&mut self, value: Value) -> Operand {
        self.output_in(value, Layout::dense(value.shape()))
    }

    /// Allocates and defines a value in any layout without gaps.
    pub fn output_in(&mut self, value: Value, layout: Layout) -> Operand {
        let operand = self.allocate(value.dtype(), layout);
        self.define(value, operand.clone());
        operand
    }

    /// A cache with one axis made longer in place, if it has the room and nothing but the current task reads it.
    /// Its old elements stay, and a step must write the new ones.
    pub fn grow(&mut self, cache: Value<'a>, axis: usize, len: usize) -> Option<Operand> {
        let room = cache.room().filter(|room| room.axis == axis && room.capacity >= len)?;
        let is_private =
            cache.sole_reader().is_some() && !cache.outlives_stage() && cache.dtype() == cache.stored_dtype();
        is_private.then(|| {
            self.rooms.insert(cache.slot, room);
            let mut shape = Shape::from(cache.shape());
            shape[axis] = len;
            self.operand(cache).view(Room::layout(Some(room), &shape))
        })
    }

    /// The task that alone reads a value, if the current rule may take it over.
    pub fn follower(&self, value: Value<'a>) -> Option<Task<'a>> {
        value.sole_reader().filter(|&task| self.may_absorb(task))
    }

    /// Rules look at all inputs of a task that they might take over, so one with many would be looked at too often.
    pub fn may_absorb(&self, task: Task) -> bool {
        let is_cheap = task.node().inputs.len() <= MAX_FOLLOWER_INPUTS && self.nesting < MAX_NESTING;
        self.settings.fuse && !self.claimed[task.index] && is_cheap
    }

    /// Takes over a [`follower`](Self::follower): the current rule must define its outputs, and need not define
    /// the value that led to it.
    pub fn absorb(&mut self, task: Task<'a>) {
        self.claimed[task.index] = true;
        self.covered.push(task);
    }

    /// Like [`Weights::prepare`], for a form that is `float` elements in the same shape.
    pub fn float_form(
        &mut self,
        source: &Tensor,
        variant: &[usize],
        make: impl FnOnce() -> Option<Vec<f32>>,
    ) -> Option<Operand> {
        let form = self.weights.prepare(source, variant, || Some(Tensor::vector(make()?).bytes().clone()))?;
        Tensor::from_bytes(DType::F32, source.shape(), form.share()).ok().map(Operand::constant)
    }

    /// Appends a step.
    pub fn emit(&mut self, step: Step, code: impl Fn(&mut Io) -> Result<()> + Send + Sync + 'static) {
        self.emit_boxed(step, Box::new(code));
    }

    fn emit_boxed(&mut self, mut step: Step, code: Code) {
        let mut alignment = Ok(());
        for read in step.reads.iter_mut().filter(|read| read.needs_alignment) {
            if let Place::Constant(tensor) = &mut read.place {
                alignment = alignment.and(self.align(tensor).ok_or(tensor.byte_len()));
            }
        }
        let code: Code = match alignment {
            Ok(()) => code,
            Err(bytes) => Box::new(move |_| Err(Error::Limit(format!("{bytes} bytes do not fit in memory")))),
        };
        let nodes = self.covered.iter().map(|task| task.position()).collect();
        self.instructions.push(Instruction { step, code, nodes });
    }

    fn align(&mut self, tensor: &mut Tensor) -> Option<()> {
        if !is_aligned(tensor) && !tensor.is_empty() {
            let bytes = self
                .weights
                .prepare(tensor, &[], || aligned_copy(tensor.bytes()).ok())?
                .share()
                .slice(..tensor.byte_len());
            *tensor = Tensor::from_bytes(tensor.dtype(), tensor.shape(), bytes).ok()?;
        }
        Some(())
    }
}
