//! What a call costs a runtime: the arithmetic that it does, and the bytes that it moves.

use std::iter::Sum;

use crate::dim::Dim;
use crate::ops::{Call, Class, Fact, Op, Trait};

/// The cost of one run of some nodes. The numbers are floats, since products of sizes may overflow an integer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    /// A multiply-add counts as two operations, an elementwise operator as one for each result, and a reduction or
    /// pool as one for each element that it reads. Moving data takes none.
    pub flops: f64,
    /// The bytes that are read and written, each counted once.
    pub bytes: f64,
    /// How many kernels a runtime has to start.
    pub calls: usize,
}

impl Cost {
    /// The arithmetic and the bytes as one number. A CPU does about four operations in the time that it moves a byte.
    pub fn work(self) -> f64 {
        self.flops + 4.0 * self.bytes
    }

    /// The work, and as much for each call as takes about half a microsecond. This is for comparing costs only.
    pub fn time(self) -> f64 {
        self.work() + 20_000.0 * self.calls as f64
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), |a, b| Cost {
            flops: a.flops + b.flops,
            bytes: a.bytes + b.bytes,
            calls: a.calls + b.calls,
        })
    }
}

/// Counts the operations of a call, if the sizes that matter are known.
pub(in crate::ops) type Flops = fn(&Sizes) -> Option<f64>;

impl Op {
    pub(in crate::ops) const fn flops(self, flops: Flops) -> Op {
        Op { flops: Some(flops), ..self }
    }
}

impl Call<'_> {
    /// The operations that it takes to give these results. Every symbol in a size counts as `open`; without that
    /// number, only sizes that are numbers are known.
    pub(crate) fn flops(&self, results: &[&Fact], open: Option<usize>) -> Option<f64> {
        let usual = match self.op {
            op if op.has(Trait::Reduces) => per_operand,
            op if op.has(Trait::Converts) || (op.has(Trait::Exact) && !self.is_elementwise()) => |_: &Sizes| Some(0.0),
            _ => per_result as Flops,
        };
        self.op.flops.unwrap_or(usual)(&Sizes { call: self, results, open })
    }

    /// As [`Call::flops`], with the bytes.
    pub(crate) fn cost(&self, results: &[&Fact], open: Option<usize>) -> Option<Cost> {
        Some(Cost {
            flops: self.flops(results, open)?,
            bytes: Sizes { call: self, results, open }.bytes_moved()?,
            calls: 1,
        })
    }
}

/// The sizes around one call.
pub(in crate::ops) struct Sizes<'a, 'c> {
    pub call: &'a Call<'c>,
    results: &'a [&'a Fact],
    open: Option<usize>,
}

impl Sizes<'_, '_> {
    pub fn number(&self, size: &Dim) -> Option<f64> {
        Some(size.evaluate(&|_| i64::try_from(self.open?).ok())?.max(0) as f64)
    }

    fn shape(&self, fact: &Fact) -> Option<Vec<f64>> {
        fact.shape.as_ref()?.iter().map(|size| self.number(size)).collect()
    }

    /// The shape of an input.
    pub fn input(&self, slot: usize) -> Option<Vec<f64>> {
        self.shape(self.call.optional(slot)?)
    }

    /// The elements of an input.
    pub fn read(&self, slot: usize) -> Option<f64> {
        Some(self.input(slot)?.iter().product())
    }

    /// The elements of the first result.
    pub fn written(&self) -> Option<f64> {
        Some(self.shape(self.results.first()?)?.iter().product())
    }

    /// The operations when each of so many elements meets one filter of the weights in a slot.
    pub fn filtering(&self, elements: f64, weights: usize) -> Option<f64> {
        Some(2.0 * elements * self.input(weights)?.iter().skip(1).product::<f64>())
    }

    /// The operations when each element of the query and of the result meets every key, those of the cache in slot
    /// `past` included.
    pub fn attending(&self, past: usize) -> Option<f64> {
        let length = |slot| self.input(slot)?.iter().rev().nth(1).copied();
        let cached = if self.call.optional(past).is_some() { length(past)? } else { 0.0 };
        Some(2.0 * (self.read(0)? + self.written()?) * (length(1)? + cached))
    }

    fn bytes_moved(&self) -> Option<f64> {
        let op = self.call.op;
        // A reshaped tensor shares the memory of the original.
        if op.class == Class::Reshaping {
            return Some(0.0);
        }
        let bytes = |fact: &Fact| Some(self.shape(fact)?.iter().product::<f64>() * fact.dtype?.bits()? as f64 / 8.0);
        let written = self.results.iter().map(|result| bytes(result)).sum::<Option<f64>>()?;
        let read = self.call.inputs.iter().enumerate().map(|(slot, input)| match input {
            Some(_) if slot == 0 && op.has(Trait::Picks) => Some(written),
            Some(input) if op.role(slot).reads_elements() => bytes(input),
            _ => Some(0.0),
        });
        Some(written + read.sum::<Option<f64>>()?)
    }
}

pub(in crate::ops) fn per_result(sizes: &Sizes) -> Option<f64> {
    sizes.written()
}

pub(in crate::ops) fn per_operand(sizes: &Sizes) -> Option<f64> {
    sizes.read(0)
}

/// A convolution whose weights are its second operand.
pub(in crate::ops) fn convolution(sizes: &Sizes) -> Option<f64> {
    sizes.filtering(sizes.written()?, 1)
}

/// Each element of the result is a sum along one of the last two axes of the left factor.
pub(in crate::ops) fn product(sizes: &Sizes) -> Option<f64> {
    let left = sizes.input(0)?;
    let is_transposed = left.len() > 1 && sizes.call.int("transA").is_ok_and(|flag| flag != 0);
    Some(2.0 * sizes.written()? * left.iter().rev().nth(is_transposed.into())?)
}
