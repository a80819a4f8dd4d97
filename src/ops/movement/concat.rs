//! Concat and Split.

use super::copy::{Filler, around, strided, strides};
use super::{axis_of, if_known, moved_list, moving, requested_size, same_type, shape_of, unify, with_moved_elements};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::claims::{
    axes::{self, Followed},
    renumber,
};
use crate::ops::{Call, Dims, Fact, Fallback, Op, normalize_axis};
use crate::tensor::{Shape, Tensor};

const CONCAT: Op = moving("Concat", 1)
    .axes(concat_axes)
    .renumber(renumber::concat)
    .inputs(1, usize::MAX)
    .infer(infer_concat)
    .evaluate(evaluate_concat);
const SPLIT: Op = moving("Split", 1)
    .axes(|call, _, axis| axes::unless(axis_of(call).ok()? == axis, axis))
    .renumber(renumber::split)
    .defaults(&[("axis", Fallback::Int(0))])
    .infer(infer_split)
    .evaluate(evaluate_split);

pub(in crate::ops) const OPS: &[Op] = &[
    CONCAT.defaults(&[("axis", Fallback::Int(1))]),
    CONCAT.since(4),
    moving("Split", 1).inputs(1, 2),
    SPLIT.since(2),
    SPLIT.since(13).inputs(1, 2),
];

/// A Concat of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Concat {
    /// The axis along which the inputs are joined.
    pub axis: usize,
}

impl Concat {
    /// Reads a Concat of any opset.
    pub fn of(call: &Call) -> Result<Concat> {
        let rank = call.inputs.iter().flatten().find_map(|input| input.rank());
        Ok(Concat { axis: normalize_axis(call.int("axis")?, rank.ok_or_else(|| unsupported!("no rank is known"))?)? })
    }
}

fn concat_axes(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    axes::broadcast(call, shape, axis).filter(|_| Concat::of(call).is_ok_and(|concat| concat.axis != axis))
}

/// The shape of tensors joined along an axis, if the rank of any is known.
pub(super) fn joined_shape(call: &Call, parts: &[&Fact], axis: i64) -> Result<Option<Dims>> {
    let mut shapes = parts.iter().filter_map(|part| part.shape.as_ref());
    let Some(mut joined) = shapes.next().cloned() else { return Ok(None) };
    let axis = normalize_axis(axis, joined.len())?;
    for shape in shapes {
        ensure!(shape.len() == joined.len(), "ranks {} and {} must be equal", joined.len(), shape.len());
        for (index, (size, other)) in joined.iter_mut().zip(shape).enumerate() {
            *size = if index == axis { &*size + other } else { unify(size, other)? };
        }
    }
    if parts.iter().any(|part| part.shape.is_none()) {
        joined[axis] = call.fresh();
    }
    Ok(Some(joined))
}

fn infer_concat(call: &Call) -> Result<Vec<Fact>> {
    let parts: Vec<&Fact> = call.inputs.iter().flatten().copied().collect();
    let fact = Fact::new(parts.iter().find_map(|part| part.dtype), joined_shape(call, &parts, call.int("axis")?)?);
    Ok(with_moved_elements(call, |_| true, vec![fact]))
}

fn evaluate_concat(call: &Call) -> Result<Vec<Tensor>> {
    let parts: Vec<&Tensor> = (0..call.inputs.len()).map(|slot| call.tensor(slot)).collect::<Result<_>>()?;
    Ok(vec![concatenate(&parts, Concat::of(call)?.axis)?])
}

/// Joins tensors of one type, whose shapes differ along `axis` only.
pub(crate) fn concatenate(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
    let first = parts.first().filter(|first| axis < first.rank());
    let first = first.ok_or_else(|| invalid!("there is no axis {axis} to join along"))?;
    let mut shape = Shape::from(first.shape());
    shape[axis] = 0;
    for part in parts {
        same_type(first, part)?;
        let agrees = |other: usize| other == axis || part.shape()[other] == shape[other];
        let fits = part.rank() == shape.len() && (0..shape.len()).all(agrees);
        ensure!(fits, "shapes {:?} and {:?} cannot be joined along axis {axis}", first.shape(), part.shape());
        shape[axis] = shape[axis].checked_add(part.shape()[axis]).ok_or_else(|| invalid!("the result is too large"))?;
    }
    Filler::build(first.dtype(), &shape, |out| {
        let (outer, _, inner) = around(&shape, axis);
        for block in 0..outer {
            for part in parts {
                let length = part.shape()[axis] * inner;
                out.copy(part, block * length, length);
            }
        }
        Ok(())
    })
}

/// A Split of an input of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Split {
    /// The axis that is cut.
    pub axis: usize,
    /// The size of each output along it, where that is known.
    pub sizes: Vec<Option<Dim>>,
}

impl Split {
    /// Reads a Split of any opset, whether it lists its sizes or cuts evenly.
    pub fn of(call: &Call) -> Result<Split> {
        let (axis, count) = (axis_of(call)?, call.outputs);
        let total = &shape_of(call, 0)?[axis];
        ensure!(count > 0, "it has no outputs");
        let sizes = match if_known(moved_list(call, "split", 13, 1))? {
            None => vec![None; count],
            Some(Some(listed)) if !listed.is_empty() => listed,
            Some(_) => match call.attributes.int("num_outputs")? {
                None => vec![Some(total.floor_div(&count.into())); count],
                Some(stated) if stated == count as i64 => {
                    let chunk = total.ceil_div(&count.into());
                    let last = total - &chunk * (stated - 1);
                    std::iter::repeat_n(chunk, count - 1).chain([last]).map(Some).collect()
                }
                Some(stated) => return Err(invalid!("`num_outputs` is {stated}, but it has {count} outputs")),
            },
        };
        ensure!(sizes.len() == count, "it lists {} sizes for {count} outputs", sizes.len());
        if let Some(sum) = sizes.iter().map(Option::as_ref).sum::<Option<Dim>>() {
            unify(&sum, total).map_err(|_| invalid!("the parts add up to {sum}, but the axis has size {total}"))?;
        }
        Ok(Split { axis, sizes })
    }
}

fn infer_split(call: &Call) -> Result<Vec<Fact>> {
    let data = call.input(0)?;
    let Some(Split { axis, sizes }) = if_known(Split::of(call))? else {
        return Ok(vec![Fact::new(data.dtype, None); call.outputs]);
    };
    let part = |size| {
        let mut shape = shape_of(call, 0)?.clone();
        shape[axis] = requested_size(call, size)?;
        Ok(Fact::new(data.dtype, Some(shape)))
    };
    Ok(with_moved_elements(call, |slot| slot == 0, sizes.into_iter().map(part).collect::<Result<_>>()?))
}

fn evaluate_split(call: &Call) -> Result<Vec<Tensor>> {
    let (data, Split { axis, sizes }) = (call.tensor(0)?, Split::of(call)?);
    let (steps, mut shape, mut start) = (strides(data.shape()), Shape::from(data.shape()), 0usize);
    let mut parts = Vec::new();
    for size in sizes {
        let fits = |size: &usize| *size <= data.shape()[axis] - start;
        shape[axis] =
            size.and_then(|size| size.as_usize()).filter(fits).ok_or_else(|| invalid!("a size is invalid"))?;
        parts.push(strided(data, start * steps[axis] as usize, &shape, &steps)?);
        start += shape[axis];
    }
    Ok(parts)
}
