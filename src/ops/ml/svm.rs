//! SVMRegressor and SVMClassifier, whose attributes are laid out as in LIBSVM.

use std::ops::Range;

use super::linear::Linear;
use super::scores::{Predictions, Transform, choice, logistic, winner};
use super::{float_list, listed, row_length, samples, size_list};
use crate::error::{Result, ensure, invalid};
use crate::ops::compute::support::positive_attribute;
use crate::ops::{Call, Prepared};
use crate::support::interrupt;
use crate::tensor::{DType, Tensor};

#[derive(Clone, Copy)]
enum Kernel {
    Linear,
    Polynomial,
    Radial,
    Sigmoid,
}

struct SupportVectors {
    vectors: Vec<f32>,
    features: usize,
    kernel: Kernel,
    /// `gamma`, `coef0` and `degree`.
    parameters: [f64; 3],
}

impl SupportVectors {
    fn of(call: &Call, count: usize) -> Result<SupportVectors> {
        use Kernel::{Linear, Polynomial, Radial, Sigmoid};
        let kernels = [("LINEAR", Linear), ("POLY", Polynomial), ("RBF", Radial), ("SIGMOID", Sigmoid)];
        let (vectors, given) = (float_list(call, "support_vectors")?, float_list(call, "kernel_params")?);
        Ok(SupportVectors {
            features: row_length("support_vectors", &vectors, count)?,
            vectors,
            kernel: choice(call, "kernel_type", &kernels)?,
            parameters: [0, 1, 2].map(|position| given.get(position).copied().unwrap_or(0.0).into()),
        })
    }

    /// Hands `visit` the kernel of each sample with every support vector.
    fn for_each_sample(&self, x: &Tensor, mut visit: impl FnMut(&[f64])) -> Result<()> {
        let ([gamma, offset, degree], mut kernels) = (self.parameters, Vec::new());
        for sample in samples(x, self.features)?.chunks(self.features) {
            interrupt::check()?;
            let product = |vector| sum_over(sample, vector, |a, b| a * b);
            kernels.clear();
            kernels.extend(self.vectors.chunks(self.features).map(|vector| match self.kernel {
                Kernel::Linear => product(vector),
                Kernel::Polynomial => libm::pow(gamma * product(vector) + offset, degree),
                Kernel::Radial => libm::exp(-gamma * sum_over(sample, vector, |a, b| (a - b) * (a - b))),
                Kernel::Sigmoid => libm::tanh(gamma * product(vector) + offset),
            }));
            visit(&kernels);
        }
        Ok(())
    }
}

/// Sums a term over two vectors, in independent lanes so that the compiler can use SIMD.
fn sum_over(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f64 {
    let ((a_chunks, a_rest), (b_chunks, b_rest), mut lanes) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0f32; 8]);
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        lanes = std::array::from_fn(|lane| lanes[lane] + term(a[lane], b[lane]));
    }
    a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).chain(lanes).map(f64::from).sum()
}

fn weighted_sum(coefficients: &[f32], kernels: &[f64]) -> f64 {
    coefficients.iter().zip(kernels).map(|(&coefficient, kernel)| f64::from(coefficient) * kernel).sum()
}

fn first_rho(call: &Call) -> Result<f32> {
    float_list(call, "rho")?.first().copied().ok_or_else(|| invalid!("attribute `rho` is missing"))
}

pub(super) fn regressor(call: &Call) -> Result<Prepared> {
    let (rho, is_one_class) = (first_rho(call)?, call.int("one_class")? != 0);
    let finish = move |mut scores: Vec<f64>| {
        scores.iter_mut().filter(|_| is_one_class).for_each(|score| *score = if *score > 0.0 { 1.0 } else { -1.0 });
        Tensor::from_f64s(DType::F32, &[scores.len(), 1], &scores)
    };
    if call.int("n_supports")? == 0 {
        let linear = Linear::new(call, vec![rho], 1)?;
        return Prepared::single(move |operands| finish(linear.scores(operands.tensor(0)?)?));
    }
    let (count, coefficients) = (positive_attribute(call, "n_supports")?, float_list(call, "coefficients")?);
    ensure!(coefficients.len() == count, "it has {} coefficients for {count} support vectors", coefficients.len());
    let support = SupportVectors::of(call, count)?;
    Prepared::single(move |operands| {
        let mut scores = Vec::new();
        let score = |kernels: &[f64]| scores.push(weighted_sum(&coefficients, kernels) + f64::from(rho));
        support.for_each_sample(operands.tensor(0)?, score)?;
        finish(scores)
    })
}

pub(super) fn classifier(call: &Call) -> Result<Prepared> {
    let (labels, transform) = (listed(call, &["classlabels_strings", "classlabels_ints"])?, Transform::of(call)?);
    let (classes, counts) = (labels.len(), size_list(call, "vectors_per_class")?);
    if counts.iter().all(|&count| count == 0) {
        let linear = Linear::new(call, vec![first_rho(call)?; classes], classes)?;
        return Prepared::new(move |operands| {
            let mut predictions = Predictions::default();
            for scores in linear.scores(operands.tensor(0)?)?.chunks_mut(classes) {
                let class = winner(scores.iter().copied().enumerate());
                transform.apply(scores);
                predictions.push(class, scores);
            }
            predictions.finish(&labels, classes)
        });
    }
    let (support, duels) = (SupportVectors::of(call, counts.iter().sum())?, Duels::of(call, &counts, classes)?);
    let width = if duels.sigmoids.is_empty() { duels.rho.len().max(2) } else { classes };
    Prepared::new(move |operands| {
        let mut predictions = Predictions::default();
        support.for_each_sample(operands.tensor(0)?, |kernels| {
            let (class, margins) = duels.decide(kernels);
            let mut scores = if duels.sigmoids.is_empty() { margins } else { duels.probabilities(&margins) };
            match scores[..] {
                [margin] => scores = transform.of_both(margin, transform != Transform::None).into(),
                _ => transform.apply(&mut scores),
            }
            predictions.push(class, &scores);
        })?;
        predictions.finish(&labels, width)
    })
}

/// One binary classifier for each pair of classes.
struct Duels {
    /// The support vectors of each class.
    spans: Vec<Range<usize>>,
    /// Row `r` weighs each support vector against the `r`th of the classes other than its own.
    coefficients: Vec<f32>,
    rho: Vec<f32>,
    /// The slope and offset of Platt's sigmoid for each pair, if the model gives probabilities.
    sigmoids: Vec<(f32, f32)>,
}

impl Duels {
    fn of(call: &Call, counts: &[usize], classes: usize) -> Result<Duels> {
        ensure!(
            classes >= 2 && counts.len() == classes,
            "`vectors_per_class` must have a count for each of two or more labels"
        );
        let [coefficients, rho, slopes, offsets] =
            ["coefficients", "rho", "prob_a", "prob_b"].map(|name| float_list(call, name));
        let (coefficients, rho, slopes, offsets) = (coefficients?, rho?, slopes?, offsets?);
        let (vectors, pairs) = (counts.iter().sum::<usize>(), classes * (classes - 1) / 2);
        let per_vector = row_length("coefficients", &coefficients, vectors)?;
        ensure!(
            per_vector == classes - 1,
            "each support vector needs {} coefficients, but has {per_vector}",
            classes - 1
        );
        let is_complete = rho.len() == pairs && slopes.len() == offsets.len() && [0, pairs].contains(&slopes.len());
        ensure!(
            is_complete,
            "`rho`, `prob_a` and `prob_b` must have a number for each of the {pairs} pairs of classes"
        );
        let span = |end: &mut usize, &count: &usize| Some(std::mem::replace(end, *end + count)..*end);
        let sigmoids = slopes.into_iter().zip(offsets).collect();
        Ok(Duels { spans: counts.iter().scan(0, span).collect(), coefficients, rho, sigmoids })
    }

    fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let classes = self.spans.len();
        (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
    }

    /// The class that wins most duels, and the margin of the first class in each.
    fn decide(&self, kernels: &[f64]) -> (usize, Vec<f64>) {
        let side = |class: usize, row: usize| {
            let span = self.spans[class].clone();
            weighted_sum(&self.coefficients[row * kernels.len()..][span.clone()], &kernels[span])
        };
        let mut wins = vec![0.0; self.spans.len()];
        let duel = |((first, second), &rho): ((usize, usize), &f32)| {
            let margin = side(first, second - 1) + side(second, first) + f64::from(rho);
            wins[if margin > 0.0 { first } else { second }] += 1.0;
            margin
        };
        let margins = self.pairs().zip(&self.rho).map(duel).collect();
        (winner(wins.into_iter().enumerate()), margins)
    }

    /// Couples the pairwise probabilities by the second method of Wu, Lin and Weng (2004), which minimizes `pᵀQp` over
    /// distributions `p` one coordinate at a time. It stops as early as LIBSVM does, since the result depends on that.
    fn probabilities(&self, margins: &[f64]) -> Vec<f64> {
        const MAX_SWEEPS: usize = 100;
        let classes = self.spans.len();
        let mut q = vec![vec![0.0; classes]; classes];
        for (((first, second), margin), &(slope, offset)) in self.pairs().zip(margins).zip(&self.sigmoids) {
            let wins = logistic(-(margin * f64::from(slope) + f64::from(offset))).clamp(1e-7, 1.0 - 1e-7);
            q[first][first] += (1.0 - wins) * (1.0 - wins);
            q[second][second] += wins * wins;
            (q[first][second], q[second][first]) = (-wins * (1.0 - wins), -wins * (1.0 - wins));
        }
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        let mut p = vec![1.0 / classes as f64; classes];
        for _ in 0..MAX_SWEEPS {
            let mut slopes: Vec<f64> = q.iter().map(|row| dot(row, &p)).collect();
            let level = dot(&slopes, &p);
            if slopes.iter().all(|slope| (slope - level).abs() < 0.005 / classes as f64) {
                break;
            }
            for (class, row) in q.iter().enumerate() {
                let step = (dot(&slopes, &p) - slopes[class]) / row[class];
                p[class] += step;
                p.iter_mut().for_each(|share| *share /= 1.0 + step);
                slopes.iter_mut().zip(row).for_each(|(slope, entry)| *slope = (*slope + step * entry) / (1.0 + step));
            }
        }
        p
    }
}
