//! A reference model's answers, which other models are then held against.

use indexmap::IndexMap;

use super::engine::{Engine, Session, SessionOptions, Tensors};
use super::inputs::{Attempt, Generator, Sizes};
use super::nudge::Nudger;
use super::tolerance::{Precision, rounds_activations};
use super::{Difference, VerifyOptions};
use crate::error::{Context, Error, Result};
use crate::exec::check_feed;
use crate::ir::Model;
use crate::tensor::Tensor;

/// The reference's inputs and outputs in one trial.
pub(super) struct Sample {
    /// The sizes of the open dimensions, where the inputs are generated.
    pub(super) sizes: Sizes,
    pub(super) inputs: Tensors,
    pub(super) outputs: Tensors,
    /// The outputs that came out otherwise when the run was repeated.
    pub(super) varying: Vec<String>,
}

impl Sample {
    /// Whether comparing its outputs can tell anything.
    pub(super) fn is_telling(&self) -> bool {
        let has_number = |tensor: &Tensor| match tensor.dtype().is_float() {
            true => tensor.to_f64s().is_ok_and(|values| values.iter().any(|value| value.is_finite())),
            false => !tensor.is_empty(),
        };
        self.outputs.values().any(has_number)
    }
}

/// A model's answers on a few inputs. Take it once, then [`check`](Baseline::check) any number of models against it.
pub struct Baseline<'a> {
    pub(super) model: &'a Model,
    pub(super) options: &'a VerifyOptions,
    pub(super) engine: Engine,
    pub(super) samples: Vec<Sample>,
    /// What a reader should know about how the samples came about.
    pub(super) notes: Vec<String>,
    /// For each sample and output, how far it moves under rounding alone. It is measured on first need.
    noise: Option<Vec<IndexMap<String, f64>>>,
}

impl<'a> Baseline<'a> {
    /// Runs `model` on the chosen engine, or else on the first one that can run it.
    pub fn new(model: &'a Model, options: &'a VerifyOptions) -> Result<Baseline<'a>> {
        options.given.iter().try_for_each(|inputs| check_feed(model, inputs))?;
        let generator = options.given.is_empty().then(|| Generator::new(model, &options.generated)).transpose()?;
        let mut failures = Vec::new();
        for engine in options.engine.map_or(Engine::ALL.to_vec(), |engine| vec![engine]) {
            if options.engine.is_none() && engine == Engine::Tract && engine.require().is_err() {
                continue;
            }
            let mut baseline =
                Baseline { model, options, engine, samples: Vec::new(), notes: failures.clone(), noise: None };
            match baseline.sample(generator.as_ref()) {
                Ok(()) => return Ok(baseline),
                Err(error) if options.engine.is_some() || matches!(error.root(), Error::Usage(_)) => return Err(error),
                Err(error) if engine == Engine::Native => failures.push(format!("{engine}: {error}")),
                Err(error) => failures.push(error.to_string()),
            }
        }
        Err(Error::Engine(format!("no engine can run the model\n  {}", failures.join("\n  "))))
    }

    /// The engine that ran the model.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    pub(super) fn load(&self, model: &Model) -> Result<Box<dyn Session>> {
        self.engine.load(model, &SessionOptions { threads: self.options.threads, ..SessionOptions::default() })
    }

    fn sample(&mut self, generator: Option<&Generator<'_>>) -> Result<()> {
        let mut session = self.load(self.model)?;
        match generator {
            Some(generator) => self.sample_generated(&mut *session, generator)?,
            None => {
                let run = |inputs: &Tensors| run_sample(&mut *session, Sizes::new(), inputs.clone());
                self.samples = self.options.given.iter().map(run).collect::<Result<_>>()?;
            }
        }
        // A few random draws can come out alike by chance, so a model that makes them is repeated more often.
        let repeats = if draws_random_numbers(self.model) { 4 } else { 1 };
        for sample in &mut self.samples {
            for _ in 0..repeats {
                let again = session.run(&sample.inputs)?;
                let changed = sample.outputs.iter().filter(|(name, first)| varies(first, again.get(*name)));
                sample.varying.extend(changed.map(|(name, _)| name.clone()));
            }
        }
        Ok(())
    }

    /// Keeps the first attempt that the model accepts at both sizes and answers with numbers, or else the best one.
    fn sample_generated(&mut self, session: &mut dyn Session, generator: &Generator<'_>) -> Result<()> {
        let mut run = |attempt: Attempt, trial| {
            let (sizes, inputs) = generator.generate(attempt, trial)?;
            run_sample(session, sizes, inputs)
        };
        let merit = |samples: &[Sample]| (samples.iter().filter(|sample| sample.is_telling()).count(), samples.len());
        let (mut best, mut first_refusal) = (None, None);
        for attempt in generator.attempts() {
            let mut samples = Vec::new();
            for trial in 0..2 {
                match run(attempt, trial) {
                    Ok(sample) => samples.push(sample),
                    Err(error) => first_refusal = first_refusal.or(Some(error)),
                }
            }
            if merit(&samples) > merit(&self.samples) {
                (self.samples, best) = (samples, Some(attempt));
            }
            if merit(&self.samples) == (2, 2) {
                break;
            }
        }
        match (best, first_refusal) {
            (None, Some(refusal)) => {
                return Err(refusal).context(|| "no generated inputs were accepted; give real ones with --inputs");
            }
            (_, Some(refusal)) if self.samples.len() == 1 => {
                self.notes.push(format!("only one set of generated inputs was accepted: {refusal}"));
            }
            _ => {}
        }
        // Small trials are the likeliest to be free of flipped roundings, which could excuse a real fault.
        if let Some(attempt) = best.filter(|_| rounds_activations(self.model)) {
            self.samples.extend((2..8).filter_map(|trial| run(attempt, trial).ok()));
        }
        Ok(())
    }

    /// How far an output of a sample moves when weights and inputs change in their last bits.
    pub(super) fn noise(&mut self, sample: usize, output: &str) -> f64 {
        let noise = self.noise.take().unwrap_or_else(|| self.measure_noise());
        self.noise.insert(noise)[sample].get(output).copied().unwrap_or(0.0)
    }

    fn measure_noise(&self) -> Vec<IndexMap<String, f64>> {
        let quantized = Precision::of(self.model) == Precision::Quantized;
        let mut noise = vec![IndexMap::<String, f64>::new(); self.samples.len()];
        let mut nudger = Nudger::new(self.options.generated.seed);
        for _ in 0..if rounds_activations(self.model) { 8 } else { 2 } {
            // A run that fails or changes shape measures nothing, which errs on the strict side.
            let Ok(mut session) = self.load(&nudger.model(self.model)) else { break };
            for (sample, noise) in self.samples.iter().zip(&mut noise) {
                for (name, nudged) in session.run(&nudger.inputs(&sample.inputs)).unwrap_or_default() {
                    let moved =
                        sample.outputs.get(&name).map(|want| Difference::between(want, &nudged, quantized).size);
                    let most = noise.entry(name).or_default();
                    *most = most.max(moved.filter(|moved| moved.is_finite()).unwrap_or(0.0));
                }
            }
        }
        noise
    }
}

fn run_sample(session: &mut dyn Session, sizes: Sizes, inputs: Tensors) -> Result<Sample> {
    Ok(Sample { outputs: session.run(&inputs)?, sizes, inputs, varying: Vec::new() })
}

/// Threads may sum in another order on each run, which is rounding and not randomness.
fn varies(first: &Tensor, again: Option<&Tensor>) -> bool {
    let limit = Precision::Single.tolerance(first.dtype()).limit / 10.0;
    again.is_none_or(|again| Difference::between(first, again, false).size > limit)
}

fn draws_random_numbers(model: &Model) -> bool {
    model.all_nodes().into_iter().map(|node| &model[node]).any(|node| {
        let op_type = node.op().op_type.as_str();
        op_type.starts_with("Random")
            || matches!(op_type, "Bernoulli" | "Multinomial")
            || (op_type == "Dropout" && node.input(2).is_some())
    })
}
