//! Operators that move data. Most become views, and cost nothing until a reader needs another layout.

use super::*;
use crate::error::{Result, invalid};
use crate::ops::{self, Class, Trait};
use graphwright_kernels::Walk;

pub(super) const RULES: Rules = &[
    ("Transpose", transpose),
    ("Expand", expand),
    ("Slice", slice),
    ("Split", split),
    ("Concat", concat),
    ("Pad", pad),
    ("Gather", gather_one),
    ("Gather", gather),
    ("*", reshape),
];

/// Copies an operand into new memory with this layout.
pub(in crate::exec) fn copy(lowering: &mut Lowering, from: &Operand, layout: Layout) -> Operand {
    let to = lowering.allocate(from.dtype, layout);
    fill(lowering, &to, &[(from.clone(), to.layout.clone())]);
    to
}

/// Emits the step that fills `whole`, by copying each operand to its part of it.
pub(super) fn fill(lowering: &mut Lowering, whole: &Operand, parts: &[(Operand, Layout)]) {
    let mut step = Step::new("copy");
    let (target, size) = (step.write(whole), whole.element_size());
    let plan = |(from, to): &(Operand, Layout)| {
        (step.read_unaligned(from), to.offset * size, Walk::new(&to.shape, [&to.strides, &from.strides]))
    };
    let copies: Vec<_> = parts.iter().filter(|(from, _)| from.len() > 0).map(plan).collect();
    lowering.emit(step, move |io| {
        let target = io.write(target);
        for (source, start, walk) in &copies {
            walk.copy(&mut target[*start..], io.read(source), size, io.workspace);
        }
        Ok(())
    });
}

/// Whether a task's one needed output holds its first input's elements, in their order.
pub(super) fn only_reshapes(task: Task) -> bool {
    let Some((x, y)) = task.input(0).zip(task.only_output()) else { return false };
    let call = task.call();
    let keeps_elements =
        call.op.class == Class::Reshaping || call.op.has(Trait::Converts) || (task.is("Dropout") && !call.is_random());
    keeps_elements && x.stored_dtype() == y.stored_dtype() && x.len() == y.len() && y.constant().is_none()
}

fn reshape<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let y = task.output(0).filter(|_| only_reshapes(task))?;
    let view = lowering.reshaped(task.input(0)?, y.shape())?;
    lowering.define(y, view);
    Some(())
}

/// Defines the output as a view of the first input.
fn view<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, of: impl FnOnce(&Layout) -> Option<Layout>) -> Option<()> {
    let (x, y) = (lowering.operand(task.input(0)?), task.output(0)?);
    let layout = of(&x).filter(|layout| *layout.shape == *y.shape())?;
    lowering.define(y, x.view(layout));
    Some(())
}

fn transpose<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let ops::Transpose { perm, .. } = ops::Transpose::of(&task.call()).ok()?;
    view(task, lowering, |x| Some(x.permuted(&perm)))
}

fn expand<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    require!(task.input(1)?.constant().is_some());
    view(task, lowering, |x| x.broadcast(task.output(0)?.shape()))
}

fn slice<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (ranges, y) = (ops::Slice::of(&task.call()).ok()?.ranges, task.output(0)?);
    view(task, lowering, |x| {
        ranges.iter().try_fold(x.clone(), |layout, range| {
            let start = range.resolve(&x.shape[range.axis].into())?.0.as_usize()?;
            // Strides are not signed, so a backward slice is left to the evaluator.
            let step = usize::try_from(range.step?).ok()?;
            Some(layout.sliced(range.axis, start, y.shape()[range.axis], step))
        })
    })
}

fn split<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, axis) = (lowering.operand(task.input(0)?), ops::Split::of(&task.call()).ok()?.axis);
    require!(task.outputs().map(|y| y.shape()[axis]).sum::<usize>() == x.shape[axis]);
    let mut start = 0;
    for y in task.outputs() {
        lowering.define(y, x.sliced(axis, start, y.shape()[axis], 1));
        start += y.shape()[axis];
    }
    Some(())
}

fn concat<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (axis, y) = (ops::Concat::of(&task.call()).ok()?.axis, task.output(0)?);
    let pieces: Vec<_> = task.inputs().filter(|x| x.len() > 0).map(|x| lowering.operand(x)).collect();
    require!(pieces.iter().all(|x| x.rank() == y.rank() && x.dtype == y.dtype()));
    // Channels-last pieces stay channels-last. Other orders would only put off a copy.
    let keeps_order = pieces.iter().all(|x| !x.repeats() && !x.is_contiguous_along(x.rank() - 1));
    let layout =
        if keeps_order { Layout::ordered(y.shape(), &pieces.first()?.order()) } else { Layout::dense(y.shape()) };
    let whole = lowering.output_in(y, layout);
    concatenate(lowering, &whole, pieces, axis);
    Some(())
}

/// Fills `whole` with the pieces, one after the other along an axis.
pub(super) fn concatenate(lowering: &mut Lowering, whole: &Operand, pieces: Vec<Operand>, axis: usize) {
    let mut start = 0;
    let place = |piece: Operand| {
        let part = whole.layout.sliced(axis, start, piece.shape[axis], 1);
        start += piece.shape[axis];
        (piece, part)
    };
    fill(lowering, whole, &pieces.into_iter().map(place).collect::<Vec<_>>());
}

fn pad<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = ops::Pad::of(&task.call()).ok().filter(|view| view.mode == ops::PadMode::Constant)?;
    let (x, y) = (lowering.operand(task.input(0)?), task.output(0)?);
    let filling = view.fill.filter(|fill| fill.dtype() == x.dtype && fill.len() == 1)?;
    let filling = Operand::constant(filling.reshape(&[]).ok()?);
    // Each axis adds a slab on either side of the box that the earlier axes have left.
    let (mut inside, mut parts) = (Layout::dense(y.shape()), Vec::new());
    for (axis, (before, after)) in view.amounts.iter().enumerate() {
        let (before, after) = (before.as_ref()?.as_usize()?, after.as_ref()?.as_usize()?);
        for slab in [inside.sliced(axis, 0, before, 1), inside.sliced(axis, before + x.shape[axis], after, 1)] {
            parts.push((filling.broadcast(&slab.shape)?, slab));
        }
        inside = inside.sliced(axis, before, x.shape[axis], 1);
    }
    parts.push((x, inside));
    let whole = lowering.output(y);
    fill(lowering, &whole, &parts);
    Some(())
}

/// The position that an index means on an axis of this size.
fn position(index: i64, size: usize) -> Result<usize> {
    let from_start = if index < 0 { index + size as i64 } else { index };
    let position = usize::try_from(from_start).ok().filter(|&position| position < size);
    position.ok_or_else(|| invalid!("index {index} is outside an axis of size {size}"))
}

/// One constant index selects a slice.
fn gather_one<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let axis = ops::Gather::of(&task.call()).ok()?.axis;
    let index = task.input(1)?.constant().filter(|indices| indices.len() == 1)?.to_i64s().ok()?[0];
    view(task, lowering, |x| {
        x.sliced(axis, position(index, x.shape[axis]).ok()?, 1, 1).reshaped(task.output(0)?.shape())
    })
}

fn gather<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let axis = ops::Gather::of(&task.call()).ok()?.axis;
    let (data, indices) = (lowering.dense(task.input(0)?), lowering.dense(task.input(1)?));
    require!(matches!(indices.dtype, DType::I64 | DType::I32));
    let y = lowering.output(task.output(0)?);
    take_rows(lowering, &y, &data, &indices, axis);
    Some(())
}

/// Emits a Gather. All three operands are dense and not empty, and the indices are `int64` or `int32`.
pub(super) fn take_rows(lowering: &mut Lowering, y: &Operand, data: &Operand, indices: &Operand, axis: usize) {
    let (size, count, is_wide) = (data.shape[axis], indices.len(), indices.dtype == DType::I64);
    let row_len = data.shape[axis + 1..].iter().product::<usize>() * data.element_size();
    let mut step = Step::new("gather");
    let (y, data, indices) = (step.write(y), step.read_unaligned(data), step.read(indices));
    lowering.emit(step, move |io| {
        let (wide, narrow) =
            if is_wide { (io.read::<i64>(&indices), &[][..]) } else { (&[][..], io.read::<i32>(&indices)) };
        let position = |at: usize| position(if is_wide { wide[at] } else { narrow[at].into() }, size);
        (0..count).try_for_each(|at| position(at).map(drop))?;
        let (y, data) = (io.write::<u8>(y), io.read::<u8>(&data));
        in_parallel(io.workspace, y, row_len, row_len / 4 + 4, |first, rows, _| {
            for (number, row) in (first..).zip(rows.chunks_exact_mut(row_len)) {
                let source = number / count * size + position(number % count).unwrap_or_default();
                row.copy_from_slice(&data[source * row_len..][..row_len]);
            }
        });
        Ok(())
    });
}
