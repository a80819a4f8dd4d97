//! ```text
//! y = BatchNormalization(Conv(x, w, b), gain, offset, mean, variance)
//!   =>   y = Conv(x, w * s, (b - mean) * s + offset),   s = gain / sqrt(variance + epsilon)
//! ```
//!
//! At inference the statistics are constants, so this is a scale and a shift per channel. Both fold into
//! whatever weights computed the channel; see `affine` for the producers and the paths to them.
//!
//! In training mode the statistics come from the batch, and nothing can be folded.

use super::affine::{Affine, fold};
use crate::passes::scaling::batch_norm_terms;
use crate::rewrite::{Answer, Match, Node, Pass, Rule};

pub const PASS: Pass = Pass::rounding(
    "fold-batch-norm",
    "Folds BatchNormalization into the weights before it",
    &[Rule::on(&["BatchNormalization"], fold_batch_norm)],
);

fn fold_batch_norm(norm: Node) -> Answer {
    fold(norm, norm.input(0)?, as_affine(norm))
}

fn as_affine(norm: Node) -> Match<Affine> {
    let terms = batch_norm_terms(norm)?;
    Ok(Affine::ahead_of(&norm.input(0)?.shape()?[2..], &terms))
}
