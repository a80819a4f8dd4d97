//! ```text
//! y = BatchNormalization(Conv(x, w, b), gain, offset, mean, variance)
//!   =>   y = Conv(x, w * s, (b - mean) * s + offset),   s = gain / sqrt(variance + epsilon)
//! ```
//!
//! At inference the statistics are constants, so this is a scale and a shift per channel. Both fold into
//! whatever weights computed the channel; see `affine` for the producers and the paths to them.
//!
//! In training mode the statistics come from the batch, and nothing can be folded.

use super::affine::{Affine, Term, fold};
use crate::ops::BatchNormalization;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, require};

pub const PASS: Pass = Pass::rounding(
    "fold-batch-norm",
    "Folds BatchNormalization into the weights before it",
    &[Rule::on(&["BatchNormalization"], fold_batch_norm)],
);

fn fold_batch_norm(norm: Node) -> Answer {
    fold(norm, norm.input(0)?, as_affine(norm))
}

fn as_affine(norm: Node) -> Match<Affine> {
    let view = BatchNormalization::of(&norm.call()?)?;
    require!(!view.training, "it is in training mode");
    require!(view.spatial, "it has statistics for each position");
    let shape = norm.input(0)?.shape()?;
    let channels = shape.get(1).and_then(|size| size.as_usize()).unwrap_or(0);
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
    Ok(Affine::ahead_of(&shape[2..], &(0..channels).map(term).collect::<Vec<_>>()))
}
