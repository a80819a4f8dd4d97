//! TreeEnsembleRegressor, TreeEnsembleClassifier, and TreeEnsemble, which succeeds both.

mod forest;
mod read;

use self::forest::{Aggregate, Forest};
use super::listed;
use super::scores::{Predictions, Transform, choice, winner};
use crate::error::{Result, ensure};
use crate::ops::compute::support::positive_attribute;
use crate::ops::{Call, Prepared};
use crate::tensor::{DType, Tensor};

pub(super) fn regressor(call: &Call) -> Result<Prepared> {
    regression(call, read::by_ids(call, "target", positive_attribute(call, "n_targets")?)?, Some(DType::F32))
}

pub(super) fn ensemble(call: &Call) -> Result<Prepared> {
    regression(call, read::by_positions(call, positive_attribute(call, "n_targets")?)?, None)
}

/// The result has the type of the input, unless `dtype` gives one.
fn regression(call: &Call, forest: Forest, dtype: Option<DType>) -> Result<Prepared> {
    use Aggregate::{Average, Max, Min, Sum};
    let aggregate =
        choice(call, "aggregate_function", &[("AVERAGE", Average), ("SUM", Sum), ("MIN", Min), ("MAX", Max)])?;
    let (transform, bases, targets) = (Transform::of(call)?, read::numbers(call, "base_values")?, forest.targets);
    ensure!([0, targets].contains(&bases.len()), "it has {} base values for {targets} targets", bases.len());
    Prepared::single(move |operands| {
        let x = operands.tensor(0)?;
        let mut scores = with_bases(&forest.predict(x, aggregate)?, &bases);
        scores.chunks_mut(targets).for_each(|row| transform.apply(row));
        Tensor::from_f64s(dtype.unwrap_or(x.dtype()), &[scores.len() / targets, targets], &scores)
    })
}

fn with_bases(votes: &[Option<f64>], bases: &[f64]) -> Vec<f64> {
    let bases = bases.iter().cycle().chain(std::iter::repeat(&0.0));
    votes.iter().zip(bases).map(|(vote, base)| vote.unwrap_or(0.0) + base).collect()
}

pub(super) fn classifier(call: &Call) -> Result<Prepared> {
    let labels = listed(call, &["classlabels_strings", "classlabels_int64s"])?;
    let (classes, transform) = (labels.len(), Transform::of(call)?);
    let (forest, bases) = (read::by_ids(call, "class", classes)?, read::numbers(call, "base_values")?);
    // Converters give a binary classifier one score, mostly under the first class, that speaks for the second. It is a
    // probability if no weight is negative, and else a margin.
    let only_score = (0..2).find(|&only| classes == 2 && forest.votes.iter().all(|&(class, _)| class as usize == only));
    let is_probability = forest.votes.iter().all(|&(_, weight)| weight >= 0.0);
    let fits = [0, classes].contains(&bases.len()) || (only_score == Some(0) && bases.len() == 1);
    ensure!(fits, "it has {} base values for {classes} classes", bases.len());

    Prepared::new(move |operands| {
        let mut predictions = Predictions::default();
        for votes in forest.predict(operands.tensor(0)?, Aggregate::Sum)?.chunks(classes) {
            let mut scores = with_bases(votes, &bases);
            let candidates =
                scores.iter().copied().enumerate().filter(|&(class, _)| votes[class].is_some() || !bases.is_empty());
            let threshold = if is_probability { 0.5 } else { 0.0 };
            let class = only_score.map_or_else(|| winner(candidates), |only| usize::from(scores[only] > threshold));
            if only_score == Some(0) && bases.len() < 2 {
                scores = transform.of_both(scores[0], is_probability).into();
            } else {
                transform.apply(&mut scores);
            }
            predictions.push(class, &scores);
        }
        predictions.finish(&labels, classes)
    })
}
