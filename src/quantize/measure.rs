//! Running models for quantization: calibrating before it, and measuring the loss and the time after it.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Serialize;

use super::layers::is_decoder;
use super::loss::{Comparison, LossMeasure, OutputLoss, ratio};
use super::{Calibration, Quantized, Quantizer, write};
use crate::error::{Result, invalid};
use crate::inputs::Samples;
use crate::ir::Model;
use crate::runtimes::{Engine, SessionOptions, Tensors};
use crate::tensor::Tensor;

/// Each model is timed in turns, this often and for about this long.
const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_millis(20);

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
    /// The loss as one number, which is what a [`Budget`](super::Budget) limits.
    pub overall: f64,
    /// What that number is.
    pub measure: LossMeasure,
    /// The loss of each output.
    pub outputs: Vec<OutputLoss>,
    /// The loss of each layer of the main graph, the worst first.
    pub layers: Vec<LayerLoss>,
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
    let (model, (with_twins, twins)) = (&quantized.plan.model, write::twins(&quantized.plan, &quantized.units)?);
    let (mut float, mut rounded) = (engine.load(&with_twins, options)?, engine.load(&quantized.model, options)?);
    drop(with_twins);
    let (mut comparison, mut sums) = (Comparison::of(model), vec![[0.0; 2]; twins.len()]);
    samples.for_each(quantizer.model(), progress, |inputs| {
        let wanted = float.run(inputs)?;
        for (twin, sums) in twins.iter().zip(&mut sums) {
            for (name, sum) in [&twin.error, &twin.energy].into_iter().zip(sums) {
                let found = wanted.get(name).ok_or_else(|| invalid!("the float model gave no `{name}`"))?;
                *sum += found.to_f64s()?.iter().sum::<f64>();
            }
        }
        comparison.add(&wanted, &rounded.run(inputs)?)
    })?;

    let mut layers: Vec<_> = (twins.iter().zip(sums))
        .map(|(twin, [error, energy])| LayerLoss {
            layer: model.label(twin.node).into(),
            operator: model[twin.node].op().to_string(),
            rms_error: ratio(error, energy).sqrt(),
        })
        .collect();
    layers.sort_by(|a, b| b.rms_error.total_cmp(&a.rms_error));
    let (overall, measure) = (comparison.overall(), comparison.measure());
    Ok(QuantizationLoss { runs: samples.len(), overall, measure, outputs: comparison.outputs(), layers })
}

/// The time of one run, before and after a conversion.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Latency {
    pub before_ms: f64,
    pub after_ms: f64,
    /// Whether the run was cut down to one token of a decoder.
    pub per_token: bool,
}

/// Times two models on the first sample. Each figure is the best of its rounds.
pub(crate) fn latency(
    models: [&Model; 2],
    samples: &Samples,
    engine: Engine,
    options: &SessionOptions,
) -> Result<Latency> {
    let options = SessionOptions { counts_processor_time: options.threads == Some(1), ..options.clone() };
    let inputs: Tensors = samples.spread(1).read(models[0])?.pop().ok_or_else(|| invalid!("there are no samples"))?;
    let mut sessions = [engine.load(models[0], &options)?, engine.load(models[1], &options)?];
    let step = first_token(&inputs).filter(|step| is_decoder(models[0]) && sessions[0].run(step).is_ok());
    let (per_token, inputs) = (step.is_some(), step.unwrap_or(inputs));
    let (mut best, mut times) = ([f64::INFINITY; 2], NonZeroUsize::MIN);
    for _ in 0..ROUNDS {
        for (session, best) in sessions.iter_mut().zip(&mut best) {
            *best = best.min(session.time(&inputs, times)?.1.as_secs_f64() / times.get() as f64);
        }
        let fitting = (ROUND_TIME.as_secs_f64() / best[0].max(1e-5)) as usize;
        times = NonZeroUsize::new(fitting).unwrap_or(NonZeroUsize::MIN);
    }
    Ok(Latency { before_ms: 1e3 * best[0], after_ms: 1e3 * best[1], per_token })
}

/// A decoder's inputs with only the first of their new tokens. A mask also covers the cached ones, and so is longer.
fn first_token(inputs: &Tensors) -> Option<Tensors> {
    let has_tokens = |tensor: &Tensor| tensor.rank() == 2 && !tensor.is_empty();
    let later = inputs.values().filter(|tensor| has_tokens(tensor)).map(|tensor| tensor.shape()[1] - 1).min()?;
    let shorten = |tensor: &Tensor| {
        let (rows, columns, size) = (tensor.shape()[0], tensor.shape()[1], tensor.dtype().size()?);
        let kept = tensor.bytes().chunks(columns * size).flat_map(|row| &row[..(columns - later) * size]);
        Tensor::from_bytes(tensor.dtype(), &[rows, columns - later], kept.copied().collect()).ok()
    };
    let cut = |tensor: &Tensor| if has_tokens(tensor) { shorten(tensor) } else { Some(tensor.clone()) };
    inputs.iter().map(|(name, tensor)| Some((name.clone(), cut(tensor)?))).collect()
}
