//! Gather, GatherElements and GatherND.

use super::copy::{Filler, for_each_offset, strides, take};
use super::{axis_of, moving, position, rearranged, shape_of, unify};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::Trait::Picks;
use crate::ops::claims::{
    axes::{self, Followed},
    roles,
};
use crate::ops::{Call, Dims, Fallback, Op, Role};
use crate::tensor::Tensor;

const AXIS: &[(&str, Fallback)] = &[("axis", Fallback::Int(0))];
const GATHER_ND: Op = moving("GatherND", 11)
    .traits(&[Picks])
    .roles(&[Role::Moved, roles::ALONG_LEADING_AXES])
    .inputs(2, 2)
    .infer(|call| rearranged(call, slices_shape(call)))
    .evaluate(gather_slices);

pub(in crate::ops) const OPS: &[Op] = &[
    moving("Gather", 1)
        .traits(&[Picks])
        .roles(&[Role::Moved, roles::ALONG_AXIS])
        .axes(followed)
        .inputs(2, 2)
        .defaults(AXIS)
        .infer(|call| rearranged(call, gathered_shape(call)))
        .evaluate(gather),
    moving("GatherElements", 11)
        .traits(&[Picks])
        .roles(&[Role::Moved, roles::ALONG_AXIS])
        .inputs(2, 2)
        .defaults(AXIS)
        .infer(|call| rearranged(call, shape_of(call, 1).cloned()))
        .evaluate(gather_elements),
    GATHER_ND,
    GATHER_ND.since(12).defaults(&[("batch_dims", Fallback::Int(0))]),
];

/// A Gather from an input of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gather {
    /// The axis that the indices select from.
    pub axis: usize,
}

impl Gather {
    /// Reads a Gather of any opset.
    pub fn of(call: &Call) -> Result<Gather> {
        Ok(Gather { axis: axis_of(call)? })
    }
}

/// The axes of the indices take the place of the one that they select from.
fn followed(call: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    let (first, count) = (axis_of(call).ok()?, call.optional(1)?.rank()?);
    Some(match axis.checked_sub(first) {
        None => axes::of_input(0, axis),
        Some(within) if within < count => axes::of_input(1, within),
        Some(_) => axes::of_input(0, axis + 1 - count),
    })
}

fn gathered_shape(call: &Call) -> Result<Dims> {
    let (data, axis) = (shape_of(call, 0)?, axis_of(call)?);
    if let Some((size, indices)) = data[axis].as_usize().zip(call.input(1)?.elements()) {
        indices.iter().flatten().filter_map(Dim::as_int).try_for_each(|index| position(index, size).map(drop))?;
    }
    Ok(data[..axis].iter().chain(shape_of(call, 1)?).chain(&data[axis + 1..]).cloned().collect())
}

fn gather(call: &Call) -> Result<Vec<Tensor>> {
    let (data, axis, (_, shape)) = (call.tensor(0)?, axis_of(call)?, call.output_layout(0)?);
    let positions = call.tensor(1)?.to_i64s()?.into_iter().map(|index| position(index, data.shape()[axis]));
    Ok(vec![take(data, axis, &positions.collect::<Result<Vec<_>>>()?)?.reshape(&shape)?])
}

/// The offset in `data` of the element that each index names: its own position, with the index along `axis`.
pub(super) fn element_offsets(data: &Tensor, indices: &Tensor, axis: usize) -> Result<Vec<usize>> {
    let mut sizes = indices.shape().iter().zip(data.shape()).enumerate();
    let fits = indices.rank() == data.rank() && sizes.all(|(at, (used, size))| at == axis || used <= size);
    ensure!(fits, "indices of shape {:?} do not fit data of shape {:?}", indices.shape(), data.shape());
    let mut steps = strides(data.shape());
    let step = std::mem::take(&mut steps[axis]) as usize;
    let mut offsets = Vec::with_capacity(indices.len());
    for_each_offset(&indices.shape().iter().copied().zip(steps).collect::<Vec<_>>(), 0, |offset| offsets.push(offset));
    for (offset, index) in offsets.iter_mut().zip(indices.to_i64s()?) {
        *offset += position(index, data.shape()[axis])? * step;
    }
    Ok(offsets)
}

/// The offset in `data` of the slice that each row of `indices` names, and the length of a slice.
pub(super) fn slice_offsets(data: &Tensor, indices: &Tensor, batch_axes: usize) -> Result<(Vec<usize>, usize)> {
    let (&depth, rows) = indices.shape().split_last().ok_or_else(|| invalid!("the indices must have an axis"))?;
    ensure!(batch_axes + depth <= data.rank(), "{depth} coordinates are too many for rank {}", data.rank());
    let (sizes, slice) = data.shape()[batch_axes..].split_at(depth);
    let (length, rows_per_batch) = (slice.iter().product(), rows[batch_axes..].iter().product::<usize>());
    let coordinates = indices.to_i64s()?;
    let offset = |row: usize| {
        let batch = if batch_axes == 0 { 0 } else { row / rows_per_batch };
        let step = |at, (&index, &size)| position(index, size).map(|index| at * size + index);
        Ok(coordinates[row * depth..].iter().zip(sizes).try_fold(batch, step)? * length)
    };
    // Rows without coordinates take no room, so only slices that hold something bound their number.
    let count = if length == 0 { 0 } else { rows.iter().product() };
    Ok(((0..count).map(offset).collect::<Result<_>>()?, length))
}

fn copy_runs(data: &Tensor, shape: &[usize], offsets: &[usize], length: usize) -> Result<Vec<Tensor>> {
    let fill = |out: &mut Filler| {
        offsets.iter().for_each(|&offset| out.copy(data, offset, length));
        Ok(())
    };
    Ok(vec![Filler::build(data.dtype(), shape, fill)?])
}

fn gather_elements(call: &Call) -> Result<Vec<Tensor>> {
    let (data, indices) = (call.tensor(0)?, call.tensor(1)?);
    copy_runs(data, indices.shape(), &element_offsets(data, indices, axis_of(call)?)?, 1)
}

fn batch_axes(call: &Call) -> Result<usize> {
    usize::try_from(call.attributes.int("batch_dims")?.unwrap_or(0)).map_err(|_| invalid!("`batch_dims` is negative"))
}

fn slices_shape(call: &Call) -> Result<Dims> {
    let (data, batch_axes) = (shape_of(call, 0)?, batch_axes(call)?);
    let (depth, rows) = shape_of(call, 1)?.split_last().ok_or_else(|| invalid!("the indices must have an axis"))?;
    let depth = depth.as_usize().ok_or_else(|| unsupported!("the number of coordinates is not known"))?;
    let fits = depth > 0 && batch_axes <= rows.len() && batch_axes + depth <= data.len();
    ensure!(fits, "{depth} coordinates after {batch_axes} batch axes do not fit rank {}", data.len());
    let batch = rows.iter().zip(&data[..batch_axes]).map(|(a, b)| unify(a, b));
    batch.chain(rows[batch_axes..].iter().chain(&data[batch_axes + depth..]).cloned().map(Ok)).collect()
}

fn gather_slices(call: &Call) -> Result<Vec<Tensor>> {
    let (data, (_, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let (offsets, length) = slice_offsets(data, call.tensor(1)?, batch_axes(call)?)?;
    copy_runs(data, &shape, &offsets, length)
}
