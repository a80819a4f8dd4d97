//! Operators that create, rearrange or select elements without computing with them.

pub(super) mod concat;
mod containers;
mod copy;
pub(super) mod gather;
pub(super) mod generate;
pub(super) mod pack;
pub(super) mod pad;
pub(super) mod repeat;
pub(super) mod reshape;
pub(super) mod scatter;
pub(super) mod select;
pub(super) mod sequence;
pub(super) mod slice;
#[cfg(test)]
mod tests;
pub(super) mod transpose;

pub(super) use copy::take;

use super::{Call, Dims, Fact, MAX_SYMBOLIC_ELEMENTS, normalize_axis};
use crate::dim::Dim;
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::ops::Trait::{BearsFloat16, Exact};
use crate::ops::{Op, Role};
use crate::tensor::{DType, Tensor};

/// An operator that copies the elements of its first input.
const fn moving(name: &'static str, since: i64) -> Op {
    Op::new(name, since).traits(&[Exact, BearsFloat16]).roles(&[Role::Moved])
}

/// Turns "not known" into `None`, and keeps the errors that mean "cannot succeed".
fn if_known<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Unsupported(_)) => Ok(None),
        other => other.map(Some),
    }
}

fn shape_of<'a>(call: &Call<'a>, slot: usize) -> Result<&'a Dims> {
    call.input(slot)?.shape.as_ref().ok_or_else(|| unsupported!("the rank of input {slot} is not known"))
}

/// The `axis` attribute, as an index into the shape of input 0.
fn axis_of(call: &Call) -> Result<usize> {
    normalize_axis(call.int("axis")?, shape_of(call, 0)?.len())
}

/// The elements of an integer input of known length, where they are known.
fn list(call: &Call, slot: usize) -> Result<Vec<Option<Dim>>> {
    let fact = call.input(slot)?;
    if let Some(tensor) = fact.constant() {
        return Ok(tensor.to_i64s()?.into_iter().map(|number| Some(number.into())).collect());
    }
    fact.elements().ok_or_else(|| unsupported!("the length of input {slot} is not known"))
}

/// A list that is the attribute `name` before opset `input_since`, and then an input. `None` if it is omitted.
fn moved_list(call: &Call, name: &str, input_since: i64, slot: usize) -> Result<Option<Vec<Option<Dim>>>> {
    if call.opset >= input_since {
        return call.optional(slot).map(|_| list(call, slot)).transpose();
    }
    Ok(call.attributes.ints(name)?.map(|numbers| numbers.iter().map(|&number| Some(number.into())).collect()))
}

/// The one element of an integer input, if it is known.
fn single(call: &Call, slot: usize) -> Result<Option<Dim>> {
    match if_known(list(call, slot))?.as_deref() {
        None => Ok(None),
        Some([element]) => Ok(element.clone()),
        Some(elements) => Err(invalid!("input {slot} must have one element, but has {}", elements.len())),
    }
}

/// Normalizes a list of axes, which must be constants and must differ.
fn distinct_axes(axes: &[Option<Dim>], rank: usize) -> Result<Vec<usize>> {
    let (mut found, mut is_listed) = (Vec::new(), vec![false; rank]);
    for axis in axes {
        let axis = axis.as_ref().and_then(Dim::as_int).ok_or_else(|| unsupported!("the axes are not constant"))?;
        let axis = normalize_axis(axis, rank)?;
        ensure!(!std::mem::replace(&mut is_listed[axis], true), "axis {axis} is listed twice");
        found.push(axis);
    }
    Ok(found)
}

/// A size that an operand asks for.
fn requested_size(call: &Call, size: Option<Dim>) -> Result<Dim> {
    let size = size.unwrap_or_else(|| call.fresh());
    ensure!(size.as_int().is_none_or(|number| number >= 0), "size {size} is negative");
    Ok(size)
}

/// The simpler of two expressions for sizes that must be equal.
fn unify(a: &Dim, b: &Dim) -> Result<Dim> {
    ensure!(a == b || a.as_int().is_none() || b.as_int().is_none(), "sizes {a} and {b} must be equal");
    Ok(a.min(b).clone())
}

/// Turns an index that may count from the end into a position.
fn position(index: i64, size: usize) -> Result<usize> {
    let from_start = if index < 0 { index + size as i64 } else { index };
    usize::try_from(from_start)
        .ok()
        .filter(|&i| i < size)
        .ok_or_else(|| invalid!("index {index} is outside size {size}"))
}

fn same_type(a: &Tensor, b: &Tensor) -> Result<()> {
    ensure!(a.dtype() == b.dtype(), "element types {} and {} must be equal", a.dtype(), b.dtype());
    Ok(())
}

/// The fact of an output that holds elements of input 0.
fn rearranged(call: &Call, shape: Result<Dims>) -> Result<Vec<Fact>> {
    Ok(with_moved_elements(call, |slot| slot == 0, vec![Fact::new(call.input(0)?.dtype, if_known(shape)?)]))
}

/// Adds symbolic elements to the outputs of an operator that only moves the elements of its data inputs.
///
/// The operator is evaluated on tensors of serial numbers, which shows where each element goes. Number 0 stands for
/// the zero that some operators pad with.
fn with_moved_elements(call: &Call, is_data: impl Fn(usize) -> bool, outputs: Vec<Fact>) -> Vec<Fact> {
    let is_small = |fact: &Fact| {
        fact.dtype.is_some_and(|dtype| dtype.is_integer() || dtype == DType::Bool)
            && fact.element_count().and_then(|count| count.as_usize()).is_some_and(|n| n <= MAX_SYMBOLIC_ELEMENTS)
    };
    if call.inputs.iter().flatten().all(|input| input.constant().is_some()) || !outputs.iter().all(is_small) {
        return outputs;
    }
    let trace = || {
        let mut pool = vec![Some(Dim::ZERO)];
        let mut inputs = Vec::new();
        for (slot, input) in call.inputs.iter().enumerate() {
            inputs.push(match input {
                None => None,
                Some(data) if is_data(slot) => {
                    let first = pool.len() as i64;
                    pool.extend(data.elements()?);
                    Some(Tensor::new(&data.static_shape()?, (first..pool.len() as i64).collect()).ok()?.into())
                }
                Some(other) => Some(Fact::from(other.constant()?.clone())),
            });
        }
        let moved = call.with_inputs(inputs.iter().map(Option::as_ref)).evaluate().ok()?;
        let fill = |(fact, serials): (&Fact, Tensor)| {
            Some(
                fact.clone().with_elements(serials.to_i64s().ok()?.iter().map(|&serial| pool[serial as usize].clone())),
            )
        };
        outputs.iter().zip(moved).map(fill).collect::<Option<Vec<_>>>()
    };
    trace().unwrap_or(outputs)
}
