//! Attention in all the ways that a graph can ask for it. They share one kernel.

mod decomposed;
mod grouped;
mod microsoft;
mod rotary;
mod standard;

use super::elementwise::{Plain, pair};
use super::movement::{append, concatenate};
use super::product::matrix;
use super::*;
use crate::tensor::Tensor;
use graphwright_kernels::{Attention, Head, Matrix};

pub(super) const RULES: Rules = &[
    ("MatMul", decomposed::chain),
    ("com.microsoft.FusedMatMul", decomposed::chain),
    ("Attention", standard::attention),
    ("com.microsoft.Attention", microsoft::projecting),
    ("com.microsoft.MultiHeadAttention", microsoft::multi_head),
    ("com.microsoft.GroupQueryAttention", grouped::attention),
    ("RotaryEmbedding", rotary::standard),
    ("com.microsoft.RotaryEmbedding", rotary::microsoft),
];

/// `Softmax(scale · Q·Kᵀ + masks) · V`.
struct Heads {
    /// The queries, keys and values, each `[batch, heads, rows, columns]` in any layout. Consecutive heads of the
    /// queries may share one of the keys and values.
    factors: [Operand; 3],
    /// At most two, which broadcast to the scores.
    masks: Vec<Operand>,
    scale: f32,
    /// As in [`Attention`].
    causal: Option<usize>,
    blind_queries_get_zeros: bool,
}

impl Heads {
    fn new(factors: [Operand; 3], scale: f32) -> Heads {
        Heads { factors, masks: Vec::new(), scale, causal: None, blind_queries_get_zeros: false }
    }

    /// Emits the step. The result has its heads side by side in memory, so joining them costs nothing.
    fn emit(self, lowering: &mut Lowering) -> Option<Operand> {
        let Heads { factors: [query, key, value], masks, scale, causal, blind_queries_get_zeros } = self;
        let [batch, heads, queries, depth] = *query.shape else { return None };
        let [_, _, keys, width] = *value.shape else { return None };
        let stacked = |x: &Operand, heads, rows, columns| x.broadcast(&[batch, heads, rows, columns]);
        let shared = |x: &Operand, columns| match *x.shape {
            [_, own, rows, len] if heads % own == 0 && [rows, len] == [keys, columns] => stacked(x, own, keys, columns),
            _ => None,
        };
        let factors = [query.clone(), shared(&key, depth)?, shared(&value, width)?];
        let masks = masks.iter().map(|mask| stacked(mask, heads, queries, keys)).collect::<Option<Vec<_>>>()?;

        let result = lowering.allocate(DType::F32, Layout::ordered(&[batch, heads, queries, width], &[0, 2, 1, 3]));
        let mut step = Step::new("attention").flops(2 * batch * heads * queries * keys * (depth + width));
        let (y, factors) = (step.write(&result), factors.map(|x| step.read(&x)));
        let masks = [0, 1].map(|index| masks.get(index).map(|mask| step.read(mask)));
        let attention = Attention { batch, heads, scale, causal, blind_queries_get_zeros };
        lowering.emit(step, move |io| {
            let factors = factors.each_ref().map(|x| (io.read(x), &**x));
            let masks = masks.each_ref().map(|mask| mask.as_ref().map(|x| (io.read(x), &**x)));
            let head = |item: usize, head: usize| {
                let pick = |(values, stack): (_, &Layout)| {
                    matrix(values, stack, (item * heads + head) * stack.shape[1] / heads)
                };
                let [query, key, value] = factors.map(pick);
                Head { query, key, value, masks: masks.map(|mask| mask.map(pick)) }
            };
            attention.run(head, io.write(y), io.workspace);
            Ok(())
        });
        Some(result)
    }
}

/// From `[batch, length, heads · size]` to `[batch, heads, length, size]`.
fn split_heads(x: &Operand, heads: usize) -> Option<Operand> {
    let &[batch, length, width] = &*x.shape else { return None };
    Some(x.reshaped(&[batch, length, heads, width.checked_div(heads)?])?.permuted(&[0, 2, 1, 3]))
}

/// The inverse of [`split_heads`].
fn join_heads(x: &Operand, shape: &[usize]) -> Option<Operand> {
    x.permuted(&[0, 2, 1, 3]).reshaped(shape)
}

/// The cached keys or values, followed by the new ones.
fn after_cache<'a>(lowering: &mut Lowering<'a>, past: Value<'a>, new: Operand) -> Option<Operand> {
    let (&[batch, heads, known, size], &[_, _, length, _]) = (past.shape(), &*new.shape) else { return None };
    require!(*new.shape == [batch, heads, length, size]);
    if let Some(whole) = append(lowering, past.float()?, &new, 2) {
        return Some(whole);
    }
    let past = lowering.operand(past);
    let whole = lowering.allocate_floats(&[batch, heads, known + length, size]);
    concatenate(lowering, &whole, vec![past, new], 2);
    Some(whole)
}

/// Fills a mask with a function of a broadcast operand and of each key's number.
fn penalize<T: Plain>(
    lowering: &mut Lowering,
    mask: &Operand,
    x: &Operand,
    penalty: impl Fn(T, i64) -> f32 + Send + Sync + 'static,
) -> Option<()> {
    let keys = Operand::constant(Tensor::vector(Vec::from_iter(0..*mask.shape.last()? as i64)));
    pair(lowering, mask, [&x.broadcast(&mask.shape)?, &keys.broadcast(&mask.shape)?], penalty);
    Some(())
}
