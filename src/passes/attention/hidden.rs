//! Proving that a fused operator, which adds its mask, hides all that a Where hid.
//!
//! Where replaces a score even if it is NaN, and no addend does. That makes no difference if such a score spoils the
//! original's result too. It does when keys and values are projections of the same tokens: a token that is not finite
//! then has a value that is not finite, and a weight of 0 times that is NaN.

use super::scores::{Mask, Scores};
use super::strides::moves_data;
use crate::passes::near_miss::stop_unless;
use crate::passes::scaling::scaling;
use crate::rewrite::{Match, Value};
use crate::tensor::Tensor;

/// How many nodes may stand between the tokens and an operand.
const MAX_STEPS: usize = 16;

pub(super) fn check(scores: &Scores, value: Value) -> Match<()> {
    for &(mask, choice, _) in &scores.masks {
        let Mask::Filled { fill, .. } = mask else { continue };
        let shares_tokens = |operand| tokens_of(operand).is_some() && tokens_of(operand) == tokens_of(value);
        // With all its keys hidden by minus infinity, a query gives NaN whatever it holds.
        let query = Some(scores.query.value).filter(|_| fill != f64::NEG_INFINITY);
        for operand in query.into_iter().chain([scores.key.value]) {
            stop_unless!(
                shares_tokens(operand),
                choice,
                "keys and values of the same tokens; {operand} may hold a NaN, which Where hides and an added mask does not"
            );
        }
    }
    Ok(())
}

/// The tensor that an operand is a projection of.
fn tokens_of(mut operand: Value) -> Option<Value> {
    for _ in 0..MAX_STEPS {
        let node = operand.producer()?;
        let mut computed = node.inputs().filter(|input| !input.is_stored());
        // A weight that is not finite could spoil the keys alone.
        if !moves_data(node) && !node.inputs().filter(|input| input.is_stored()).all(is_finite) {
            return None;
        }
        if node.is("MatMul") || node.is("Gemm") {
            return node.optional(0).filter(|&tokens| computed.eq([tokens]));
        }
        let is_affine = ["Add", "Sub", "Mul"].iter().any(|name| node.is(name))
            || scaling(node).is_some_and(|(_, factor)| factor.is_finite());
        operand = match (computed.next()?, computed.next()) {
            _ if moves_data(node) => node.optional(0)?,
            (source, None) if is_affine => source,
            _ => return None,
        };
    }
    None
}

fn is_finite(weights: Value) -> bool {
    weights.fact().constant().is_some_and(Tensor::is_finite)
}
