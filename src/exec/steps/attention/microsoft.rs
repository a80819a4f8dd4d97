//! ONNX Runtime's `Attention` and `MultiHeadAttention`.

use super::*;
use crate::exec::steps::elementwise::{combine, convert, pair};
use crate::exec::steps::movement::fill;
use crate::exec::steps::product::Product;
use crate::kernels::{Activation, Arithmetic};
use crate::ops::MultiHeadAttention;
use crate::tensor::Tensor;

/// Only a cache may be empty.
fn view_of(task: Task) -> Option<MultiHeadAttention> {
    MultiHeadAttention::of(&task.call()).ok().filter(|_| task.inputs().take(3).all(|input| input.len() > 0))
}

/// `com.microsoft.Attention`: one product gives the queries, keys and values side by side.
pub(super) fn projecting<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = view_of(task)?;
    let (x, weights, total) = (task.input(0)?.float()?, task.input(1)?.float()?, view.widths().iter().sum());
    let &[batch, length, depth] = x.shape() else { return None };
    (weights.shape() == [depth, total]).then_some(())?;
    let mut product = Product::new(lowering.reshaped(x, &[batch * length, depth])?, lowering.operand(weights));
    if let Some(bias) = task.input(2) {
        product.bias = Some(lowering.dense(bias.float().filter(|bias| bias.shape() == [total])?));
    }
    let projected = lowering.allocate(DType::F32, Layout::dense(&[batch, length, total]));
    product.emit(lowering, &projected);
    let [query, mut key, mut value] = [0, 1, 2].map(|part| split_heads(&part_of(&projected, &view, part), view.heads));

    let mut present = None;
    if task.input(4).is_some() || task.output(1).is_some() {
        let (new_key, new_value) = (key?, value?);
        let past = task.input(4).map(|past| lowering.operand(past));
        let known = past.as_ref().map_or(Some(0), |past| past.shape.get(3).copied())?;
        let shape = |length| [2, batch, view.heads, length, view.head_size];
        let fits = past.as_ref().is_none_or(|past| past.dtype == DType::F32 && *past.shape == shape(known));
        (fits && view.head_size == view.value_head_size).then_some(())?;
        let whole = lowering.allocate(DType::F32, Layout::dense(&shape(known + length)));
        let half = |index| whole.sliced(0, index, 1, 1).reshaped(&whole.shape[1..]);
        let (keys, values) = (half(0)?, half(1)?);
        let mut parts =
            vec![(new_key, keys.sliced(2, known, length, 1)), (new_value, values.sliced(2, known, length, 1))];
        parts.extend(past.map(|past| (past, whole.sliced(3, 0, known, 1))));
        fill(lowering, &whole, &parts);
        (key, value) = (Some(whole.view(keys)), Some(whole.view(values)));
        present = Some(whole);
    }
    finish(task, lowering, &view, [query?, key?, value?], 3, present.as_slice())
}

pub(super) fn multi_head<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = view_of(task).filter(|_| task.output(3).is_none())?;
    let mut heads = Vec::new();
    for part in 0..3 {
        let mut x = lowering.operand(task.input(part)?.float()?);
        if x.rank() == 3 {
            if let Some(bias) = task.input(3) {
                let bias = lowering
                    .operand(bias.float().filter(|bias| bias.shape() == [view.widths().iter().sum::<usize>()])?);
                let (bias, sum) = (part_of(&bias, &view, part), lowering.allocate(DType::F32, Layout::dense(&x.shape)));
                combine(
                    lowering,
                    &sum,
                    [&x, &bias.view(bias.broadcast(&x.shape)?)],
                    (Arithmetic::Add, Activation::Identity),
                );
                x = sum;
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
    x.view(x.sliced(x.rank() - 1, view.widths()[..part].iter().sum(), view.widths()[part], 1))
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
    let joined = result.view(result.permuted(&[0, 2, 1, 3]).reshaped(task.output(0)?.shape())?);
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
    let (marks, cost) =
        (lowering.reshaped(mask, &shape)?, move |is_visible: bool| if is_visible { 0.0 } else { penalty });
    if mask.rank() > 1 {
        let y = lowering.allocate(DType::F32, Layout::dense(&shape));
        convert(lowering, &y, &marks, move |mark: i32| cost(mark > 0));
        return Some(y);
    }
    let y = lowering.allocate(DType::F32, Layout::dense(&[batch, 1, 1, keys]));
    let positions = Operand::constant(Tensor::vector(Vec::from_iter(0..keys as i64)));
    let [counts, positions] = [marks, positions].map(|x| x.broadcast(&y.shape).map(|layout| x.view(layout)));
    pair(lowering, &y, [&counts?, &positions?], move |count: i32, key: i64| cost(key < count.into()));
    Some(y)
}
