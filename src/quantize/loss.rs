//! How far the outputs of two models are apart.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use super::layers::caches;
use crate::error::{Result, ensure};
use crate::ir::{DimSize, Model};
use crate::runtimes::Tensors;
use crate::tensor::Tensor;

/// What a model's loss means as one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LossMeasure {
    /// The largest RMS error of an output. For an output of labels, the share of them that changed.
    RmsError,
    /// For a decoder that returns only logits and its cache: the mean Kullback-Leibler divergence of the next token, in nats.
    Divergence,
}

impl fmt::Display for LossMeasure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            LossMeasure::RmsError => "RMS error of the worst output",
            LossMeasure::Divergence => "KL divergence of the next token",
        })
    }
}

/// How far an output of a quantized model is off.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputLoss {
    /// The output's name.
    pub name: String,
    /// The largest error over the largest magnitude, for floats.
    pub peak_error: Option<f64>,
    /// The root mean square of the errors over that of the values, for floats.
    pub rms_error: Option<f64>,
    /// How many choices were compared: rows of scores, or else elements of an output of labels.
    pub choices: usize,
    /// How many of them came out the same. A row's choice is the position of its largest score.
    pub same_choices: usize,
}

/// The differences in a model's outputs, summed over runs.
#[derive(Clone)]
pub(super) struct Comparison {
    /// The name of a decoder's logits.
    logits: Option<String>,
    divergence: f64,
    tokens: usize,
    outputs: IndexMap<String, Tally>,
}

impl Comparison {
    pub fn of(model: &Model) -> Comparison {
        let caches = caches(model);
        let others = model[model.main()].outputs().iter().filter(|port| !caches.contains(&port.value()));
        // The divergence would be blind to any other output, and to a lone score.
        let logits = match others.collect::<Vec<_>>()[..] {
            [port] if !caches.is_empty() => {
                let width = port.info.tensor().and_then(|tensor| Some(&tensor.shape.as_ref()?.last()?.size));
                let name = &model[port.value()].name;
                (name.contains("logits") && width != Some(&DimSize::Value(1))).then(|| name.clone())
            }
            _ => None,
        };
        Comparison { logits, divergence: 0.0, tokens: 0, outputs: IndexMap::new() }
    }

    pub fn add(&mut self, wanted: &Tensors, found: &Tensors) -> Result<()> {
        let mut floats =
            found.keys().filter_map(|name| wanted.get(name)).filter(|x| x.dtype().is_float() && !x.is_empty());
        let has_number = |x: &Tensor| x.is_finite() || x.to_f64s().is_ok_and(|x| x.iter().any(|x| x.is_finite()));
        let can_compare = floats.clone().next().is_none() || floats.any(has_number);
        ensure!(can_compare, "the float model gives no finite number for it, so no loss can be measured");
        for (name, got) in found {
            // The length of a sequence may depend on the numbers.
            let want = wanted.get(name);
            self.outputs.entry(name.clone()).or_default().add(want, got)?;
            self.logits.take_if(|logits| logits == name && got.shape().last().is_none_or(|&width| width == 1));
            if let (Some(want), Some(&width @ 1..)) = (want, got.shape().last())
                && self.logits.as_ref() == Some(name)
            {
                let (want, got) = (want.to_f64s()?, got.to_f64s()?);
                let rows = want.chunks(width).zip(got.chunks(width));
                self.divergence += rows.map(|(want, got)| divergence(want, got)).sum::<f64>();
                self.tokens += got.len() / width;
            }
        }
        Ok(())
    }

    pub fn measure(&self) -> LossMeasure {
        if self.logits.is_some() { LossMeasure::Divergence } else { LossMeasure::RmsError }
    }

    /// Infinite, and never NaN, if the outputs cannot be compared.
    pub fn overall(&self) -> f64 {
        let of_output = |tally: &Tally| match tally.has_errors {
            true => tally.rms_error(),
            false => ratio((tally.choices - tally.same_choices) as f64, tally.choices as f64),
        };
        let known = |loss: f64| if loss.is_nan() { f64::INFINITY } else { loss.max(0.0) };
        match self.measure() {
            // A cache that is no longer finite spoils the later tokens.
            _ if self.outputs.values().any(|tally| tally.peak_error.is_infinite()) => f64::INFINITY,
            LossMeasure::Divergence => known(ratio(self.divergence, self.tokens as f64)),
            LossMeasure::RmsError => self.outputs.values().map(of_output).map(known).fold(0.0, f64::max),
        }
    }

    pub fn outputs(self) -> Vec<OutputLoss> {
        self.outputs.into_iter().map(|(name, tally)| tally.into_loss(name)).collect()
    }
}

/// The differences in one tensor, summed over runs.
#[derive(Clone, Default)]
struct Tally {
    has_errors: bool,
    peak: f64,
    peak_error: f64,
    energy: f64,
    error_energy: f64,
    choices: usize,
    same_choices: usize,
}

impl Tally {
    fn add(&mut self, want: Option<&Tensor>, got: &Tensor) -> Result<()> {
        let Some(want) = want.filter(|want| want.shape() == got.shape()) else {
            self.add_error(f64::INFINITY);
            return Ok(());
        };
        if let (Some(wanted), Some(found)) = (want.strings(), got.strings()) {
            self.add_choices(wanted.iter(), found.iter());
        } else if want.dtype().is_float() {
            self.add_numbers(&want.to_f64s()?, &got.to_f64s()?, want.shape());
        } else {
            self.add_choices(want.to_f64s()?.iter(), got.to_f64s()?.iter());
        }
        Ok(())
    }

    fn add_numbers(&mut self, wanted: &[f64], found: &[f64], shape: &[usize]) {
        for (&want, &got) in wanted.iter().zip(found) {
            if want.is_finite() && got.is_finite() {
                (self.peak, self.energy) = (self.peak.max(want.abs()), self.energy + want * want);
                self.add_error((want - got).abs());
            } else if want != got && !(want.is_nan() && got.is_nan()) {
                self.add_error(f64::INFINITY);
            }
        }
        // Only these ranks commonly end in an axis of scores.
        if let [_, scores] | [_, _, scores] = *shape
            && scores > 1
        {
            self.add_choices(wanted.chunks(scores).map(top), found.chunks(scores).map(top));
        }
    }

    fn add_error(&mut self, error: f64) {
        self.has_errors = true;
        (self.peak_error, self.error_energy) = (self.peak_error.max(error), self.error_energy + error * error);
    }

    fn add_choices<T: PartialEq>(&mut self, wanted: impl Iterator<Item = T>, found: impl Iterator<Item = T>) {
        for (want, got) in wanted.zip(found) {
            self.choices += 1;
            self.same_choices += usize::from(want == got);
        }
    }

    fn rms_error(&self) -> f64 {
        ratio(self.error_energy, self.energy).sqrt()
    }

    fn into_loss(self, name: String) -> OutputLoss {
        OutputLoss {
            name,
            peak_error: self.has_errors.then(|| ratio(self.peak_error, self.peak)),
            rms_error: self.has_errors.then(|| self.rms_error()),
            choices: self.choices,
            same_choices: self.same_choices,
        }
    }
}

pub(super) fn ratio(error: f64, whole: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / whole }
}

/// The Kullback-Leibler divergence between the distributions that two rows of logits stand for.
fn divergence(want: &[f64], got: &[f64]) -> f64 {
    let log_total = |logits: &[f64]| {
        let largest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        largest + logits.iter().map(|logit| (logit - largest).exp()).sum::<f64>().ln()
    };
    let (of_want, of_got) = (log_total(want), log_total(got));
    let possible = want.iter().zip(got).filter(|&(&want, _)| want > f64::NEG_INFINITY);
    possible.map(|(want, got)| (want - of_want).exp() * (want - of_want - got + of_got)).sum()
}

/// The position of the first of the largest scores.
fn top(scores: &[f64]) -> Option<usize> {
    (0..scores.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loss(want: Tensor, got: Tensor) -> (Option<f64>, Option<f64>, usize, usize) {
        let mut tally = Tally::default();
        tally.add(Some(&want), &got).unwrap();
        let loss = tally.into_loss(String::new());
        (loss.peak_error, loss.rms_error, loss.same_choices, loss.choices)
    }

    #[test]
    fn scores_have_errors_and_choices_and_labels_only_choices() {
        let rows = |values: [f32; 4]| Tensor::new(&[2, 2], values.to_vec()).unwrap();
        assert_eq!(loss(rows([4.0, 0.0, 0.0, 3.0]), rows([4.0, 0.0, 5.0, 3.0])), (Some(1.25), Some(1.0), 1, 2));
        assert_eq!(loss(Tensor::vector([1_i64, 2, 3]), Tensor::vector([1_i64, 0, 3])), (None, None, 2, 3));
    }

    #[test]
    fn divergence_ignores_a_common_shift_and_masked_tokens() {
        assert!(divergence(&[0.0, 1.0, f64::NEG_INFINITY], &[5.0, 6.0, f64::NEG_INFINITY]).abs() < 1e-12);
        let expected = 0.5 * (0.5_f64 / 0.25).ln() + 0.5 * (0.5_f64 / 0.75).ln();
        assert!((divergence(&[0.0, 0.0], &[0.0, 3.0_f64.ln()]) - expected).abs() < 1e-12);
    }

    #[test]
    fn a_stray_nan_or_another_shape_is_an_infinite_error() {
        for got in [Tensor::vector([f32::NAN]), Tensor::vector([1.0_f32, 1.0])] {
            assert_eq!(loss(Tensor::vector([1.0_f32]), got).0, Some(f64::INFINITY));
        }
    }
}
