//! Operators that make a tensor from attributes, sizes or indices.

use std::ops::Range;

use super::copy::{Filler, reserve, zero};
use super::{if_known, list, position, requested_size, same_type, shape_of, single};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{AttrValue, SparseTensor};
use crate::ops::Trait::{BearsFloat16, Exact, ExactOnWholeNumbers, NeverFails, Steps};
use crate::ops::{Call, Dims, Fact, Fallback, Op, normalize_axis};
use crate::ops::{Jump, Role, expansions};
use crate::tensor::{DType, Shape, Tensor};

const SHAPE: Op = Op::new("Shape", 1)
    .traits(&[Exact, NeverFails])
    .roles(&[Role::Measured])
    .infer(infer_shape)
    .evaluate(evaluate_shape);
const RANGE: Op = Op::new("Range", 11)
    .traits(&[ExactOnWholeNumbers, Steps])
    .roles(&[Role::Control, Role::Size, Role::Size])
    .inputs(3, 3)
    .infer(infer_range)
    .evaluate(evaluate_range);

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("Constant", 1)
        .traits(&[Exact])
        .inputs(0, 0)
        .infer(infer_constant)
        .evaluate(|call| Ok(vec![constant(call)?])),
    Op::new("ConstantOfShape", 9)
        .traits(&[Exact, BearsFloat16])
        .roles(&[Role::Size])
        .expand(expansions::filled)
        .infer(infer_filled)
        .evaluate(evaluate_filled),
    SHAPE,
    SHAPE.since(15).defaults(&[("start", Fallback::Int(0))]),
    Op::new("Size", 1)
        .traits(&[Exact, NeverFails])
        .roles(&[Role::Measured])
        .infer(infer_size)
        .evaluate(|call| Ok(vec![Tensor::scalar(call.tensor(0)?.len() as i64)])),
    RANGE,
    RANGE.since(27).defaults(&[("stash_type", Fallback::Int(1))]),
    Op::new("EyeLike", 9).traits(&[Exact]).defaults(&[("k", Fallback::Int(0))]).infer(infer_eye).evaluate(evaluate_eye),
    Op::new("OneHot", 9)
        .traits(&[Exact])
        .roles(&[Role::Index(depth), Role::Size])
        .jump(|_, slot| (slot < 2).then_some(Jump::Step))
        .inputs(3, 3)
        .defaults(&[("axis", Fallback::Int(-1))])
        .infer(infer_one_hot)
        .evaluate(evaluate_one_hot),
];

fn infer_constant(call: &Call) -> Result<Vec<Fact>> {
    if let Some(AttrValue::SparseTensor(sparse)) = call.attributes.get("sparse_value") {
        let shape = sparse.dims.iter().map(|&size| size.into()).collect();
        return Ok(vec![Fact::new(Some(sparse.values.tensor.dtype()), Some(shape))]);
    }
    Ok(vec![constant(call)?.into()])
}

fn constant(call: &Call) -> Result<Tensor> {
    let mut values = call.attributes.iter().filter(|(name, _)| name.contains("value"));
    let (Some((name, attribute)), None) = (values.next(), values.next()) else {
        return Err(invalid!("it needs exactly one value attribute"));
    };
    match (name, &attribute.value) {
        ("value", AttrValue::Tensor(stored)) => Ok(stored.tensor.clone()),
        ("sparse_value", AttrValue::SparseTensor(sparse)) => densify(sparse),
        ("value_float", AttrValue::Float(value)) => Ok(Tensor::scalar(*value)),
        ("value_floats", AttrValue::Floats(values)) => Ok(Tensor::vector(values.clone())),
        ("value_int", AttrValue::Int(value)) => Ok(Tensor::scalar(*value)),
        ("value_ints", AttrValue::Ints(values)) => Ok(Tensor::vector(values.clone())),
        ("value_string", AttrValue::String(value)) => Tensor::from_strings(&[], vec![value.clone()]),
        ("value_strings", AttrValue::Strings(values)) => Tensor::from_strings(&[values.len()], values.clone()),
        _ => Err(invalid!("attribute `{name}` has the wrong type")),
    }
}

fn densify(sparse: &SparseTensor) -> Result<Tensor> {
    let (values, indices) = (&sparse.values.tensor, &sparse.indices.tensor);
    let size = |&size: &i64| usize::try_from(size).map_err(|_| invalid!("size {size} is negative"));
    let shape: Shape = sparse.dims.iter().map(size).collect::<Result<_>>()?;
    Filler::build(values.dtype(), &shape, |out| {
        let count = shape.iter().product();
        let sizes = if indices.rank() == 2 { shape.to_vec() } else { vec![count] };
        ensure!(!sizes.is_empty() && indices.len() == values.len() * sizes.len(), "indices and values do not pair up");
        out.repeat(&zero(values.dtype())?, count);
        for (source, coordinates) in indices.to_i64s()?.chunks(sizes.len()).enumerate() {
            let step = |at, (&index, &size)| position(index, size).map(|index| at * size + index);
            out.overwrite(coordinates.iter().zip(&sizes).try_fold(0, step)?, values, source, 1);
        }
        Ok(())
    })
}

/// A ConstantOfShape.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ConstantOfShape {
    /// The scalar that fills the output.
    pub value: Tensor,
}

impl ConstantOfShape {
    /// Reads a ConstantOfShape of any opset.
    pub fn of(call: &Call) -> Result<ConstantOfShape> {
        let value = call.attributes.tensor("value")?.map_or(Ok(Tensor::scalar(0f32)), |value| value.reshape(&[]))?;
        Ok(ConstantOfShape { value })
    }
}

fn infer_filled(call: &Call) -> Result<Vec<Fact>> {
    let sizes = if_known(list(call, 0))?;
    let shape = sizes.map(|sizes| sizes.into_iter().map(|size| requested_size(call, size)).collect()).transpose()?;
    Ok(vec![Fact::new(Some(ConstantOfShape::of(call)?.value.dtype()), shape)])
}

fn evaluate_filled(call: &Call) -> Result<Vec<Tensor>> {
    let ((dtype, shape), value) = (call.output_layout(0)?, ConstantOfShape::of(call)?.value);
    let fill = |out: &mut Filler| {
        out.repeat(&value, shape.iter().product());
        Ok(())
    };
    Ok(vec![Filler::build(dtype, &shape, fill)?])
}

/// A Shape of an input of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ShapeOf {
    /// The axes whose sizes it returns.
    pub range: Range<usize>,
}

impl ShapeOf {
    /// Reads a Shape of any opset.
    pub fn of(call: &Call) -> Result<ShapeOf> {
        let rank = shape_of(call, 0)?.len() as i64;
        let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
        let start = clamp(call.attributes.int("start")?.unwrap_or(0));
        let end = clamp(call.attributes.int("end")?.unwrap_or(rank));
        Ok(ShapeOf { range: start..end.max(start) })
    }
}

fn infer_shape(call: &Call) -> Result<Vec<Fact>> {
    let vector = |length: Dim| Fact::new(Some(DType::I64), Some(Dims::from_elem(length, 1)));
    let Some(ShapeOf { range }) = if_known(ShapeOf::of(call))? else { return Ok(vec![vector(call.fresh())]) };
    Ok(vec![vector(range.len().into()).with_elements(shape_of(call, 0)?[range].iter().cloned().map(Some))])
}

fn evaluate_shape(call: &Call) -> Result<Vec<Tensor>> {
    let sizes = &call.tensor(0)?.shape()[ShapeOf::of(call)?.range];
    Ok(vec![Tensor::vector(sizes.iter().map(|&size| size as i64).collect::<Vec<_>>())])
}

fn infer_size(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(Some(DType::I64), Some(Dims::new())).with_elements([call.input(0)?.element_count()])])
}

/// The start, limit and step of a Range whose operands are constant floats.
fn float_operands(call: &Call) -> Result<[f64; 3]> {
    let operand = |slot| -> Result<f64> { Ok(call.tensor(slot)?.reshape(&[])?.to_f64s()?[0]) };
    Ok([operand(0)?, operand(1)?, operand(2)?])
}

fn float_range_length(call: &Call) -> Result<Dim> {
    let [start, limit, step] = float_operands(call)?;
    // The span is rounded to the operands' precision before it is divided, which decides lengths such as 1 / 0.1.
    let span = if call.tensor(0)?.dtype() == DType::F64 { limit - start } else { f64::from((limit - start) as f32) };
    let length = (span / step).ceil();
    ensure!(length.is_finite(), "a range from {start} to {limit} in steps of {step} does not end");
    Ok((length.max(0.0) as i64).into())
}

fn infer_range(call: &Call) -> Result<Vec<Fact>> {
    let dtype = call.inputs.iter().flatten().find_map(|input| input.dtype);
    let vector =
        |length: Option<Dim>| Fact::new(dtype, Some(Dims::from_elem(length.unwrap_or_else(|| call.fresh()), 1)));
    if dtype.is_some_and(DType::is_float) {
        return Ok(vec![vector(if_known(float_range_length(call))?)]);
    }
    let (Some(start), Some(limit), Some(step)) = (single(call, 0)?, single(call, 1)?, single(call, 2)?) else {
        return Ok(vec![vector(None)]);
    };
    ensure!(step != 0, "the step is 0");
    let length = if step.is_non_negative() {
        Some((limit - &start).ceil_div(&step))
    } else {
        (-&step).is_non_negative().then(|| (&start - limit).ceil_div(&-&step))
    };
    let length = length.map(|length| length.max_with(&Dim::ZERO));
    let count = length.as_ref().and_then(Dim::as_int).unwrap_or(0);
    Ok(vec![vector(length).with_elements((0..count).map(|index| Some(&start + &step * index)))])
}

fn evaluate_range(call: &Call) -> Result<Vec<Tensor>> {
    (1..3).try_for_each(|slot| same_type(call.tensor(0)?, call.tensor(slot)?))?;
    let (dtype, shape) = call.output_layout(0)?;
    if dtype == DType::I64 {
        let (start, step) = (call.tensor(0)?.to_i64s()?[0], call.tensor(2)?.to_i64s()?[0]);
        let mut values = reserve(shape[0])?;
        values.extend((0..shape[0] as i64).map(|index| start.wrapping_add(index.wrapping_mul(step))));
        return Ok(vec![Tensor::vector(values)]);
    }
    let [start, _, step] = float_operands(call)?;
    let mut values = reserve(shape[0])?;
    values.extend((0..shape[0]).map(|index| start + index as f64 * step));
    Ok(vec![Tensor::from_f64s(dtype, &shape, &values)?])
}

fn infer_eye(call: &Call) -> Result<Vec<Fact>> {
    let like = call.input(0)?;
    ensure!(like.rank().is_none_or(|rank| rank == 2), "the input must be a matrix");
    let dtype = call.attributes.int("dtype")?.map(|code| DType::from_code(code as i32)).or(like.dtype);
    Ok(vec![Fact::new(dtype, like.shape.clone().or_else(|| Some((0..2).map(|_| call.fresh()).collect())))])
}

fn evaluate_eye(call: &Call) -> Result<Vec<Tensor>> {
    let ((dtype, shape), diagonal) = (call.output_layout(0)?, call.int("k")?);
    let zero_and_one = Tensor::from_f64s(dtype, &[2], &[0.0, 1.0])?;
    let fill = |out: &mut Filler| {
        for (row, column) in (0..shape[0] as i64).flat_map(|row| (0..shape[1] as i64).map(move |column| (row, column)))
        {
            out.copy(&zero_and_one, usize::from(column - row == diagonal), 1);
        }
        Ok(())
    };
    Ok(vec![Filler::build(dtype, &shape, fill)?])
}

/// OneHot takes its indices and its depth in any numeric type, and truncates them.
fn truncated(tensor: &Tensor) -> Result<Vec<i64>> {
    match tensor.dtype().is_float() {
        true => Ok(tensor.to_f64s()?.into_iter().map(|value| value as i64).collect()),
        false => tensor.to_i64s(),
    }
}

fn infer_one_hot(call: &Call) -> Result<Vec<Fact>> {
    let depth = match call.input(1)?.constant() {
        Some(depth) => Some(truncated(&depth.reshape(&[])?)?[0].into()),
        None => single(call, 1)?,
    };
    let mut shape = call.input(0)?.shape.clone();
    if let Some(shape) = &mut shape {
        shape.insert(normalize_axis(call.int("axis")?, shape.len() + 1)?, requested_size(call, depth)?);
    }
    Ok(vec![Fact::new(call.input(2)?.dtype, shape)])
}

fn evaluate_one_hot(call: &Call) -> Result<Vec<Tensor>> {
    let ((dtype, shape), off_and_on) = (call.output_layout(0)?, call.tensor(2)?.reshape(&[2])?);
    let (axis, indices) = (normalize_axis(call.int("axis")?, shape.len())?, truncated(call.tensor(0)?)?);
    if call.opset < 11 && indices.iter().any(|&index| index < 0) {
        return Err(unsupported!("runtimes disagree on negative indices before opset 11"));
    }
    let fill = |out: &mut Filler| {
        let depth = shape[axis] as i64;
        for block in indices.chunks(shape[axis + 1..].iter().product()) {
            for class in 0..depth {
                let is_on = block.iter().map(|&index| index == class || index == class - depth);
                is_on.for_each(|is_on| out.copy(&off_and_on, is_on.into(), 1));
            }
        }
        Ok(())
    };
    Ok(vec![Filler::build(dtype, &shape, fill)?])
}

/// The number of classes of a OneHot, if it is known.
fn depth(call: &Call) -> Vec<Dim> {
    let numbers = call.tensor(1).ok().filter(|depth| depth.len() == 1).and_then(|depth| depth.to_f64s().ok());
    numbers.into_iter().flatten().map(|depth| Dim::from(depth as i64)).collect()
}
