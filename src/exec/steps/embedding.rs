//! ONNX Runtime's `EmbedLayerNormalization`: two or three lookups, their sum, and its normalization.

use super::elementwise::add;
use super::gather::take_rows;
use super::normalize::Norm;
use super::*;

pub(super) const RULES: Rules = &[("com.microsoft.EmbedLayerNormalization", embed)];

fn embed<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let y = task.output(0)?.float()?;
    let &[batch, length, width] = y.shape() else { return None };
    let table = |position| task.input(position)?.float().filter(|table| matches!(*table.shape(), [_, w] if w == width));
    let norm = Norm::new(lowering, &[width], [task.input(5), task.input(6)], task.call().float("epsilon").ok()?, true)?;
    require!(task.input(1).is_some() == task.input(4).is_some());
    let mask = task.input(7).map(|mask| lowering.dense(mask));
    require!(mask.as_ref().is_none_or(|mask| mask.dtype == DType::I32 && *mask.shape == [batch, length]));

    let mut sum = look_up(lowering, table(2)?, task.input(0)?, y.shape())?;
    let mut addends = vec![match task.input(8) {
        Some(positions) => look_up(lowering, table(3)?, positions, y.shape())?,
        None => {
            let places = lowering.operand(table(3).filter(|places| places.shape()[0] >= length)?);
            places.sliced(0, 0, length, 1)
        }
    }];
    if let Some(segments) = task.input(1) {
        addends.push(look_up(lowering, table(4)?, segments, y.shape())?);
    }
    for addend in addends {
        sum = add(lowering, &sum, &addend)?;
    }
    let y = lowering.output(y);
    norm.emit(lowering, &y, &sum);
    if let Some(counts) = task.output(1) {
        count_ones(lowering, counts, mask.as_ref());
    }
    if let Some(output) = task.output(2) {
        lowering.define(output, sum);
    }
    Some(())
}

/// The rows of a table, broadcast to `shape`.
fn look_up<'a>(lowering: &mut Lowering<'a>, table: Value<'a>, ids: Value<'a>, shape: &[usize]) -> Option<Operand> {
    let (table, ids) = (lowering.dense(table), lowering.dense(ids));
    require!(matches!(ids.dtype, DType::I32 | DType::I64));
    let rows = lowering.allocate_floats(&[&ids.shape[..], &table.shape[1..]].concat());
    take_rows(lowering, &rows, &table, &ids, 0);
    rows.broadcast(shape)
}

/// Counts the ones in each row of a mask. Without a mask, the counts are 0.
fn count_ones(lowering: &mut Lowering, counts: Value, mask: Option<&Operand>) {
    let mut step = Step::new("reduce");
    let (counts, mask) = (step.write(&lowering.output(counts)), mask.map(|mask| step.read(mask)));
    lowering.emit(step, move |io| {
        let counts = io.write::<i32>(counts);
        counts.fill(0);
        if let Some(mask) = &mask {
            for (count, row) in counts.iter_mut().zip(io.read_all::<i32>(mask).chunks(mask.shape[1])) {
                *count = row.iter().map(|&mark| i32::from(mark == 1)).sum();
            }
        }
        Ok(())
    });
}
