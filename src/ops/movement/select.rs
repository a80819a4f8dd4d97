//! Operators that pick elements by their values: Compress, NonZero, Unique and TopK.

use bytes::Bytes;

use super::copy::{Filler, around, strides, take};
use super::{axis_of, if_known, rearranged, requested_size, shape_of, single};
use crate::dim::Dim;
use crate::error::{Result, ensure, unsupported};
use crate::ops::Trait::{Compares, Exact};
use crate::ops::compute::support::integers;
use crate::ops::{Call, Dims, Fact, Fallback, MAX_SYMBOLIC_ELEMENTS, Op, Role};
use crate::tensor::{DType, Tensor};

const LAST_AXIS: (&str, Fallback) = ("axis", Fallback::Int(-1));
const SORTED: (&str, Fallback) = ("sorted", Fallback::Int(1));
const TOP: Op = Op::new("TopK", 1)
    .traits(&[Exact, Compares])
    .roles(&[Role::Data, Role::Count])
    .defaults(&[LAST_AXIS])
    .infer(infer_top)
    .evaluate(top);

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("Compress", 9)
        .traits(&[Exact])
        .inputs(2, 2)
        .infer(|call| rearranged(call, compressed_shape(call)))
        .evaluate(compress),
    Op::new("NonZero", 9).traits(&[Exact, Compares]).infer(infer_non_zero).evaluate(non_zero),
    Op::new("Unique", 11).traits(&[Exact, Compares]).defaults(&[SORTED]).infer(infer_unique).evaluate(unique),
    TOP,
    TOP.since(10).inputs(2, 2),
    TOP.since(11).inputs(2, 2).defaults(&[LAST_AXIS, SORTED, ("largest", Fallback::Int(1))]),
];

/// Stands for an element, and orders as it does.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Number(i128),
    Text(Bytes),
}

fn keys(tensor: &Tensor) -> Result<Vec<Key>> {
    if let Some(strings) = tensor.strings() {
        return Ok(strings.iter().cloned().map(Key::Text).collect());
    }
    if tensor.dtype().is_integer() {
        return Ok(integers(tensor)?.into_iter().map(Key::Number).collect());
    }
    let key = |value: f64| match value.is_nan() {
        true => Err(unsupported!("ONNX does not define where NaN sorts")),
        false => Ok(Key::Number(i128::from(value.abs().to_bits()) * if value < 0.0 { -1 } else { 1 })),
    };
    tensor.to_f64s()?.into_iter().map(key).collect()
}

fn index_vector(indices: &[usize]) -> Tensor {
    Tensor::vector(indices.iter().map(|&index| index as i64).collect::<Vec<_>>())
}

/// The positions of the elements that are not zero, false or empty.
fn true_positions(tensor: &Tensor) -> Result<Vec<usize>> {
    let truths: Vec<bool> = match tensor.strings() {
        Some(strings) => strings.iter().map(|string| !string.is_empty()).collect(),
        None => tensor.to_f64s()?.into_iter().map(|value| value != 0.0).collect(),
    };
    Ok((0..truths.len()).filter(|&at| truths[at]).collect())
}

/// How many elements of an input are true. Only a small constant is counted, since inference must not read weights.
fn true_count(call: &Call, slot: usize) -> Result<Dim> {
    let small = call.input(slot)?.constant().filter(|tensor| tensor.len() <= MAX_SYMBOLIC_ELEMENTS);
    let positions = small.and_then(|tensor| true_positions(tensor).ok());
    Ok(positions.map_or_else(|| call.fresh(), |positions| positions.len().into()))
}

/// Input 0 and its `axis`; without that attribute, the input flattened.
fn along_optional_axis(call: &Call) -> Result<(Tensor, usize)> {
    let data = call.tensor(0)?;
    match call.attributes.get("axis") {
        Some(_) => Ok((data.clone(), axis_of(call)?)),
        None => Ok((data.reshape(&[data.len()])?, 0)),
    }
}

/// The shape of `count` picks from what [`along_optional_axis`] gives.
fn picked_shape(call: &Call, count: Dim) -> Result<Dims> {
    if call.attributes.get("axis").is_none() {
        return Ok(Dims::from_elem(count, 1));
    }
    let mut shape = shape_of(call, 0)?.clone();
    shape[axis_of(call)?] = count;
    Ok(shape)
}

fn compressed_shape(call: &Call) -> Result<Dims> {
    // ONNX Runtime ignores conditions past the end of the axis, so they must not be counted.
    let available = match call.attributes.get("axis") {
        Some(_) => Some(shape_of(call, 0)?[axis_of(call)?].clone()),
        None => call.input(0)?.element_count(),
    };
    let fits = call.input(1)?.element_count().zip(available).and_then(|(given, available)| given.known_le(&available));
    picked_shape(call, if fits == Some(true) { true_count(call, 1)? } else { call.fresh() })
}

fn compress(call: &Call) -> Result<Vec<Tensor>> {
    let ((data, axis), mut positions) = (along_optional_axis(call)?, true_positions(call.tensor(1)?)?);
    positions.retain(|&at| at < data.shape()[axis]);
    Ok(vec![take(&data, axis, &positions)?])
}

fn infer_non_zero(call: &Call) -> Result<Vec<Fact>> {
    // For a scalar, ONNX gives no row of coordinates and ONNX Runtime gives one.
    let rows = call.input(0)?.rank().filter(|&rank| rank > 0).map_or_else(|| call.fresh(), Dim::from);
    Ok(vec![Fact::new(Some(DType::I64), Some([rows, true_count(call, 0)?].into_iter().collect()))])
}

fn non_zero(call: &Call) -> Result<Vec<Tensor>> {
    let data = call.tensor(0)?;
    if data.rank() == 0 {
        return Err(unsupported!("runtimes disagree on the coordinates of a scalar"));
    }
    let positions = true_positions(data)?;
    let axes = data.shape().iter().zip(strides(data.shape()));
    let coordinates = axes.flat_map(|(size, step)| positions.iter().map(move |at| (at / step as usize % size) as i64));
    Ok(vec![Tensor::new(&[data.rank(), positions.len()], coordinates.collect())?])
}

fn infer_unique(call: &Call) -> Result<Vec<Fact>> {
    let (data, count) = (call.input(0)?, call.fresh());
    let candidates = match call.attributes.get("axis") {
        Some(_) => if_known(axis_of(call))?.and_then(|axis| Some(data.shape.as_ref()?[axis].clone())),
        None => data.element_count(),
    };
    let indices = |length: Dim| Fact::new(Some(DType::I64), Some(Dims::from_elem(length, 1)));
    let values = Fact::new(data.dtype, if_known(picked_shape(call, count.clone()))?);
    Ok(vec![values, indices(count.clone()), indices(candidates.unwrap_or_else(|| call.fresh())), indices(count)])
}

fn unique(call: &Call) -> Result<Vec<Tensor>> {
    let (data, axis) = along_optional_axis(call)?;
    let (keys, (outer, size, inner)) = (keys(&data)?, around(data.shape(), axis));
    if size > keys.len() {
        return Err(unsupported!("the slices to compare are empty"));
    }
    let keys = &keys;
    let slice = |at: usize| (0..outer).flat_map(move |block| &keys[(block * size + at) * inner..][..inner]);
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&a, &b| slice(a).cmp(slice(b)));
    let mut groups: Vec<&[usize]> = order.chunk_by(|&a, &b| slice(a).eq(slice(b))).collect();
    if !call.flag("sorted")? {
        groups.sort_by_key(|group| group[0]);
    }
    let mut inverse = vec![0; size];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&member| inverse[member] = number);
    }
    let (firsts, counts): (Vec<usize>, Vec<usize>) = groups.iter().map(|group| (group[0], group.len())).unzip();
    let mut outputs = vec![take(&data, axis, &firsts)?];
    outputs.extend([firsts, inverse, counts].iter().map(|indices| index_vector(indices)));
    outputs.truncate(call.outputs);
    Ok(outputs)
}

fn infer_top(call: &Call) -> Result<Vec<Fact>> {
    let count = if call.opset < 10 { Some(call.int("k")?.into()) } else { single(call, 1)? };
    let (count, mut shape) = (requested_size(call, count)?, call.input(0)?.shape.clone());
    if let Some(shape) = &mut shape {
        let size = &mut shape[axis_of(call)?];
        ensure!(count.known_gt(size) != Some(true), "cannot take {count} of {size} elements");
        *size = count;
    }
    Ok(vec![Fact::new(call.input(0)?.dtype, shape.clone()), Fact::new(Some(DType::I64), shape)])
}

fn top(call: &Call) -> Result<Vec<Tensor>> {
    let (data, axis, (dtype, shape)) = (call.tensor(0)?, axis_of(call)?, call.output_layout(0)?);
    let (keys, (outer, size, inner)) = (keys(data)?, around(data.shape(), axis));
    let (count, largest) = (shape[axis], call.attributes.int("largest")? != Some(0));
    let mut picks = vec![0; outer * count * inner];
    let fill = |out: &mut Filler| {
        for (block, lane) in (0..outer).flat_map(|block| (0..inner).map(move |lane| (block, lane))) {
            let key = |at: usize| &keys[(block * size + at) * inner + lane];
            // The sort is stable, so equal elements keep their order.
            let mut order: Vec<usize> = (0..size).collect();
            order.sort_by(|&a, &b| if largest { key(b).cmp(key(a)) } else { key(a).cmp(key(b)) });
            (0..count).for_each(|rank| picks[(block * count + rank) * inner + lane] = order[rank]);
        }
        for (at, pick) in picks.iter().enumerate() {
            out.copy(data, (at / (count * inner) * size + pick) * inner + at % inner, 1);
        }
        Ok(())
    };
    Ok(vec![Filler::build(dtype, &shape, fill)?, index_vector(&picks).reshape(&shape)?])
}
