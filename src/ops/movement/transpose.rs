//! Operators that permute elements: Transpose, DepthToSpace, SpaceToDepth and ReverseSequence.

use super::copy::{Filler, strided, strides};
use super::{moving, rearranged, shape_of};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid};
use crate::ops::Trait::{Exact, NeverFails, Uncommon};
use crate::ops::claims::axes;
use crate::ops::{Call, Dims, Fallback, Op, Role};
use crate::tensor::Tensor;

const DCR: &[(&str, Fallback)] = &[("mode", Fallback::String("DCR"))];
const TO_SPACE: Op = moving("DepthToSpace", 1)
    .axes(axes::batch)
    .infer(|call| rearranged(call, spread_shape(call)))
    .evaluate(shuffle_blocks);
const TO_DEPTH: Op = moving("SpaceToDepth", 1)
    .traits(&[Uncommon])
    .axes(axes::batch)
    .infer(|call| rearranged(call, stacked_shape(call)))
    .evaluate(shuffle_blocks);

pub(in crate::ops) const OPS: &[Op] = &[
    moving("Transpose", 1)
        .traits(&[NeverFails])
        .axes(|call, _, axis| Some(axes::of_input(0, *Transpose::of(call).ok()?.perm.get(axis)?)))
        .infer(|call| rearranged(call, transposed_shape(call)))
        .evaluate(|call| Ok(vec![transpose(call.tensor(0)?, &Transpose::of(call)?.perm)?])),
    TO_SPACE,
    TO_SPACE.since(11).defaults(DCR),
    TO_DEPTH,
    TO_DEPTH.since(28).defaults(DCR),
    Op::new("ReverseSequence", 10)
        .traits(&[Exact])
        .roles(&[Role::Data, Role::Length(|call| call.size(0, call.int("time_axis").ok()?))])
        .inputs(2, 2)
        .defaults(&[("batch_axis", Fallback::Int(1)), ("time_axis", Fallback::Int(0))])
        .infer(|call| rearranged(call, shape_of(call, 0).cloned()))
        .evaluate(reverse_sequence),
];

/// A Transpose of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Transpose {
    /// For each axis of the output, the axis of the input that it is.
    pub perm: Vec<usize>,
}

impl Transpose {
    /// Reads a Transpose of any opset. Without `perm` it reverses the axes.
    pub fn of(call: &Call) -> Result<Transpose> {
        let Some(listed) = call.attributes.ints("perm")? else {
            return Ok(Transpose { perm: (0..shape_of(call, 0)?.len()).rev().collect() });
        };
        let rank = call.input(0)?.rank().unwrap_or(listed.len());
        let is_permutation = listed.len() == rank && (0..rank as i64).all(|axis| listed.contains(&axis));
        ensure!(is_permutation, "{listed:?} is not a permutation of {rank} axes");
        Ok(Transpose { perm: listed.iter().map(|&axis| axis as usize).collect() })
    }
}

fn transposed_shape(call: &Call) -> Result<Dims> {
    let shape = call.input(0)?.shape.as_ref();
    let size = |axis: usize| shape.map_or_else(|| call.fresh(), |shape| shape[axis].clone());
    Ok(Transpose::of(call)?.perm.into_iter().map(size).collect())
}

/// Permutes the axes of a tensor of any element type.
pub fn transpose(data: &Tensor, perm: &[usize]) -> Result<Tensor> {
    let is_permutation = perm.len() == data.rank() && (0..perm.len()).all(|axis| perm.contains(&axis));
    ensure!(is_permutation, "{perm:?} is not a permutation of {} axes", data.rank());
    let steps = strides(data.shape());
    let (shape, steps): (Vec<usize>, Vec<isize>) = perm.iter().map(|&axis| (data.shape()[axis], steps[axis])).unzip();
    strided(data, 0, &shape, &steps)
}

/// The sizes of an image, and the block size.
fn image_and_block(call: &Call) -> Result<([Dim; 4], i64)> {
    let block = call.int("blocksize")?;
    ensure!((1..1 << 31).contains(&block), "block size {block} is out of range");
    let sizes = match &call.input(0)?.shape {
        Some(shape) => shape.clone().into_inner().map_err(|_| invalid!("the input must have four axes"))?,
        None => std::array::from_fn(|_| call.fresh()),
    };
    Ok((sizes, block))
}

fn divided(size: &Dim, divisor: i64) -> Result<Dim> {
    ensure!(size.as_int().is_none_or(|size| size % divisor == 0), "size {size} is not a multiple of {divisor}");
    Ok(size.floor_div(&divisor.into()))
}

fn spread_shape(call: &Call) -> Result<Dims> {
    let ([batch, channels, height, width], block) = image_and_block(call)?;
    Ok([batch, divided(&channels, block * block)?, height * block, width * block].into())
}

fn stacked_shape(call: &Call) -> Result<Dims> {
    let ([batch, channels, height, width], block) = image_and_block(call)?;
    Ok([batch, channels * (block * block), divided(&height, block)?, divided(&width, block)?].into())
}

/// Whether a block's position is the slower part of a channel's number.
fn is_block_major(call: &Call) -> Result<bool> {
    match call.attributes.string("mode")?.unwrap_or("DCR") {
        "DCR" => Ok(true),
        "CRD" => Ok(false),
        other => Err(invalid!("`{other}` is not a mode")),
    }
}

/// A DepthToSpace or SpaceToDepth of fixed sizes as a transpose: the axes into which it splits its input, and their order.
pub(crate) fn block_shuffle(call: &Call) -> Result<([usize; 6], [usize; 6])> {
    let ((_, to), block) = (call.output_layout(0)?, call.int("blocksize")? as usize);
    let from = call.input(0)?.static_shape().ok_or_else(|| invalid!("the input has no fixed shape"))?;
    Ok(match (call.op.name == TO_SPACE.name, is_block_major(call)?) {
        (true, true) => ([to[0], block, block, to[1], from[2], from[3]], [0, 3, 4, 1, 5, 2]),
        (true, false) => ([to[0], to[1], block, block, from[2], from[3]], [0, 1, 4, 2, 5, 3]),
        (false, true) => ([to[0], from[1], to[2], block, to[3], block], [0, 3, 5, 1, 2, 4]),
        (false, false) => ([to[0], from[1], to[2], block, to[3], block], [0, 1, 3, 5, 2, 4]),
    })
}

fn shuffle_blocks(call: &Call) -> Result<Vec<Tensor>> {
    let (blocks, perm) = block_shuffle(call)?;
    Ok(vec![transpose(&call.tensor(0)?.reshape(&blocks)?, &perm)?.reshape(&call.output_layout(0)?.1)?])
}

fn reverse_sequence(call: &Call) -> Result<Vec<Tensor>> {
    let (data, lengths) = (call.tensor(0)?, call.tensor(1)?.to_i64s()?);
    let &[rows, columns, ..] = data.shape() else { return Err(invalid!("the input must have at least two axes")) };
    let (is_time_major, batch, steps) = match (call.int("time_axis")?, call.int("batch_axis")?) {
        (0, 1) => (true, columns, rows),
        (1, 0) => (false, rows, columns),
        _ => return Err(invalid!("the time and batch axes must be 0 and 1")),
    };
    let fits = lengths.len() == batch && lengths.iter().all(|length| (0..=steps as i64).contains(length));
    ensure!(fits, "it needs {batch} lengths between 0 and {steps}");
    let mirrored = |step: usize, sample: usize| (lengths[sample] as usize).checked_sub(step + 1).unwrap_or(step);
    let fill = |out: &mut Filler| {
        let inner = data.len() / (rows * columns);
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            let (row, column) =
                if is_time_major { (mirrored(row, column), column) } else { (row, mirrored(column, row)) };
            out.copy(data, (row * columns + column) * inner, inner);
        }
        Ok(())
    };
    Ok(vec![Filler::build(data.dtype(), data.shape(), fill)?])
}
