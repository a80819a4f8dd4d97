//! ONNX Runtime's `Attention` and `MultiHeadAttention`.

use super::*;
use crate::exec::steps::elementwise::{add, convert};
use crate::exec::steps::movement::fill;
use crate::exec::steps::product::Product;

use crate::ops::MultiHeadAttention;

/// Only a cache may be empty.
fn view_of(task: Task) -> Option<MultiHeadAttention> {
    MultiHeadAttention::of(&task.call()).ok().filter(|_| task.inputs().take(3).all(|input| input.len() > 0))
}

/// `com.microsoft.Attention`: one product gives the queries, keys and values side by side.
pub(super) fn projecting<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = view_of(task)?;
    let (x, weights, total) = (task.input(0)?.float()?, task.input(1)?.float()?, view.widths().iter().sum());
    let &[batch, length, depth] = x.shape() else { return None };
    require!(weights.shape() == [depth, total]);
    let mut product = Product::new(lowering.reshaped(x, &[batch * length, depth])?, lowering.operand(weights));
    if let Some(bias) = task.input(2) {
        product.bias = Some(lowering.dense(bias.float().filter(|bias| bias.shape() == [total])?));
    }
    let projected = lowering.allocate_floats(&[batch, length, total]);
    product.emit(lowering, &projected);
    let heads = |part| split_heads(&part_of(&projected, &view, part), view.heads);
    let (query, key, value) = (heads(0)?, heads(1)?, heads(2)?);
    if task.input(4).is_none() && task.output(1).is_none() {
        return finish(task, lowering, &view, [query, key, value], 3, &[]);
    }
    let (present, [key, value]) = extend_cache(lowering, task.input(4), [key, value])?;
    finish(task, lowering, &view, [query, key, value], 3, &[present])
}

/// Appends new keys and values to a cache of shape `[2, batch, heads, length, size]`.
/// Returns the longer cache, and its two halves.
fn extend_cache<'a>(
    lowering: &mut Lowering<'a>,
    past: Option<Value<'a>>,
    [key, value]: [Operand; 2],
) -> Option<(Operand, [Operand; 2])> {
    let [batch, heads, length, size] = *key.shape else { return None };
    let known = past.map_or(Some(0), |past| past.shape().get(3).copied())?;
    let shape = |length| [2, batch, heads, length, size];
    require!(value.shape == key.shape);
    require!(past.is_none_or(|past| past.float().is_some() && past.shape() == shape(known)));

    let grown = past.and_then(|past| lowering.grow(past, 3, known + length));
    let past = past.filter(|_| grown.is_none()).map(|past| lowering.operand(past));
    let whole = grown.unwrap_or_else(|| lowering.allocate_floats(&shape(known + length)));
    let half = |index| whole.sliced(0, index, 1, 1).reshaped(&whole.shape[1..]);
    let (keys, values) = (half(0)?, half(1)?);
    let end_of = |half: &Operand| half.layout.sliced(2, known, length, 1);
    let mut parts = vec![(key, end_of(&keys)), (value, end_of(&values))];
    parts.extend(past.map(|past| (past, whole.layout.sliced(3, 0, known, 1))));
    fill(lowering, &whole, &parts);
    Some((whole, [keys, values]))
}

pub(super) fn multi_head<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = view_of(task).filter(|_| task.output(3).is_none())?;
    // With more or fewer new keys than queries, ONNX Runtime's causal mask is no triangle.
    let length = |part| task.input(part)?.shape().iter().nth_back(1).copied();
    require!(!view.causal || length(0) == length(1));
    let mut heads = Vec::new();
    for part in 0..3 {
        let mut x = lowering.operand(task.input(part)?.float()?);
        if x.rank() == 3 {
            if let Some(bias) = task.input(3) {
                require!(bias.shape() == [view.widths().iter().sum::<usize>()]);
                let bias = part_of(&lowering.operand(bias.float()?), &view, part);
                x = add(lowering, &x, &bias)?;
            }
            x = split_heads(&x, view.heads)?;
            if let Some(past) = task.input(5 + part).filter(|_| part > 0) {
                x = after_cache(lowering, past, x)?;
            }
        }
        heads.push(x);
    }
    let presents = heads[1..].to_vec();
    finish(task, lowering, &view, heads.try_into().ok()?, 4, &presents)
}

/// The query's, the key's or the value's share of the last axis.
fn part_of(x: &Operand, view: &MultiHeadAttention, part: usize) -> Operand {
    x.sliced(x.rank() - 1, view.widths()[..part].iter().sum(), view.widths()[part], 1)
}

/// What both of ONNX Runtime's operators do once they have their heads. `presents` are the outputs after the first.
fn finish<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    view: &MultiHeadAttention,
    [query, key, value]: [Operand; 3],
    mask_position: usize,
    presents: &[Operand],
) -> Option<()> {
    let mut masks = Vec::new();
    if let Some(bias) = task.input(5) {
        masks.push(lowering.operand(bias.float()?));
    }
    if let Some(mask) = task.input(mask_position) {
        masks.push(penalties(lowering, mask, view.mask_filter, [query.shape[0], *key.shape.get(2)?])?);
    }
    // The last query stands at the last key.
    let causal = if view.causal { Some(key.shape.get(2)?.checked_sub(*query.shape.get(2)?)?) } else { None };
    let result = Heads { masks, causal, ..Heads::new([query, key, value], view.scale) }.emit(lowering)?;
    let joined = join_heads(&result, task.output(0)?.shape())?;
    define_all(task, lowering, &[&[joined], presents].concat())
}

/// A key mask as numbers to add to the scores. A vector holds the number of keys in each row.
fn penalties<'a>(
    lowering: &mut Lowering<'a>,
    mask: Value<'a>,
    penalty: f32,
    [batch, keys]: [usize; 2],
) -> Option<Operand> {
    let shape = match *mask.shape() {
        _ if mask.dtype() != DType::I32 => return None,
        [rows] if rows == batch => [batch, 1, 1, 1],
        [rows, columns] => [rows, 1, 1, columns],
        [items, rows, columns] => [items, 1, rows, columns],
        _ => return None,
    };
    let marks = lowering.reshaped(mask, &shape)?;
    let cost = move |is_visible: bool| if is_visible { 0.0 } else { penalty };
    if mask.rank() > 1 {
        let y = lowering.allocate_floats(&shape);
        convert(lowering, &y, &marks, move |mark: i32| cost(mark > 0));
        return Some(y);
    }
    let y = lowering.allocate_floats(&[batch, 1, 1, keys]);
    penalize(lowering, &y, &marks, move |count: i32, key| cost(key < count.into()))?;
    Some(y)
}
