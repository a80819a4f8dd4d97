//! Rotary position embeddings.

use super::*;
use crate::error::invalid;
use crate::ops::RotaryEmbedding;
use graphwright_kernels::Rotation;

/// Which row of the tables each token takes.
pub(super) enum Positions {
    /// The tables have a row for each token of each batch item, or of all items alike.
    InOrder,
    /// `int64`, broadcast to batch by length.
    Given(Operand),
    /// One `int64`, from which each item's tokens count up.
    From(Operand),
}

/// ONNX Runtime's operator.
pub(super) fn microsoft<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (view, given) = (RotaryEmbedding::of(&task.call()).ok()?, lowering.operand(task.input(1)?));
    require!(given.rank() == 2 || given.len() == 1);
    let positions = if given.rank() == 2 { Positions::Given(given) } else { Positions::From(given) };
    embed(task, lowering, view, [2, 3], positions)
}

/// ONNX's operator.
pub(super) fn standard<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (call, shape) = (task.call(), task.input(0)?.shape());
    let number = |name| usize::try_from(call.int(name).ok()?).ok();
    let heads = if shape.len() == 4 { 1 } else { number("num_heads")? };
    let head_size = shape.last()?.checked_div(heads).filter(|size| shape.last() == Some(&(size * heads)))?;
    let turned = Some(number("rotary_embedding_dim")?).filter(|&turned| turned > 0).unwrap_or(head_size);
    require!(turned <= head_size && turned.is_multiple_of(2));
    let view = RotaryEmbedding { head_size, pairs: turned / 2, interleaved: call.flag("interleaved").ok()? };
    let positions = task.input(3).map_or(Positions::InOrder, |given| Positions::Given(lowering.operand(given)));
    embed(task, lowering, view, [1, 2], positions)
}

fn embed<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    view: RotaryEmbedding,
    tables: [usize; 2],
    positions: Positions,
) -> Option<()> {
    let (x, y) = (task.input(0)?.float()?, task.output(0)?);
    let order: &[usize] = if x.rank() == 4 { &[0, 2, 1, 3] } else { &[0, 1, 2] };
    require!(x.rank() == order.len());
    let by_token = lowering.operand(x).permuted(order);
    let tables = [task.input(tables[0])?, task.input(tables[1])?];
    let turned = rotate(lowering, &by_token, view, tables, positions)?;
    lowering.define(y, turned.permuted(order));
    Some(())
}

/// Turns the heads of an operand whose first two axes are the batch and the tokens. The result is dense.
pub(super) fn rotate<'a>(
    lowering: &mut Lowering<'a>,
    x: &Operand,
    RotaryEmbedding { head_size, pairs, interleaved }: RotaryEmbedding,
    tables: [Value<'a>; 2],
    positions: Positions,
) -> Option<Operand> {
    let (batch, length, shape) = (x.shape[0], x.shape[1], tables[0].shape());
    require!(
        tables.iter().all(|table| table.float().is_some() && table.shape() == shape) && shape.last() == Some(&pairs)
    );
    let (counts_up, positions) = match positions {
        Positions::InOrder if shape == [batch, length, pairs] || shape == [1, length, pairs] => (false, None),
        Positions::Given(given) if shape.len() == 2 => (false, Some(given.broadcast(&[batch, length])?)),
        Positions::From(first) if shape.len() == 2 => (true, Some(first.reshaped(&[])?.broadcast(&[batch, length])?)),
        _ => return None,
    };
    require!(positions.as_ref().is_none_or(|positions| positions.dtype == DType::I64));
    let (rows, width) = (tables[0].len() / pairs, x.len() / (batch * length));
    let is_by_token = x.sliced(0, 0, 1, 1).sliced(1, 0, 1, 1).is_dense();
    let x = if is_by_token { x.clone() } else { copy(lowering, x, Layout::dense(&x.shape)) };

    let (result, mut step) = (lowering.allocate_floats(&x.shape), Step::new("rotary").flops(3 * x.len()));
    let (x, positions, y) = (step.read(&x), step.read_optional(&positions), step.write(&result));
    let tables = tables.map(|table| step.read(&lowering.dense(table)));
    lowering.emit(step, move |io| {
        for (token, y) in io.write::<f32>(y).chunks_exact_mut(width).enumerate() {
            let row = match &positions {
                Some(positions) => {
                    let given = io.read::<i64>(positions)[positions.distance(2, token)];
                    let position = given.saturating_add(if counts_up { (token % length) as i64 } else { 0 });
                    let row = usize::try_from(position).ok().filter(|&row| row < rows);
                    row.ok_or_else(|| invalid!("position {position} is outside a table of {rows} rows"))?
                }
                None => token % rows,
            };
            let [cosines, sines] = tables.each_ref().map(|table| &io.read::<f32>(table)[row * pairs..][..pairs]);
            y.copy_from_slice(&io.read(&x)[x.distance(2, token)..][..width]);
            Rotation { cosines, sines, interleaved }.apply(y, head_size, io.workspace.isa());
        }
        Ok(())
    });
    Some(result)
}
