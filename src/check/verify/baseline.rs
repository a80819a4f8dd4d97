//! A reference model's outputs, which other models are then held against.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::determinism::{Seeds, ask_full_accuracy};
use super::lineage::Lineages;
use super::noise::Noise;
use super::sampling::{Sample, Sampler};
use super::tolerance::{Precision, rounds_activations};
use crate::check::{Difference, VerifyOptions};
use crate::error::{Error, Result};
use crate::exec::check_feed;
use crate::infer::Facts;
use crate::inputs::{Generator, InputOptions, Magnitude, Sizes};
use crate::ir::Model;
use crate::runtimes::{Engine, Session, SessionOptions};
use crate::tensor::Tensor;

/// A model's outputs on a few inputs. Take it once, then [`check`](Baseline::check) any number of models against it.
pub struct Baseline<'a> {
    /// The model as it is run.
    pub(crate) model: Cow<'a, Model>,
    pub(crate) options: &'a VerifyOptions,
    pub(crate) engine: Engine,
    pub(super) lineages: Lineages,
    pub(super) seeds: Seeds,
    pub(crate) samples: Vec<Sample>,
    /// What a reader should know about how the samples came about.
    pub(crate) notes: Vec<String>,
    /// For each sample, how far its outputs move under rounding alone. It is measured on need.
    pub(crate) noise: Vec<Noise>,
}

pub(crate) const FULL_ACCURACY: &str = "MatMulNBits ran at full accuracy, whatever its `accuracy_level` allows";

impl<'a> Baseline<'a> {
    /// Runs `model` on the chosen engine, or else on the first one that can run it.
    pub fn new(model: &'a Model, options: &'a VerifyOptions) -> Result<Baseline<'a>> {
        Baseline::generating(model, options, &options.generated)
    }

    /// As [`Baseline::new`], with more decided about generated inputs than the caller has.
    pub(crate) fn generating(model: &'a Model, options: &'a VerifyOptions, inputs: &InputOptions) -> Result<Self> {
        options.given.iter().try_for_each(|inputs| check_feed(model, inputs))?;
        let facts = Facts::of(model);
        let generator = options.given.is_empty().then(|| Generator::new(model, &facts, inputs)).transpose()?;
        let mut baseline = Baseline {
            model: Cow::Borrowed(model),
            options,
            engine: Engine::Native,
            lineages: Lineages::of(model, &facts),
            seeds: if options.quick { Seeds::default() } else { Seeds::of(model) },
            samples: Vec::new(),
            notes: Vec::new(),
            noise: Vec::new(),
        };
        baseline.seeds.apply(&mut baseline.model);
        let is_exact_now = !options.quick && ask_full_accuracy(&mut baseline.model);

        let mut failures = Vec::new();
        for engine in options.engine.map_or(Engine::ALL.to_vec(), |engine| vec![engine]) {
            if options.engine.is_none() && engine == Engine::Tract && engine.require().is_err() {
                continue;
            }
            (baseline.engine, baseline.notes) = (engine, failures.clone());
            baseline.notes.extend(is_exact_now.then(|| FULL_ACCURACY.into()));
            match baseline.sample(generator.as_ref()) {
                Ok(()) => return Ok(baseline),
                Err(error)
                    if options.engine.is_some() || matches!(error.root(), Error::Usage(_) | Error::Crashed(_)) =>
                {
                    return Err(error);
                }
                Err(error) if engine == Engine::Native => failures.push(format!("{engine}: {error}")),
                Err(error) => failures.push(error.to_string()),
            }
        }
        Err(Error::Engine(format!("no engine can run the model: {}", failures.join("; "))))
    }

    /// The engine that ran the model.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    pub(crate) fn load(&self, model: &Model) -> Result<Box<dyn Session>> {
        self.engine.load(model, &SessionOptions { threads: self.options.threads, ..SessionOptions::default() })
    }

    fn sample(&mut self, generator: Option<&Generator<'_>>) -> Result<()> {
        let mut session = self.load(&self.model)?;
        match generator {
            Some(generator) => self.sample_generated(&mut *session, generator)?,
            None => {
                let given = self.options.given.iter().map(|inputs| (Sizes::new(), inputs.clone()));
                self.samples = given.map(|inputs| Sample::run(&mut *session, inputs)).collect::<Result<_>>()?;
            }
        }
        self.noise = self.samples.iter().map(|_| Noise::default()).collect();
        if !self.seeds.is_empty() {
            // A seed starts a stream that each run advances, so every session must make the same runs in order.
            session = self.load(&self.model)?;
            for sample in &mut self.samples {
                sample.outputs = session.run(&sample.inputs)?;
            }
            session = self.load(&self.model)?;
        }
        self.find_varying(&mut *session)
    }

    fn sample_generated(&mut self, session: &mut dyn Session, generator: &Generator<'_>) -> Result<()> {
        let mut sampler = Sampler::new(session, generator);
        sampler.take_small()?;
        if rounds_activations(&self.model) {
            sampler.take_more_small()?;
        }
        if !self.options.quick {
            sampler.take_further(self.magnitudes())?;
        }
        let (samples, note) = sampler.finish()?;
        self.samples = samples;
        self.notes.extend(note);
        Ok(())
    }

    /// A narrow type has a narrow range, and a lossy conversion holds only for data like that which it was made for.
    fn magnitudes(&self) -> &'static [Magnitude] {
        use Magnitude::{Faint, Huge, Loud, Pixels};
        let allowed = self.options.allowed_precision(Precision::Single);
        match allowed {
            _ if allowed == Precision::Quantized || self.options.tolerance > Some(1e-2) => &[],
            Precision::Half => &[Loud],
            _ if Precision::of(&self.model) > Precision::Single => &[Loud, Faint, Pixels],
            _ => &[Loud, Faint, Pixels, Huge],
        }
    }

    /// Repeats the first runs. An output that varies in one trial is not compared in any.
    fn find_varying(&mut self, session: &mut dyn Session) -> Result<()> {
        let is_random = |name: &String| self.lineages.find(name).1.is_random;
        let is_unseeded =
            self.seeds.is_empty() && self.samples.iter().any(|sample| sample.outputs.keys().any(is_random));
        // A few random draws can come out alike by chance, so a model that makes them is repeated more often.
        let (repeats, trials) = if is_unseeded { (4, self.samples.len()) } else { (1, 2) };
        for sample in self.samples.iter_mut().take(trials) {
            for _ in 0..repeats {
                let again = session.run(&sample.inputs)?;
                let changed = sample.outputs.iter().filter(|(name, first)| varies(first, again.get(*name)));
                sample.varying.extend(changed.map(|(name, _)| name.clone()));
            }
        }
        let varying: IndexSet<String> = self.samples.iter().flat_map(|sample| sample.varying.clone()).collect();
        self.samples.iter_mut().skip(trials).for_each(|sample| sample.varying.extend(varying.iter().cloned()));
        Ok(())
    }
}

/// Threads may sum in another order on each run, which is rounding and not randomness.
fn varies(first: &Tensor, again: Option<&Tensor>) -> bool {
    let limit = Precision::Single.tolerance(first.dtype()).limit / 10.0;
    again.is_none_or(|again| Difference::between(first, again, false).size > limit)
}
