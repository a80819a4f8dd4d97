//! Scatter, ScatterElements, ScatterND and TensorScatter.

use super::copy::{Filler, around};
use super::gather::{element_offsets, slice_offsets};
use super::{axis_of, same_type, with_moved_elements};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::claims::roles;
use crate::ops::compute::support::{from_integers, integers};
use crate::ops::{Call, Fact, Fallback, Op, Role};
use crate::tensor::{DType, Element, Tensor, with_element};

const AXIS: (&str, Fallback) = ("axis", Fallback::Int(0));
const REDUCTION: (&str, Fallback) = ("reduction", Fallback::String("none"));
const ELEMENTS: Op = Op::new("ScatterElements", 11)
    .roles(&[Role::Data, roles::ALONG_AXIS])
    .inputs(3, 3)
    .defaults(&[AXIS])
    .infer(infer)
    .evaluate(elements);
const SLICES: Op =
    Op::new("ScatterND", 11).roles(&[Role::Data, roles::ALONG_LEADING_AXES]).inputs(3, 3).infer(infer).evaluate(slices);

pub(in crate::ops) const OPS: &[Op] = &[
    Op { name: "Scatter", since: 9, ..ELEMENTS },
    ELEMENTS,
    ELEMENTS.since(16).defaults(&[AXIS, REDUCTION]),
    SLICES,
    SLICES.since(16).defaults(&[REDUCTION]),
    Op::new("TensorScatter", 24)
        .inputs(2, 3)
        .defaults(&[("axis", Fallback::Int(-2)), ("mode", Fallback::String("linear"))])
        .infer(|call| Ok(vec![call.input(0)?.without_content()]))
        .evaluate(cache_update),
];

#[derive(Clone, Copy, PartialEq)]
enum Reduction {
    Add,
    Mul,
    Min,
    Max,
    Mean,
}

fn reduction(call: &Call) -> Result<Option<Reduction>> {
    Ok(Some(match call.attributes.string("reduction")?.unwrap_or("none") {
        "none" => return Ok(None),
        "add" => Reduction::Add,
        "mul" => Reduction::Mul,
        "min" => Reduction::Min,
        "max" => Reduction::Max,
        "mean" => Reduction::Mean,
        other => return Err(invalid!("`{other}` is not a reduction")),
    }))
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let outputs = vec![call.input(0)?.without_content()];
    Ok(if reduction(call)?.is_some() { outputs } else { with_moved_elements(call, |slot| slot != 1, outputs) })
}

fn elements(call: &Call) -> Result<Vec<Tensor>> {
    let (data, indices, updates) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
    ensure!(indices.shape() == updates.shape(), "indices and updates must have one shape");
    scatter(data, updates, &element_offsets(data, indices, axis_of(call)?)?, 1, reduction(call)?)
}

fn slices(call: &Call) -> Result<Vec<Tensor>> {
    let (data, indices, updates) = (call.tensor(0)?, call.tensor(1)?, call.tensor(2)?);
    let (&depth, rows) = indices.shape().split_last().ok_or_else(|| invalid!("the indices must have an axis"))?;
    let expected = [rows, data.shape().get(depth..).unwrap_or_default()].concat();
    ensure!(updates.shape() == expected, "the updates must have shape {expected:?}, not {:?}", updates.shape());
    let (offsets, length) = slice_offsets(data, indices, 0)?;
    scatter(data, updates, &offsets, length, reduction(call)?)
}

fn cache_update(call: &Call) -> Result<Vec<Tensor>> {
    let (cache, update, axis) = (call.tensor(0)?, call.tensor(1)?, axis_of(call)?);
    let mut sizes = update.shape().iter().zip(cache.shape()).enumerate();
    let fits = update.rank() == cache.rank() && sizes.all(|(at, (new, held))| new == held || at == axis && new < held);
    ensure!(axis > 0 && fits, "an update of shape {:?} does not fit {:?}", update.shape(), cache.shape());
    if update.is_empty() {
        return Ok(vec![cache.clone()]);
    }
    let is_circular = match call.string("mode")? {
        "linear" => false,
        "circular" => true,
        other => return Err(invalid!("`{other}` is not a mode")),
    };
    let (batch, (outer, capacity, inner)) = (cache.shape()[0], around(cache.shape(), axis));
    let starts = call.optional_tensor(2)?.map_or(Ok(vec![0; batch]), |starts| starts.reshape(&[batch])?.to_i64s())?;
    let mut offsets = Vec::new();
    for block in 0..outer {
        let start = usize::try_from(starts[block / (outer / batch)]).map_err(|_| invalid!("an index is negative"))?;
        let end = start + update.shape()[axis];
        ensure!(is_circular || end <= capacity, "writing up to {end} overruns a cache of {capacity}");
        offsets.extend((start..end).map(|at| (block * capacity + at % capacity) * inner));
    }
    scatter(cache, update, &offsets, inner, None)
}

/// Writes consecutive runs of `length` updates at the offsets, in order.
fn scatter(
    data: &Tensor,
    updates: &Tensor,
    offsets: &[usize],
    length: usize,
    reduction: Option<Reduction>,
) -> Result<Vec<Tensor>> {
    same_type(data, updates)?;
    let Some(reduction) = reduction else {
        let fill = |out: &mut Filler| {
            out.copy(data, 0, data.len());
            offsets.iter().enumerate().for_each(|(run, &offset)| out.overwrite(offset, updates, run * length, length));
            Ok(())
        };
        return Ok(vec![Filler::build(data.dtype(), data.shape(), fill)?]);
    };
    let targets: Vec<usize> = offsets.iter().flat_map(|&offset| offset..offset + length).collect();
    let result = match data.dtype() {
        dtype if dtype.is_integer() || dtype == DType::Bool => reduce_integers(data, updates, &targets, reduction),
        dtype => {
            with_element!(dtype, T => reduce_floats(data, updates, &targets, reduction, |x| T::from_f64(x).to_f64()),
            _ => Err(unsupported!("cannot compute in {dtype}")))
        }
    };
    Ok(vec![result?])
}

/// How many values meet at each element, the original one included.
fn contributions(length: usize, targets: &[usize]) -> Vec<u32> {
    let mut counts = vec![1; length];
    targets.iter().for_each(|&target| counts[target] += 1);
    counts
}

fn reduce_floats(
    data: &Tensor,
    updates: &Tensor,
    targets: &[usize],
    reduction: Reduction,
    round: fn(f64) -> f64,
) -> Result<Tensor> {
    let mut values = data.to_f64s()?;
    for (&target, update) in targets.iter().zip(updates.to_f64s()?) {
        let held = values[target];
        values[target] = match reduction {
            Reduction::Add => round(held + update),
            Reduction::Mul => round(held * update),
            Reduction::Mean => held + update,
            _ if held.is_nan() || update.is_nan() => f64::NAN,
            Reduction::Min => held.min(update),
            Reduction::Max => held.max(update),
        };
    }
    if reduction == Reduction::Mean {
        values.iter_mut().zip(contributions(data.len(), targets)).for_each(|(sum, count)| *sum /= f64::from(count));
    }
    Tensor::from_f64s(data.dtype(), data.shape(), &values)
}

fn reduce_integers(data: &Tensor, updates: &Tensor, targets: &[usize], reduction: Reduction) -> Result<Tensor> {
    let mut values = integers(data)?;
    for (&target, update) in targets.iter().zip(integers(updates)?) {
        let held = values[target];
        values[target] = match reduction {
            Reduction::Add | Reduction::Mean => held + update,
            Reduction::Mul => held.wrapping_mul(update),
            Reduction::Min => held.min(update),
            Reduction::Max => held.max(update),
        };
    }
    if reduction == Reduction::Mean {
        let counts = contributions(data.len(), targets);
        values.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.div_euclid(count.into()));
    }
    from_integers(data.dtype(), data.shape(), values)
}
