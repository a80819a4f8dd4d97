//! Running models for quantization: calibrating before it, and measuring the loss after it.

use indexmap::IndexMap;
use serde::Serialize;

use crate::error::{Result, invalid};
use crate::inputs::Samples;
use crate::quantize::{Calibration, Quantized, Quantizer};
use crate::runtimes::{Engine, SessionOptions};
use crate::tensor::Tensor;

/// Runs the float model on each sample, and adds what its tensors hold to `calibration`.
pub fn calibrate(
    quantizer: &Quantizer,
    calibration: &mut Calibration,
    samples: &Samples,
    engine: Engine,
    options: &SessionOptions,
    progress: impl FnMut(usize, usize),
) -> Result<()> {
    let mut session = engine.load(&quantizer.probe(), options)?;
    samples.for_each(quantizer.model(), progress, |inputs| calibration.observe(inputs, &session.run(inputs)?))
}

/// What a quantized model loses against the float one.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct QuantizationLoss {
    /// How many sets of inputs were run.
    pub runs: usize,
    /// The loss of each output.
    pub outputs: Vec<OutputLoss>,
    /// The loss of each layer, the worst first.
    pub layers: Vec<LayerLoss>,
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

/// What one layer loses by itself, when it is given exact inputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerLoss {
    /// The node's name, by which it can be excluded.
    pub layer: String,
    /// Its operator.
    pub operator: String,
    /// The root mean square of the errors in its result over that of the result.
    pub rms_error: f64,
}

/// Compares a quantized model with the float one, as a whole and layer by layer.
pub fn quantization_loss(
    quantizer: &Quantizer,
    quantized: &Quantized,
    samples: &Samples,
    engine: Engine,
    options: &SessionOptions,
    progress: impl FnMut(usize, usize),
) -> Result<QuantizationLoss> {
    let (model, (with_twins, twins)) = (quantizer.model(), quantizer.twins(quantized)?);
    let (mut float, mut int8) = (engine.load(&with_twins, options)?, engine.load(&quantized.model, options)?);
    let mut outputs = IndexMap::<String, Tally>::new();
    let mut layers = vec![Tally::default(); twins.len()];
    samples.for_each(model, progress, |inputs| {
        let answers = float.run(inputs)?;
        let answer = |name: &str| answers.get(name).ok_or_else(|| invalid!("the float model gave no `{name}`"));
        for (name, got) in int8.run(inputs)? {
            // The length of a sequence may depend on the numbers.
            outputs.entry(name.clone()).or_default().add(answers.get(&name), &got)?;
        }
        let mut layers = twins.iter().zip(&mut layers);
        layers.try_for_each(|(twin, tally)| tally.add(Some(answer(&twin.exact)?), answer(&twin.rounded)?))
    })?;

    let mut layers: Vec<_> = (twins.iter().zip(layers))
        .map(|(twin, tally)| LayerLoss {
            layer: model.label(twin.node).into(),
            operator: model[twin.node].op().to_string(),
            rms_error: tally.rms_error(),
        })
        .collect();
    layers.sort_by(|a, b| b.rms_error.total_cmp(&a.rms_error));
    let outputs = outputs.into_iter().map(|(name, tally)| tally.into_loss(name)).collect();
    Ok(QuantizationLoss { runs: samples.len(), outputs, layers })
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

fn ratio(error: f64, whole: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / whole }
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
    fn a_stray_nan_or_another_shape_is_an_infinite_error() {
        for got in [Tensor::vector([f32::NAN]), Tensor::vector([1.0_f32, 1.0])] {
            assert_eq!(loss(Tensor::vector([1.0_f32]), got).0, Some(f64::INFINITY));
        }
    }
}
