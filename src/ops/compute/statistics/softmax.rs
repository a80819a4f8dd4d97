//! Softmax, LogSoftmax and Hardmax.

use std::ops::Range;

use super::reduce::position_of_best;
use crate::ops::Trait::{BearsFloat16, Compares, Exact, Noisy, StaysSmall, Unsigned};
use crate::ops::claims::{axes, cost, renumber};
use crate::ops::compute::support::*;

const SOFTMAX: Op = flattening_op("Softmax")
    .traits(&[Noisy, StaysSmall, Unsigned, BearsFloat16])
    .range(0.0, 1.0)
    .renumber(renumber::softmax)
    .evaluate(|call| evaluate(call, softmax));
const LOG_SOFTMAX: Op = flattening_op("LogSoftmax")
    .traits(&[Noisy, BearsFloat16])
    .renumber(renumber::softmax)
    .evaluate(|call| evaluate(call, log_softmax));
const HARDMAX: Op = flattening_op("Hardmax").traits(&[Exact, Compares]).evaluate(|call| evaluate(call, hardmax));

const fn flattening_op(name: &'static str) -> Op {
    Op::new(name, 1)
        .flops(cost::per_result)
        .axes(|call, _, axis| axes::unless(Softmax::of(call).ok()?.axes.contains(&axis), axis))
        .defaults(&[("axis", Fallback::Int(1))])
        .infer(infer)
}

const fn on_one_axis(op: Op) -> Op {
    op.since(13).defaults(&[("axis", Fallback::Int(-1))])
}

pub(in crate::ops) const OPS: &[Op] =
    &[SOFTMAX, on_one_axis(SOFTMAX), LOG_SOFTMAX, on_one_axis(LOG_SOFTMAX), HARDMAX, on_one_axis(HARDMAX)];

/// `Softmax`, `LogSoftmax` or `Hardmax`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Softmax {
    /// The axes that are normalized together: one, or before opset 13 all from `axis` on.
    pub axes: Range<usize>,
}

impl Softmax {
    /// Fails if the input's rank is unknown.
    pub fn of(call: &Call) -> Result<Softmax> {
        let rank = call.input(0)?.rank().ok_or_else(|| unsupported!("the input's rank is unknown"))?;
        let axis = normalize_axis(call.int("axis")?, rank)?;
        Ok(Softmax { axes: axis..if call.opset < 13 { rank } else { axis + 1 } })
    }
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    if call.input(0)?.shape.is_some() {
        Softmax::of(call)?;
    }
    like_input(call)
}

fn evaluate(call: &Call, mut normalize: fn(&mut [f64])) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let mut values = floats(x)?;
    update_lines(&mut values, x.shape(), Softmax::of(call)?.axes, &mut normalize);
    Ok(vec![from_floats(x.dtype(), x.shape(), values)?])
}

fn greatest(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

/// `ln(sum(exp(x)))`, without overflow.
pub(super) fn log_sum_exp(values: &[f64]) -> f64 {
    let shift = Some(greatest(values)).filter(|shift| shift.is_finite()).unwrap_or(0.0);
    shift + libm::log(values.iter().map(|x| libm::exp(x - shift)).sum())
}

pub(in crate::ops::compute) fn softmax(line: &mut [f64]) {
    let shift = greatest(line);
    line.iter_mut().for_each(|x| *x = libm::exp(*x - shift));
    let total: f64 = line.iter().sum();
    line.iter_mut().for_each(|x| *x /= total);
}

pub(in crate::ops::compute) fn log_softmax(line: &mut [f64]) {
    let shift = greatest(line);
    let log_total = libm::log(line.iter().map(|x| libm::exp(x - shift)).sum());
    line.iter_mut().for_each(|x| *x = (*x - shift) - log_total);
}

fn hardmax(line: &mut [f64]) {
    let best = position_of_best(line, PartialOrd::gt);
    line.fill(0.0);
    line[best] = 1.0;
}
