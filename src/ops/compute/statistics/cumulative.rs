//! Running sums and products.

use super::softmax::log_sum_exp;
use crate::ops::Fallback::Int;
use crate::ops::Role;
use crate::ops::Trait::{ExactOnWholeNumbers, Grows};
use crate::ops::claims::axes::{self, Followed};
use crate::ops::compute::support::*;

const fn running_op(name: &'static str, since: i64) -> Op {
    Op::new(name, since)
        .traits(&[Grows])
        .roles(&[Role::Data, Role::Axes])
        .axes(followed)
        .inputs(2, 2)
        .defaults(&[("exclusive", Int(0)), ("reverse", Int(0))])
        .infer(like_input)
        .evaluate(|call| Ok(vec![with_number!(call.tensor(0)?.dtype(), accumulate(call))?]))
}

pub(in crate::ops) const OPS: &[Op] = &[
    running_op("CumSum", 11).traits(&[ExactOnWholeNumbers]),
    running_op("CumProd", 26),
    Op::new("LogCumSumExp", 29).defaults(&[("axis", Int(0))]).infer(like_input).evaluate(log_cum_sum_exp),
];

fn accumulate<T: Number>(call: &Call) -> Result<Tensor> {
    let x = call.tensor(0)?;
    let axis = normalize_axis(int_scalar(call.tensor(1)?)?, x.rank())?;
    let (exclusive, reverse) = (call.flag("exclusive")?, call.flag("reverse")?);
    let (neutral, combine): (T, fn(T, T) -> T) =
        if call.op.name == "CumSum" { (T::ZERO, T::plus) } else { (T::ONE, T::times) };
    let mut values = T::load(x)?.into_owned();
    update_lines(&mut values, x.shape(), axis..axis + 1, &mut |line| {
        if reverse {
            line.reverse();
        }
        for i in 1..line.len() {
            line[i] = combine(line[i - 1], line[i]);
        }
        if exclusive {
            line.rotate_right(1);
            line[0] = neutral;
        }
        if reverse {
            line.reverse();
        }
    });
    T::store(x.dtype(), x.shape(), values)
}

fn log_cum_sum_exp(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let axis = normalize_axis(call.int("axis")?, x.rank())?;
    let mut values = floats(x)?;
    update_lines(&mut values, x.shape(), axis..axis + 1, &mut |line| {
        for i in 1..line.len() {
            line[i] = log_sum_exp(&line[i - 1..=i]);
        }
    });
    Ok(vec![from_floats(x.dtype(), x.shape(), values)?])
}

fn followed(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let running = *call.optional(1)?.ints()?.first()?;
    axes::unless(normalize_axis(running, shape.len()).ok()? == axis, axis)
}
