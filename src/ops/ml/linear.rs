//! LinearRegressor and LinearClassifier.

use super::scores::{Predictions, Transform, winner};
use super::{float_list, listed, row_length, samples};
use crate::error::{Result, ensure};
use crate::ops::compute::support::{Factor, Number, filled, positive_attribute};
use crate::ops::{Call, Prepared};
use crate::tensor::{DType, Tensor};
use graphwright_kernels::Workspace;

/// A row of coefficients and an intercept for each score.
pub(super) struct Linear {
    coefficients: Vec<f32>,
    intercepts: Vec<f32>,
    features: usize,
}

impl Linear {
    /// Without intercepts, they are 0.
    pub fn new(call: &Call, mut intercepts: Vec<f32>, scores: usize) -> Result<Linear> {
        let coefficients = float_list(call, "coefficients")?;
        let features = row_length("coefficients", &coefficients, scores)?;
        ensure!([0, scores].contains(&intercepts.len()), "it has {} intercepts for {scores} scores", intercepts.len());
        intercepts.resize(scores, 0.0);
        Ok(Linear { coefficients, intercepts, features })
    }

    /// The scores of each sample in turn.
    pub fn scores(&self, x: &Tensor) -> Result<Vec<f64>> {
        let (x, width) = (samples(x, self.features)?, self.intercepts.len());
        let rows = x.len() / self.features;
        let mut products = filled(&[rows, width], 0f32)?;
        if rows > 0 {
            let weights = Factor::new(&self.coefficients, width, self.features).transposed_if(true);
            f32::multiply(Factor::new(&x, rows, self.features), weights, &mut products, &mut Workspace::new());
        }
        Ok(products
            .iter()
            .zip(self.intercepts.iter().cycle())
            .map(|(sum, intercept)| (sum + intercept).into())
            .collect())
    }
}

pub(super) fn regressor(call: &Call) -> Result<Prepared> {
    let (targets, transform) = (positive_attribute(call, "targets")?, Transform::of(call)?);
    let linear = Linear::new(call, float_list(call, "intercepts")?, targets)?;
    Prepared::single(move |operands| {
        let mut scores = linear.scores(operands.tensor(0)?)?;
        scores.chunks_mut(targets).for_each(|row| transform.apply(row));
        Tensor::from_f64s(DType::F32, &[scores.len() / targets, targets], &scores)
    })
}

pub(super) fn classifier(call: &Call) -> Result<Prepared> {
    let (labels, intercepts) =
        (listed(call, &["classlabels_strings", "classlabels_ints"])?, float_list(call, "intercepts")?);
    let width = if intercepts.is_empty() { labels.len() } else { intercepts.len() };
    let (linear, transform) = (Linear::new(call, intercepts, width)?, Transform::of(call)?);
    let is_binary = width == 1 && labels.len() == 2;
    ensure!(is_binary || width == labels.len(), "it has {width} scores for {} labels", labels.len());
    Prepared::new(move |operands| {
        let mut predictions = Predictions::default();
        for scores in linear.scores(operands.tensor(0)?)?.chunks_mut(width) {
            if is_binary {
                predictions.push(usize::from(scores[0] > 0.0), &transform.of_both(scores[0], true));
                continue;
            }
            let class = winner(scores.iter().copied().enumerate());
            transform.apply(scores);
            predictions.push(class, scores);
        }
        predictions.finish(&labels, labels.len())
    })
}
