//! Gather, and what is a Gather with constant indices: resizing, and padding with the input's own elements.

use super::elementwise::without_gaps;
use super::movement::{concatenate, view};
use super::*;
use crate::error::{Result, invalid};
use crate::ops;
use crate::tensor::Tensor;

pub(super) const RULES: Rules =
    &[("Gather", gather_one), ("Gather", gather), ("Pad", pad), ("Resize", resize), ("Upsample", resize)];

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
        io.read_indices(&indices).try_for_each(|index| position(index, size).map(drop))?;
        let (wide, narrow) =
            if is_wide { (io.read::<i64>(&indices), &[][..]) } else { (&[][..], io.read::<i32>(&indices)) };
        let (y, data) = (io.write::<u8>(y), io.read::<u8>(&data));
        in_parallel(io.workspace, y, row_len, row_len / 4 + 4, |first, rows, _| {
            let (mut outer, mut at) = (first / count, first % count);
            for row in rows.chunks_exact_mut(row_len) {
                let index = if is_wide { wide[at] } else { narrow[at].into() };
                let source =
                    &data[(outer * size + if index < 0 { index + size as i64 } else { index } as usize) * row_len..];
                // A copy of a length that the compiler knows is no call.
                if row_len == 4 {
                    row[..4].copy_from_slice(&source[..4])
                } else {
                    row.copy_from_slice(&source[..row_len])
                }
                (outer, at) = if at + 1 == count { (outer + 1, 0) } else { (outer, at + 1) };
            }
        });
        Ok(())
    });
}

/// Some positions of one axis of an operand, whose axes keep their order in memory.
pub(super) fn pick(lowering: &mut Lowering, x: &Operand, axis: usize, positions: Vec<i64>) -> Operand {
    let (x, order) = packed_in_order(lowering, x);
    let y = lowering.allocate(x.dtype, with_length(&x, &order, axis, positions.len()));
    let stored_axis = order.iter().position(|&other| other == axis).unwrap_or(axis);
    take_rows(lowering, &y, &x.permuted(&order), &Operand::constant(Tensor::vector(positions)), stored_axis);
    y
}

/// An operand without gaps, and the order of its axes in memory.
fn packed_in_order(lowering: &mut Lowering, x: &Operand) -> (Operand, Shape) {
    let order = if x.repeats() { (0..x.rank()).collect() } else { x.order() };
    let layout = Layout::ordered(&x.shape, &order);
    (if x.matches(&layout) { x.clone() } else { copy(lowering, x, layout) }, order)
}

fn with_length(x: &Operand, order: &[usize], axis: usize, len: usize) -> Layout {
    let mut shape = x.shape.clone();
    shape[axis] = len;
    Layout::ordered(&shape, order)
}

/// A Pad that mirrors, repeats or wraps. Only the margins are gathered.
fn pad<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = ops::Pad::of(&task.call()).ok().filter(|view| view.mode != ops::PadMode::Constant)?;
    let (mut x, _) = without_gaps(lowering, task.input(0)?);
    for (axis, amounts) in view.constant_amounts()?.into_iter().enumerate().filter(|&(_, amounts)| amounts != (0, 0)) {
        let (before, size, after) = (usize::try_from(amounts.0).ok()?, x.shape[axis], usize::try_from(amounts.1).ok()?);
        let mut pieces = vec![x.clone()];
        for (place, margin) in [(1, before + size..before + size + after), (0, 0..before)]
            .into_iter()
            .filter(|(_, margin)| !margin.is_empty())
        {
            let sources = ops::padding_sources(size, margin, amounts, view.mode).ok()?;
            pieces.insert(place, pick(lowering, &x, axis, sources.into_iter().flatten().map(|at| at as i64).collect()));
        }
        x = lowering.allocate(x.dtype, with_length(&x, &x.order(), axis, before + size + after));
        concatenate(lowering, &x, pieces, axis);
    }
    lowering.define(task.output(0)?, x);
    Some(())
}

/// One axis at a time, the innermost first, while the data is still small.
fn resize<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (input, y) = (task.input(0)?, task.output(0)?);
    require!(input.len() > 0 && task.inputs().skip(1).all(Value::is_constant));
    let mut axes = ops::Resize::taps(&task.call(), input.shape(), y.shape()).ok()?;
    let mut x = lowering.operand(input);
    axes.sort_by_key(|&(axis, _)| x.strides[axis]);
    for (axis, taps) in axes {
        let nearest = taps.iter().map(|taps| if let [(at, 1.0)] = taps[..] { Some(at as i64) } else { None }).collect();
        x = match nearest {
            Some(positions) if x.dtype == DType::F32 || task.call().string("mode").ok()? == "nearest" => {
                pick(lowering, &x, axis, positions)
            }
            _ => interpolate(
                lowering,
                Some(&x).filter(|x| x.dtype == DType::F32 && taps.iter().all(|taps| !taps.is_empty()))?,
                axis,
                taps,
            ),
        };
    }
    require!(*x.shape == *y.shape());
    lowering.define(y, x);
    Some(())
}

/// Each position of an axis as a weighted sum of the input's.
fn interpolate(lowering: &mut Lowering, x: &Operand, axis: usize, taps: Vec<Vec<(usize, f64)>>) -> Operand {
    let (x, order) = packed_in_order(lowering, x);
    let result = lowering.allocate(DType::F32, with_length(&x, &order, axis, taps.len()));
    let inner = order.iter().rev().take_while(|&&other| other != axis).map(|&other| x.shape[other]).product::<usize>();
    let mut step = Step::new("resize").flops(2 * result.len() * taps[0].len());
    let (size, x, y) = (x.shape[axis], step.read(&x), step.write(&result));
    lowering.emit(step, move |io| {
        let (x, y) = (io.read::<f32>(&x), io.write::<f32>(y));
        in_parallel(io.workspace, y, taps.len() * inner, 2 * taps.len() * inner, |first, planes, _| {
            for (source, plane) in
                x[first * size * inner..].chunks(size * inner).zip(planes.chunks_exact_mut(taps.len() * inner))
            {
                for (taps, row) in taps.iter().zip(plane.chunks_exact_mut(inner)) {
                    for (number, &(at, weight)) in taps.iter().enumerate() {
                        let pairs = row.iter_mut().zip(&source[at * inner..]);
                        pairs.for_each(|(y, x)| {
                            *y = if number == 0 { x * weight as f32 } else { *y + x * weight as f32 }
                        });
                    }
                }
            }
        });
        Ok(())
    });
    result
}
