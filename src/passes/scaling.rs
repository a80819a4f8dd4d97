//! Reading a node as a scale, or as a scale and a shift, whichever operator spells it.

use crate::ops::BatchNormalization;
use crate::rewrite::{Match, Node, OrMiss, Value, matching, require};
use crate::tensor::DType;

/// `scale * x + shift`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub scale: f64,
    pub shift: f64,
}

impl Term {
    pub const IDENTITY: Term = Term::scaling(1.0);

    pub const fn scaling(scale: f64) -> Term {
        Term { scale, shift: 0.0 }
    }

    pub const fn shifting(shift: f64) -> Term {
        Term { scale: 1.0, shift }
    }
}

/// The other operand and the factor of a node that multiplies or divides by a number, and adds no axis in doing so.
pub(super) fn scaling(node: Node) -> Option<(Value, f64)> {
    let [a, b] = node.operands().ok().filter(|_| node.is("Mul") || node.is("Div"))?;
    let (x, constant, factor) = match (a.scalar(), b.scalar()) {
        (_, Some(number)) => (a, b, if node.is("Mul") { number } else { number.recip() }),
        (Some(number), None) if node.is("Mul") => (b, a, number),
        _ => return None,
    };
    (constant.fact().rank()? <= x.fact().rank().unwrap_or(0)).then_some((x, factor))
}

/// Sees `value` as a computed float tensor of the same shape, times a finite number.
pub(super) fn scaled_operand(value: Value) -> Match<(Value, f64)> {
    let (x, factor) = value.producer().and_then(scaling).or_miss()?;
    matching!(factor.is_finite() && !x.is_stored() && x.fact().dtype.is_some_and(DType::is_float));
    Ok((x, factor))
}

/// What a BatchNormalization does to each channel at inference, when its statistics are constants.
pub(super) fn batch_norm_terms(norm: Node) -> Match<Vec<Term>> {
    let view = BatchNormalization::of(&norm.call()?)?;
    require!(!view.training, "it is in training mode");
    require!(view.spatial, "it has statistics for each position");
    let channels = norm.input(0)?.shape()?.get(1).and_then(|size| size.as_usize()).unwrap_or(0);
    let numbers = |slot| -> Match<Vec<f64>> {
        let numbers = norm.input(slot)?.constant()?.to_f64s()?;
        require!(numbers.len() == channels && channels > 0, "it does not have one number for each known channel");
        Ok(numbers)
    };
    let (gain, offset, mean, variance) = (numbers(1)?, numbers(2)?, numbers(3)?, numbers(4)?);
    let term = |channel: usize| {
        let scale = gain[channel] / (variance[channel] + f64::from(view.epsilon)).sqrt();
        Term { scale, shift: offset[channel] - mean[channel] * scale }
    };
    Ok((0..channels).map(term).collect())
}
