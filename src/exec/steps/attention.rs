//! Attention: spelled out as two products around a Softmax, or as one of ONNX Runtime's operators.

use super::elementwise::{combine, convert};
use super::movement::{concatenate, fill};
use super::product::{Factors, Product, factor, matrix};
use super::tail::is_addition;
use super::*;
use crate::kernels::{Activation, Arithmetic, Attention, Head, Walk};
use crate::ops::{self, MultiHeadAttention};

pub(super) const RULES: Rules = &[
    ("MatMul", spelled_out),
    ("com.microsoft.FusedMatMul", spelled_out),
    ("com.microsoft.Attention", projecting),
    ("com.microsoft.MultiHeadAttention", multi_head),
];

/// `Softmax(scale · Q·Kᵀ + masks) · V`. Each operand is `[batch, heads, rows, columns]`, in any layout.
struct Heads {
    query: Operand,
    key: Operand,
    value: Operand,
    /// At most two, which broadcast to the scores.
    masks: Vec<Operand>,
    scale: f32,
    /// Whether a query sees no later key. The last query stands at the last key.
    is_causal: bool,
}

impl Heads {
    /// Emits the step. The result has its heads side by side in memory, so joining them costs nothing.
    fn emit(self, lowering: &mut Lowering) -> Option<Operand> {
        let Heads { query, key, value, masks, scale, is_causal } = self;
        let (&[batch, heads, queries, depth], &[_, _, keys, width]) = (&*query.shape, &*value.shape) else {
            return None;
        };
        let stacked = |x: &Operand, rows, columns| Some(x.view(x.broadcast(&[batch, heads, rows, columns])?));
        let (key, value) = (
            stacked(&key, keys, depth).filter(|_| key.shape.ends_with(&[keys, depth]))?,
            stacked(&value, keys, width)?,
        );
        let masks = masks.iter().map(|mask| stacked(mask, queries, keys)).collect::<Option<Vec<_>>>()?;
        let causal = if is_causal { Some(keys.checked_sub(queries)?) } else { None };

        let result = lowering.allocate(DType::F32, Layout::ordered(&[batch, heads, queries, width], &[0, 2, 1, 3]));
        let mut step = Step::new("attention").flops(2 * batch * heads * queries * keys * (depth + width));
        let (y, factors) = (step.write(&result), [query, key, value].map(|x| step.read(&x)));
        let masks = [0, 1].map(|index| masks.get(index).map(|mask| step.read(mask)));
        lowering.emit(step, move |io| {
            let factors = factors.each_ref().map(|x| (io.read(x), &**x));
            let masks = masks.each_ref().map(|mask| mask.as_ref().map(|x| (io.read(x), &**x)));
            let head = |item: usize, head: usize| {
                let pick = |(values, stack)| matrix(values, stack, item * heads + head);
                let [query, key, value] = factors.map(pick);
                Head { query, key, value, masks: masks.map(|mask| mask.map(pick)) }
            };
            Attention { batch, heads, scale, causal }.run(head, io.write(y), io.workspace);
            Ok(())
        });
        Some(result)
    }
}

/// MatMul, perhaps a scalar Mul or Div, up to two Adds, Softmax, MatMul.
fn spelled_out<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let mut scores = task.output(0)?.float().filter(|scores| (2..=4).contains(&scores.rank()))?;
    let (shape, mut scale, mut masks) = (scores.shape(), 1.0, Vec::new());
    // Products with weights are better off packed.
    task.inputs().all(|input| input.rank() >= 2 && input.constant().is_none()).then_some(())?;
    loop {
        let next = lowering.follower(scores)?;
        lowering.absorb(next);
        let (other, is_first) = (next.other_input(scores), next.input(0)?.slot == scores.slot);
        scores = next.only_output().filter(|y| y.shape() == shape)?;
        match other {
            None if next.is("Softmax") && ops::Softmax::of(&next.call()).ok()?.axes.start == shape.len() - 1 => break,
            Some(mask) if is_addition(next) && masks.len() < 2 => masks.push(mask.float()?),
            Some(factor) if next.is("Mul") && masks.is_empty() => scale *= factor.scalar()?,
            Some(divisor) if next.is("Div") && masks.is_empty() && is_first => scale /= divisor.scalar()?,
            _ => return None,
        }
    }
    let mixing = lowering.follower(scores).filter(|task| is_plain_product(*task))?;
    let y = mixing
        .output(0)
        .filter(|y| y.shape().len() == shape.len() && y.shape().starts_with(&shape[..shape.len() - 1]))?;
    mixing.input(1).filter(|value| value.slot != scores.slot && value.rank() >= 2 && value.constant().is_none())?;
    lowering.absorb(mixing);

    let Factors { a, b, alpha } = Factors::of(task, lowering)?;
    let value = factor(mixing, 1, lowering)?;
    let (rank, scale) = (a.rank(), scale * alpha);
    // The kernel has no fast way to take a few queries along keys that are stored as columns.
    (scale.is_normal() && (shape[rank - 2] >= 8 || b.is_contiguous_along(rank - 2))).then_some(())?;
    let mut swap_last: Shape = (0..rank).collect();
    swap_last.swap(rank - 2, rank - 1);
    let masks: Vec<_> = masks.into_iter().map(|mask| lowering.operand(mask)).collect();
    // Without an axis for heads, each matrix is a batch item of its own, and the result comes out dense.
    let four_axes = |x: &Operand| {
        let (stack, matrix) = x.shape.split_at(x.rank().saturating_sub(2));
        let shape = if rank == 3 && stack.len() == 1 {
            [stack, &[1], matrix].concat()
        } else {
            [&[1; 4][x.rank()..], &x.shape].concat()
        };
        x.reshaped(&shape).map(|layout| x.view(layout))
    };
    let heads = Heads {
        query: four_axes(&a)?,
        key: four_axes(&b.view(b.permuted(&swap_last)))?,
        value: four_axes(&value)?,
        masks: masks.iter().map(four_axes).collect::<Option<_>>()?,
        scale,
        is_causal: false,
    };
    let result = heads.emit(lowering)?;
    lowering.define(y, result.view(result.reshaped(y.shape())?));
    Some(())
}

/// A MatMul, or a FusedMatMul that takes its left factor as it is.
fn is_plain_product(task: Task) -> bool {
    let attributes = &task.node().op.attributes;
    let is_off = |name| matches!(attributes.int(name), Ok(None | Some(0)));
    let is_unscaled = matches!(attributes.float("alpha"), Ok(None | Some(1.0)));
    task.is("MatMul")
        || (task.is("com.microsoft.FusedMatMul") && is_off("transA") && is_off("transBatchA") && is_unscaled)
}

/// Only a cache may be empty.
fn view_of(task: Task) -> Option<MultiHeadAttention> {
    MultiHeadAttention::of(&task.call()).ok().filter(|_| task.inputs().take(3).all(|input| input.len() > 0))
}

/// `com.microsoft.Attention`: one product gives the queries, keys and values side by side.
fn projecting<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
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

fn multi_head<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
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
                let (past, mut shape) = (lowering.operand(past.float()?), x.shape.clone());
                shape[2] = *past.shape.get(2)?;
                (past.shape == shape).then_some(())?;
                shape[2] += x.shape[2];
                let whole = lowering.allocate(DType::F32, Layout::dense(&shape));
                concatenate(lowering, &whole, vec![past, x], 2);
                x = whole;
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

/// From `[batch, length, heads · size]` to `[batch, heads, length, size]`.
fn split_heads(x: &Operand, heads: usize) -> Option<Operand> {
    let &[batch, length, width] = &*x.shape else { return None };
    Some(x.view(x.reshaped(&[batch, length, heads, width / heads])?.permuted(&[0, 2, 1, 3])))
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
    let result = Heads { query, key, value, masks, scale: view.scale, is_causal: view.causal }.emit(lowering)?;
    let joined = result.view(result.permuted(&[0, 2, 1, 3]).reshaped(task.output(0)?.shape())?);
    let outputs = [&joined].into_iter().chain(presents).enumerate();
    let outputs: Vec<_> = outputs.filter_map(|(position, operand)| Some((task.output(position)?, operand))).collect();
    outputs.iter().all(|(output, operand)| *output.shape() == *operand.shape).then_some(())?;
    outputs.into_iter().for_each(|(output, operand)| lowering.define(output, operand.clone()));
    Some(())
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
    let result = lowering.allocate(DType::F32, Layout::dense(&[batch, 1, 1, keys]));
    let (walk, positions) =
        (Walk::new(&[batch, keys], [&[keys, 1], &[marks.strides[0], 0], &[0, 1]]), Vec::from_iter(0..keys as i64));
    let mut step = Step::new("map");
    let (y, counts) = (step.write(&result), step.read(&marks));
    lowering.emit(step, move |io| {
        walk.zip(io.write(y), io.read(&counts), &positions, io.workspace, |count: i32, key| cost(key < count.into()));
        Ok(())
    });
    Some(result)
}
