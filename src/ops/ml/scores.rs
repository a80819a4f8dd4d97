//! From a model's raw scores to its outputs.

use crate::error::{Result, ensure, invalid};
use crate::ops::Call;
use crate::ops::movement::take;
use crate::tensor::Tensor;

/// What `post_transform` does to the scores of one sample.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    None,
    Softmax,
    Logistic,
    /// A Softmax among the scores that are not 0.
    SoftmaxZero,
    Probit,
}

impl Transform {
    /// In the order of their codes.
    const NAMED: [(&str, Transform); 5] = [
        ("NONE", Transform::None),
        ("SOFTMAX", Transform::Softmax),
        ("LOGISTIC", Transform::Logistic),
        ("SOFTMAX_ZERO", Transform::SoftmaxZero),
        ("PROBIT", Transform::Probit),
    ];

    pub fn of(call: &Call) -> Result<Transform> {
        choice(call, "post_transform", &Transform::NAMED)
    }

    /// A lone score has nothing to be weighed against, and ONNX Runtime applies only the probit to it.
    pub fn apply(self, scores: &mut [f64]) {
        match self {
            Transform::Probit => scores.iter_mut().for_each(|score| *score = probit(*score)),
            _ if scores.len() == 1 => {}
            Transform::None => {}
            Transform::Logistic => scores.iter_mut().for_each(|score| *score = logistic(*score)),
            Transform::Softmax | Transform::SoftmaxZero => {
                let peak = scores.iter().copied().fold(f64::MIN, f64::max);
                let is_left_out = |score: f64| self == Transform::SoftmaxZero && score.abs() <= 1e-7;
                scores.iter_mut().for_each(|x| *x = if is_left_out(*x) { 0.0 } else { libm::exp(*x - peak) });
                let sum: f64 = scores.iter().sum();
                scores.iter_mut().for_each(|score| *score /= sum);
            }
        }
    }

    /// The scores of both classes, from the one that a binary classifier has for the second. Unless the transform says
    /// otherwise, that is a probability or else a margin around 0.
    pub fn of_both(self, score: f64, is_probability: bool) -> [f64; 2] {
        match self {
            Transform::Logistic => [-score, score].map(logistic),
            Transform::Probit => [1.0 - score, score].map(probit),
            _ if is_probability => [1.0 - score, score],
            _ => [-score, score],
        }
    }
}

/// An attribute that gives one of some choices: by its name or, in TreeEnsemble, by its position.
pub(super) fn choice<T: Copy>(call: &Call, attribute: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = match call.int(attribute) {
        Ok(code) => usize::try_from(code).ok().and_then(|code| choices.get(code)),
        Err(_) => call.string(attribute).map(|given| choices.iter().find(|(name, _)| *name == given))?,
    };
    let names = || choices.iter().map(|&(name, _)| name).collect::<Vec<_>>().join(", ");
    found.map(|&(_, chosen)| chosen).ok_or_else(|| invalid!("attribute `{attribute}` must be one of {}", names()))
}

pub(super) fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

/// The inverse of the normal distribution, by Winitzki's approximation of erf⁻¹, which is how runtimes define it.
fn probit(probability: f64) -> f64 {
    const A: f64 = 0.147;
    let x = 2.0 * probability - 1.0;
    let log = libm::log(1.0 - x * x);
    let middle = 2.0 / (std::f64::consts::PI * A) + log / 2.0;
    (2.0 * ((middle * middle - log / A).sqrt() - middle)).sqrt().copysign(x)
}

/// The position of the first greatest score among some.
pub(super) fn winner(scores: impl Iterator<Item = (usize, f64)>) -> usize {
    scores.reduce(|best, other| if other.1 > best.1 { other } else { best }).map_or(0, |(position, _)| position)
}

/// A classifier's outputs, as they are gathered sample by sample.
#[derive(Default)]
pub(super) struct Predictions {
    classes: Vec<usize>,
    scores: Vec<f32>,
}

impl Predictions {
    pub fn push(&mut self, class: usize, scores: &[f64]) {
        self.classes.push(class);
        self.scores.extend(scores.iter().map(|&score| score as f32));
    }

    /// The label of each sample, and its `width` scores.
    pub fn finish(self, labels: &Tensor, width: usize) -> Result<Vec<Tensor>> {
        ensure!(self.classes.iter().all(|&class| class < labels.len()), "it has more classes than labels");
        Ok(vec![take(labels, 0, &self.classes)?, Tensor::new(&[self.classes.len(), width], self.scores)?])
    }
}
