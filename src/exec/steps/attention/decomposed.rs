//! Attention that the graph spells out as two products around a Softmax.

use super::*;
use crate::exec::steps::epilogue::is_addition;
use crate::exec::steps::product::{Factors, factor};
use crate::ops;

/// MatMul, perhaps a scalar Mul or Div, up to two Adds, Softmax, MatMul.
pub(super) fn chain<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    // Products with weights are better off packed.
    let is_varying_stack = |x: Value| x.rank() >= 2 && !x.is_constant();
    let scores = task.output(0)?.float()?;
    let (shape, rank) = (scores.shape(), scores.rank());
    require!((2..=4).contains(&rank) && task.inputs().all(is_varying_stack));
    let Weighing { scale, masks, weights } = Weighing::absorb(scores, lowering)?;

    let mixing = lowering.follower(weights).filter(|task| is_plain_product(*task))?;
    let (values, y) = (mixing.input(1)?, mixing.output(0)?);
    require!(values.slot != weights.slot && is_varying_stack(values));
    require!(y.rank() == rank && y.shape().starts_with(&shape[..rank - 1]));
    lowering.absorb(mixing);

    let Factors { a: queries, b: keys, alpha } = Factors::of(task, lowering)?;
    let (values, scale) = (factor(mixing, 1, lowering)?, scale * alpha);
    // The kernel has no fast way to take a few queries along keys that are stored as columns.
    require!(scale.is_normal() && (shape[rank - 2] >= 8 || keys.is_contiguous_along(rank - 2)));
    let keys = with_heads(&keys, rank)?.permuted(&[0, 1, 3, 2]);
    let factors = [with_heads(&queries, rank)?, keys, with_heads(&values, rank)?];
    let masks = masks.into_iter().map(|mask| with_heads(&lowering.operand(mask), rank)).collect::<Option<_>>()?;
    let result = Heads { masks, ..Heads::new(factors, scale) }.emit(lowering)?;
    lowering.define(y, result.reshaped(y.shape())?);
    Some(())
}

/// What happens between the two products.
struct Weighing<'a> {
    scale: f32,
    masks: Vec<Value<'a>>,
    /// The result of the Softmax.
    weights: Value<'a>,
}

impl<'a> Weighing<'a> {
    /// Takes over the tasks from the scores up to the Softmax.
    fn absorb(mut scores: Value<'a>, lowering: &mut Lowering<'a>) -> Option<Weighing<'a>> {
        let (mut scale, mut masks) = (1.0, Vec::new());
        loop {
            let next = lowering.follower(scores)?;
            lowering.absorb(next);
            let y = next.only_output().filter(|y| y.shape() == scores.shape())?;
            match next.other_input(scores) {
                None if next.is("Softmax") && ops::Softmax::of(&next.call()).ok()?.axes.start == y.rank() - 1 => {
                    return Some(Weighing { scale, masks, weights: y });
                }
                Some(mask) if is_addition(next) && masks.len() < 2 => masks.push(mask.float()?),
                Some(factor) if next.is("Mul") && masks.is_empty() => scale *= factor.scalar()?,
                Some(divisor) if next.is("Div") && masks.is_empty() && next.reads_first(scores) => {
                    scale /= divisor.scalar()?
                }
                _ => return None,
            }
            scores = y;
        }
    }
}

/// An operand with four axes, for scores of this rank. If those have no axis for heads, each matrix is a batch item
/// of its own, so that the result comes out dense.
fn with_heads(x: &Operand, scores_rank: usize) -> Option<Operand> {
    match *x.shape {
        [batch, rows, columns] if scores_rank == 3 => x.reshaped(&[batch, 1, rows, columns]),
        _ => x.reshaped(&[&[1; 4][x.rank()..], &x.shape].concat()),
    }
}

/// A MatMul, or a FusedMatMul that takes its left factor as it is.
fn is_plain_product(task: Task) -> bool {
    let is_plain = |view: ops::FusedMatMul| view.alpha == 1.0 && view.layouts[0] == ops::MatMulLayout::default();
    (task.is("MatMul") || task.is("com.microsoft.FusedMatMul"))
        && ops::FusedMatMul::of(&task.call()).is_ok_and(is_plain)
}
