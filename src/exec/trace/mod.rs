//! Follows a program with concrete shapes, and finds the nodes that are left to compute in each run.
//!
//! Whatever follows from constants and shapes is computed here. A trace stops before the first node whose output
//! shapes depend on data, or that has bodies.

mod task;

use std::hash::{Hash, Hasher};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};
use smallvec::SmallVec;

pub(super) use self::task::{Task, Value};
use super::memory::{Datum, Room};
use super::program::{Node, Program, Slot};
use super::quantized::QuantizedConstant;
use crate::dim::Dim;
use crate::error::{Context, Result};
use crate::ops::{Call, Fact, Symbols};
use crate::tensor::{DType, Shape, Tensor, element_count};

/// How much of a known value goes into a fingerprint. A difference that it misses only costs time.
const HASHED_BYTES: usize = 256;

/// What a trace assumed about a value from before its start.
#[derive(Debug)]
pub(super) enum Assumption {
    Content(Tensor),
    Layout(DType, Shape, Option<Room>),
}

impl Assumption {
    pub fn holds_for(&self, datum: &Datum) -> bool {
        match (self, datum) {
            (Assumption::Content(assumed), Datum::Known(tensor)) => assumed == tensor,
            (Assumption::Content(assumed), _) => *assumed.shape() == *datum.shape() && *assumed == datum.to_tensor(),
            (_, Datum::Known(_)) => false,
            (Assumption::Layout(dtype, shape, room), _) => {
                *dtype == datum.dtype() && **shape == *datum.shape() && *room == datum.room()
            }
        }
    }
}

pub(super) struct Trace<'a> {
    /// The position of the first node that the trace does not cover.
    pub end: usize,
    /// Whether that node must run on its own. Otherwise another trace can start with it.
    pub is_blocked: bool,
    /// For each node, a hash of what is known about its operands.
    pub fingerprints: Vec<u64>,
    pub assumptions: Vec<(Slot, Assumption)>,
    /// The slots that the covered nodes define and something after them reads.
    pub exports: Vec<Slot>,
    program: &'a Program,
    /// The positions of the nodes that are left to compute.
    tasks: Vec<usize>,
    values: FxHashMap<Slot, Record<'a>>,
    symbols: Symbols,
}

struct Record<'a> {
    fact: Fact,
    dtype: DType,
    shape: Shape,
    room: Option<Room>,
    quantized: Option<&'a QuantizedConstant>,
    producer: Option<usize>,
    /// The tasks that read it, once for each input slot.
    readers: SmallVec<[usize; 2]>,
    is_exported: bool,
}

impl Record<'_> {
    fn varying(dtype: DType, shape: &[usize]) -> Result<Self> {
        if element_count(shape)? == 0 && dtype.size().is_some() {
            return Ok(Record::known(Tensor::from_bytes(dtype, shape, bytes::Bytes::new())?));
        }
        let fact = Fact::new(Some(dtype), Some(shape.iter().map(|&size| Dim::from(size)).collect()));
        Ok(Record::new(fact, dtype, shape.into()))
    }

    fn known(tensor: Tensor) -> Self {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().into());
        Record::new(tensor.into(), dtype, shape)
    }

    fn new(fact: Fact, dtype: DType, shape: Shape) -> Self {
        Record {
            fact,
            dtype,
            shape,
            room: None,
            quantized: None,
            producer: None,
            readers: SmallVec::new(),
            is_exported: false,
        }
    }

    /// Strings and elements of under a byte live in tensors only.
    fn fits_a_stage(&self) -> bool {
        self.fact.constant().is_some() || self.dtype.size().is_some()
    }
}

impl<'a> Trace<'a> {
    /// Traces as many of these nodes as it can, given the values that are live before the first.
    pub fn new(program: &'a Program, nodes: Range<usize>, live: &[Option<Datum>]) -> Result<Trace<'a>> {
        let start = nodes.start;
        let mut trace = Trace {
            end: start,
            is_blocked: false,
            fingerprints: Vec::new(),
            assumptions: Vec::new(),
            exports: Vec::new(),
            program,
            tasks: Vec::new(),
            values: FxHashMap::default(),
            symbols: Symbols::default(),
        };
        for node in &program.nodes[nodes] {
            let sizing = node.sizing_input();
            // The next trace will find its content among the live values.
            if sizing.and_then(|slot| trace.values.get(&slot)).is_some_and(|record| record.fact.constant().is_none()) {
                break;
            }
            let runs_alone = !node.bodies.is_empty() || node.prepared.is_some();
            if !runs_alone {
                node.reads().try_for_each(|slot| trace.import(slot, live, sizing == Some(slot)))?;
            }
            if runs_alone || !trace.follow(node).context(|| node.describe())? {
                trace.is_blocked = true;
                break;
            }
            trace.fingerprints.push(trace.fingerprint(node));
            trace.end += 1;
        }
        let defined = program.nodes[start..trace.end].iter().flat_map(|node| node.outputs.iter().flatten().copied());
        trace.exports = defined.filter(|&slot| program.lifetimes[slot] > trace.end).collect();
        trace.drop_dead_tasks();
        trace.link();
        Ok(trace)
    }

    fn import(&mut self, slot: Slot, live: &[Option<Datum>], wants_content: bool) -> Result<()> {
        if self.values.contains_key(&slot) {
            return Ok(());
        }
        let record = match (&self.program.constants[slot], &live[slot]) {
            (Some(constant), _) => Record::known(constant.clone()),
            (None, Some(datum)) if wants_content || matches!(datum, Datum::Known(_)) => {
                self.assumptions.push((slot, Assumption::Content(datum.to_tensor())));
                Record::known(datum.to_tensor())
            }
            (None, Some(datum)) => {
                self.assumptions.push((slot, Assumption::Layout(datum.dtype(), datum.shape().into(), datum.room())));
                Record { room: datum.room(), ..Record::varying(datum.dtype(), datum.shape())? }
            }
            (None, None) => {
                let weights = self.program.quantized.get(&slot).expect("a slot is defined before it is read");
                Record { quantized: Some(weights), ..Record::varying(weights.dtype, weights.levels.shape())? }
            }
        };
        self.values.insert(slot, record);
        Ok(())
    }

    /// Records a node's outputs, or returns false if only running it can tell their shapes.
    fn follow(&mut self, node: &'a Node) -> Result<bool> {
        let call = self.call(node)?;
        let mut records = Vec::new();
        let is_constant = !call.is_random() && call.inputs.iter().flatten().all(|fact| fact.constant().is_some());
        // The evaluator refuses a Cast whose result runtimes disagree on, but a run has to go on with some result.
        let results =
            is_constant.then(|| node.evaluate(&call)).filter(|results| results.is_ok() || !node.op.is("Cast"));
        if let Some(results) = results {
            records.extend(node.outputs.iter().zip(results?).map(|(&slot, y)| (slot, Record::known(y))));
        } else {
            for (&slot, fact) in node.outputs.iter().zip(call.infer()?).filter(|(slot, _)| slot.is_some()) {
                records.push(match (fact.constant(), fact.dtype.zip(fact.static_shape())) {
                    (Some(tensor), _) => (slot, Record::known(tensor.clone())),
                    (None, Some((dtype, shape))) => (slot, Record::varying(dtype, &shape)?),
                    (None, None) => return Ok(false),
                });
            }
        }
        drop(call);
        if records.iter().any(|(_, record)| record.fact.constant().is_none()) {
            let inputs = node.reads().map(|slot| &self.values[&slot]);
            if !inputs.chain(records.iter().map(|(_, record)| record)).all(Record::fits_a_stage) {
                return Ok(false);
            }
            self.tasks.push(self.end);
        }
        self.values.extend(records.into_iter().filter_map(|(slot, record)| Some((slot?, record))));
        Ok(true)
    }

    fn fingerprint(&self, node: &Node) -> u64 {
        let mut hasher = FxHasher::default();
        for slot in node.reads().chain(node.outputs.iter().flatten().copied()) {
            let Some(record) = self.values.get(&slot).filter(|_| self.program.constants[slot].is_none()) else {
                continue;
            };
            let start = record.fact.constant().map(|tensor| &tensor.bytes()[..tensor.bytes().len().min(HASHED_BYTES)]);
            (&record.shape, start).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn call(&self, node: &'a Node) -> Result<Call<'_>> {
        node.call(node.inputs.iter().map(|input| input.map(|slot| &self.values[&slot].fact)), &self.symbols)
    }

    fn drop_dead_tasks(&mut self) {
        let mut needed: FxHashSet<Slot> = self.exports.iter().copied().collect();
        self.tasks.reverse();
        self.tasks.retain(|&position| {
            let node = &self.program.nodes[position];
            let is_needed = node.outputs.iter().flatten().any(|slot| needed.contains(slot));
            needed.extend(node.reads().filter(|_| is_needed));
            is_needed
        });
        self.tasks.reverse();
    }

    fn link(&mut self) {
        let mut update = |slot: Slot, change: &dyn Fn(&mut Record<'a>)| self.values.get_mut(&slot).map(change);
        for (index, node) in self.tasks.iter().map(|&position| &self.program.nodes[position]).enumerate() {
            for slot in node.reads() {
                update(slot, &|record| record.readers.push(index));
            }
            for &slot in node.outputs.iter().flatten() {
                update(slot, &|record| record.producer = Some(index));
            }
        }
        for &slot in &self.exports {
            update(slot, &|record| record.is_exported = true);
        }
    }
}
