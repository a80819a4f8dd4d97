//! Follows a program with concrete shapes, and finds the nodes that are left to compute in each run.
//!
//! Whatever follows from constants and shapes is computed here. A trace stops before the first node whose output
//! shapes depend on data, or that has bodies.

mod task;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(super) use self::task::{Task, Value};
use super::memory::Datum;
use super::program::{Node, Program, Slot};
use crate::dim::Dim;
use crate::error::{Context, Result};
use crate::ops::{Call, Fact, Symbols};
use crate::tensor::{DType, Shape, Tensor, element_count};

/// What a trace assumed about a value from before its start.
#[derive(Debug)]
pub(super) enum Assumption {
    Content(Tensor),
    Layout(DType, Shape),
}

impl Assumption {
    pub fn holds_for(&self, datum: &Datum) -> bool {
        match (self, datum) {
            (Assumption::Content(assumed), Datum::Known(tensor)) => assumed == tensor,
            (Assumption::Content(_), _) | (_, Datum::Known(_)) => false,
            (Assumption::Layout(dtype, shape), _) => *dtype == datum.dtype() && **shape == *datum.shape(),
        }
    }
}

pub(super) struct Trace<'a> {
    /// The position of the first node that the trace does not cover.
    pub end: usize,
    pub assumptions: Vec<(Slot, Assumption)>,
    /// The slots that the covered nodes define and something after them reads.
    pub exports: Vec<Slot>,
    program: &'a Program,
    tasks: Vec<&'a Node>,
    values: FxHashMap<Slot, Record>,
    symbols: Symbols,
}

struct Record {
    fact: Fact,
    dtype: DType,
    shape: Shape,
    producer: Option<usize>,
    /// The tasks that read it, once for each input slot.
    readers: SmallVec<[usize; 2]>,
    is_exported: bool,
}

impl Record {
    fn varying(dtype: DType, shape: &[usize]) -> Result<Record> {
        if element_count(shape)? == 0 && dtype.size().is_some() {
            return Ok(Record::known(Tensor::from_bytes(dtype, shape, bytes::Bytes::new())?));
        }
        let fact = Fact::new(Some(dtype), Some(shape.iter().map(|&size| Dim::from(size)).collect()));
        Ok(Record::new(fact, dtype, shape.into()))
    }

    fn known(tensor: Tensor) -> Record {
        let (dtype, shape) = (tensor.dtype(), tensor.shape().into());
        Record::new(tensor.into(), dtype, shape)
    }

    fn new(fact: Fact, dtype: DType, shape: Shape) -> Record {
        Record { fact, dtype, shape, producer: None, readers: SmallVec::new(), is_exported: false }
    }

    /// Strings and elements of under a byte live in tensors only.
    fn fits_a_stage(&self) -> bool {
        self.fact.constant().is_some() || self.dtype.size().is_some()
    }
}

impl<'a> Trace<'a> {
    /// Traces from the node at `start`, given the values that are live there.
    pub fn new(program: &'a Program, start: usize, live: &[Option<Datum>]) -> Result<Trace<'a>> {
        let mut trace = Trace {
            end: start,
            assumptions: Vec::new(),
            exports: Vec::new(),
            program,
            tasks: Vec::new(),
            values: FxHashMap::default(),
            symbols: Symbols::default(),
        };
        for node in program.nodes[start..].iter().take_while(|node| node.bodies.is_empty() && node.prepared.is_none()) {
            node.reads().try_for_each(|slot| trace.import(slot, live))?;
            if !trace.follow(node).context(|| node.describe())? {
                break;
            }
            trace.end += 1;
        }
        let defined = program.nodes[start..trace.end].iter().flat_map(|node| node.outputs.iter().flatten().copied());
        trace.exports = defined.filter(|&slot| program.lifetimes[slot] > trace.end).collect();
        trace.drop_dead_tasks();
        trace.link();
        Ok(trace)
    }

    fn import(&mut self, slot: Slot, live: &[Option<Datum>]) -> Result<()> {
        if self.values.contains_key(&slot) {
            return Ok(());
        }
        let record = match (&self.program.constants[slot], &live[slot]) {
            (Some(constant), _) => Record::known(constant.clone()),
            (None, Some(Datum::Known(tensor))) => {
                self.assumptions.push((slot, Assumption::Content(tensor.clone())));
                Record::known(tensor.clone())
            }
            (None, Some(datum)) => {
                self.assumptions.push((slot, Assumption::Layout(datum.dtype(), datum.shape().into())));
                Record::varying(datum.dtype(), datum.shape())?
            }
            (None, None) => unreachable!("a slot is defined before it is read"),
        };
        self.values.insert(slot, record);
        Ok(())
    }

    /// Records a node's outputs, or returns false if only running it can tell their shapes.
    fn follow(&mut self, node: &'a Node) -> Result<bool> {
        let call = self.call(node)?;
        let mut records = Vec::new();
        if !call.is_random() && call.inputs.iter().flatten().all(|fact| fact.constant().is_some()) {
            records.extend(node.outputs.iter().zip(node.evaluate(&call)?).map(|(&slot, y)| (slot, Record::known(y))));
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
            self.tasks.push(node);
        }
        self.values.extend(records.into_iter().filter_map(|(slot, record)| Some((slot?, record))));
        Ok(true)
    }

    fn call(&self, node: &'a Node) -> Result<Call<'_>> {
        node.call(node.inputs.iter().map(|input| input.map(|slot| &self.values[&slot].fact)), &self.symbols)
    }

    fn drop_dead_tasks(&mut self) {
        let mut needed: FxHashSet<Slot> = self.exports.iter().copied().collect();
        self.tasks.reverse();
        self.tasks.retain(|node| {
            let is_needed = node.outputs.iter().flatten().any(|slot| needed.contains(slot));
            needed.extend(node.reads().filter(|_| is_needed));
            is_needed
        });
        self.tasks.reverse();
    }

    fn link(&mut self) {
        let mut update = |slot: Slot, change: &dyn Fn(&mut Record)| self.values.get_mut(&slot).map(change);
        for (index, node) in self.tasks.iter().enumerate() {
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
