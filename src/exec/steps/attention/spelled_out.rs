//! Attention that the graph spells out as two products around a Softmax.

use super::*;
use crate::exec::steps::product::{Factors, factor};
use crate::exec::steps::tail::is_addition;
use crate::ops;

/// MatMul, perhaps a scalar Mul or Div, up to two Adds, Softmax, MatMul.
pub(super) fn chain<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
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
    let factors = [four_axes(&a)?, four_axes(&b.view(b.permuted(&swap_last)))?, four_axes(&value)?];
    let masks = masks.iter().map(four_axes).collect::<Option<_>>()?;
    let result = Heads { masks, ..Heads::new(factors, scale) }.emit(lowering)?;
    lowering.define(y, result.view(result.reshaped(y.shape())?));
    Some(())
}

/// A MatMul, or a FusedMatMul that takes its left factor as it is.
fn is_plain_product(task: Task) -> bool {
    let is_plain = |view: ops::FusedMatMul| view.alpha == 1.0 && view.layouts[0] == ops::MatMulLayout::default();
    (task.is("MatMul") || task.is("com.microsoft.FusedMatMul"))
        && ops::FusedMatMul::of(&task.call()).is_ok_and(is_plain)
}
