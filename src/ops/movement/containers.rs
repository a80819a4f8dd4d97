//! Running the operators on sequences and optionals. Their entries and their inference are in `sequence`.

use super::concat::concatenate;
use super::copy::{strided, strides};
use super::{position, same_type};
use crate::error::{Result, ensure, invalid};
use crate::ops::compute::support::int_scalar;
use crate::ops::prepared::Operands;
use crate::ops::{Call, Prepared, normalize_axis};
use crate::tensor::{Container, Sequence, Shape, Tensor};

fn sequence(operands: Operands<'_>) -> Result<&Sequence> {
    operands.optional(0).and_then(Tensor::sequence).ok_or_else(|| invalid!("input 0 must be a sequence"))
}

/// The position that an input gives, or `omitted`.
fn index(operands: Operands, slot: usize, omitted: i64) -> Result<i64> {
    operands.optional(slot).map_or(Ok(omitted), int_scalar)
}

pub(super) fn construct(operands: Operands) -> Result<Tensor> {
    let items = operands.tensors()?;
    items.iter().try_for_each(|item| same_type(items[0], item))?;
    Ok(items.into_iter().cloned().collect::<Sequence>().into())
}

pub(super) fn item_at(operands: Operands) -> Result<Tensor> {
    let items = sequence(operands)?;
    let item = items.get(position(index(operands, 1, 0)?, items.len())?);
    item.cloned().ok_or_else(|| invalid!("the sequence has no such item"))
}

pub(super) fn insert(operands: Operands) -> Result<Tensor> {
    let (items, new) = (sequence(operands)?, operands.tensor(1)?);
    items.get(0).map_or(Ok(()), |first| same_type(first, new))?;
    let (end, index) = (items.len(), index(operands, 2, items.len() as i64)?);
    if index == end as i64 {
        return Ok(items.with(new.clone()).into());
    }
    let at = position(index, end)?;
    Ok(items.iter().take(at).chain([new]).chain(items.iter().skip(at)).cloned().collect::<Sequence>().into())
}

pub(super) fn erase(operands: Operands) -> Result<Tensor> {
    let items = sequence(operands)?;
    let at = position(index(operands, 1, -1)?, items.len())?;
    Ok(items.iter().take(at).chain(items.iter().skip(at + 1)).cloned().collect::<Sequence>().into())
}

pub(super) fn length(operands: Operands) -> Result<Tensor> {
    Ok(Tensor::scalar(sequence(operands)?.len() as i64))
}

pub(super) fn split(call: &Call) -> Result<Prepared> {
    let (axis, keeps_dims) = (call.int("axis")?, call.flag("keepdims")?);
    Prepared::single(move |operands| {
        // ONNX ignores `keepdims` beside a `split`. PyTorch's `unbind` relies on ONNX Runtime, which heeds it for a 1.
        let is_one = |split: &Tensor| split.rank() == 0 && int_scalar(split).is_ok_and(|chunk| chunk == 1);
        let keeps_axis = keeps_dims || !operands.optional(1).is_none_or(is_one);
        let data = operands.tensor(0)?;
        let (axis, steps) = (normalize_axis(axis, data.rank())?, strides(data.shape()));
        let (mut shape, mut start) = (Shape::from(data.shape()), 0);
        let part = |size: usize| {
            shape[axis] = size;
            let part = strided(data, start * steps[axis] as usize, &shape, &steps)?;
            start += size;
            if keeps_axis { Ok(part) } else { part.reshape(&[&shape[..axis], &shape[axis + 1..]].concat()) }
        };
        let sizes = part_sizes(operands.optional(1), data.shape()[axis])?;
        Ok(sizes.into_iter().map(part).collect::<Result<Sequence>>()?.into())
    })
}

/// The sizes that `split` lists, or those of its chunks if it is a scalar.
fn part_sizes(split: Option<&Tensor>, total: usize) -> Result<Vec<usize>> {
    let Some(listed) = split.filter(|split| split.rank() > 0) else {
        let chunk = usize::try_from(split.map_or(Ok(1), int_scalar)?).ok().filter(|&chunk| chunk > 0);
        let chunk = chunk.ok_or_else(|| invalid!("the chunk size must be positive"))?;
        let mut sizes = super::copy::reserve(total.div_ceil(chunk))?;
        sizes.extend((0..total).step_by(chunk).map(|start| chunk.min(total - start)));
        return Ok(sizes);
    };
    let sizes: Option<Vec<usize>> = listed.to_i64s()?.into_iter().map(|size| size.try_into().ok()).collect();
    let adds_up = |sizes: &Vec<usize>| sizes.iter().copied().try_fold(0, usize::checked_add) == Some(total);
    sizes.filter(adds_up).ok_or_else(|| invalid!("the parts {listed:?} do not add up to the axis of size {total}"))
}

pub(super) fn join(call: &Call) -> Result<Prepared> {
    let (axis, stacks) = (call.int("axis")?, call.flag("new_axis")?);
    Prepared::single(move |operands| {
        let items = sequence(operands)?;
        let rank = items.get(0).ok_or_else(|| invalid!("the sequence is empty"))?.rank();
        let axis = normalize_axis(axis, rank + usize::from(stacks))?;
        let with_axis = |item: &Tensor| {
            ensure!(item.rank() == rank, "ranks {rank} and {} must be equal", item.rank());
            if stacks {
                item.reshape(&[&item.shape()[..axis], &[1], &item.shape()[axis..]].concat())
            } else {
                Ok(item.clone())
            }
        };
        let parts = items.iter().map(with_axis).collect::<Result<Vec<_>>>()?;
        concatenate(&parts.iter().collect::<Vec<_>>(), axis)
    })
}

fn element(operands: Operands<'_>) -> Option<&Tensor> {
    operands.optional(0).filter(|value| !matches!(value.container(), Some(Container::Nothing)))
}

pub(super) fn optional(operands: Operands) -> Result<Tensor> {
    Ok(element(operands).cloned().unwrap_or_else(|| Container::Nothing.into()))
}

pub(super) fn get_element(operands: Operands) -> Result<Tensor> {
    element(operands).cloned().ok_or_else(|| invalid!("the optional has no element"))
}

pub(super) fn has_element(operands: Operands) -> Result<Tensor> {
    Ok(Tensor::scalar(element(operands).is_some()))
}
