//! Do two models give the same answers?

use super::baseline::Baseline;
use super::engine::{Engine, ProviderOptions, SessionOptions, Tensors};
use super::inputs::{InputOptions, generate_inputs, pin_dims, prefer_shapes};
use super::tolerance::Precision;
use super::{Difference, OutputCheck, Tolerance, Trial, Verdict, Verification};
use crate::error::{Context, Error, Result};
use crate::exec::check_feed;
use crate::ir::{Model, Port};

/// How to run and compare models.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyOptions {
    /// The engine to use. By default it is the first of [`Engine::ALL`] that can run the reference.
    pub engine: Option<Engine>,
    /// Threads for one run, or `None` for the engine's default.
    pub threads: Option<usize>,
    /// The inputs of each trial. If there are none, they are generated.
    pub given: Vec<Tensors>,
    /// How inputs are generated.
    pub generated: InputOptions,
    /// One limit for every floating-point output, in place of the built-in ones.
    pub tolerance: Option<f64>,
    /// Where ONNX Runtime runs the model under test. The reference stays on the CPU.
    pub provider: Option<ProviderOptions>,
}

/// Runs two models on the same inputs and compares their outputs.
///
/// # Errors
/// If no engine can run the reference, or the engine that did cannot load the candidate.
pub fn verify(reference: &Model, candidate: &Model, options: &VerifyOptions) -> Result<Verification> {
    let mut options = options.clone();
    pin_dims(&mut options.generated, reference, candidate);
    suit_provider(&mut options, reference, candidate).context(|| "the model under test")?;
    let mut baseline = Baseline::new(reference, &options).context(|| "the reference model")?;
    baseline.check(candidate).context(|| "the model under test")
}

/// Generates inputs at a profile's least, usual and greatest shapes, and checks all inputs against it.
fn suit_provider(options: &mut VerifyOptions, reference: &Model, candidate: &Model) -> Result<()> {
    let Some(provider) = &options.provider else { return Ok(()) };
    options.engine.get_or_insert(Engine::Ort);
    let bounds = provider.profile.resolve(candidate)?;
    if options.given.is_empty() && !bounds.is_empty() {
        for shapes in bounds.corners() {
            let mut generated = options.generated.clone();
            prefer_shapes(&mut generated, reference, &shapes);
            options.given.push(generate_inputs(reference, &generated)?);
        }
        options.given.dedup();
    }
    provider.check(candidate, &options.given)
}

impl Baseline<'_> {
    /// Runs another model on the baseline's inputs and engine, and compares the outputs.
    pub fn check(&mut self, candidate: &Model) -> Result<Verification> {
        let mut found = Verification {
            verdict: if self.samples.iter().any(|sample| sample.is_telling()) { Verdict::Same } else { Verdict::Blank },
            engine: self.engine,
            trials: Vec::new(),
            faults: Vec::new(),
            notes: self.notes.clone(),
            placement: None,
        };
        let written = Precision::of(self.model).max(Precision::of(candidate));
        let allows_tf32 = std::env::var_os("NVIDIA_TF32_OVERRIDE").is_none_or(|switch| switch != "0");
        let precision = self.options.provider.as_ref().map_or(written, |provider| written.on(provider, allows_tf32));
        let answers = self.answers_of(candidate, &mut found)?;
        for (position, answer) in answers.iter().enumerate() {
            found.trials.push(self.compare(position, answer, precision));
        }
        found.verdict = match found.worst() {
            Some(worst) if found.faults.is_empty() => worst.verdict.max(found.verdict),
            None if found.faults.is_empty() => {
                return Err(Error::Invalid("the model has no outputs to compare".into()));
            }
            _ => Verdict::Different,
        };
        Ok(found)
    }

    /// The candidate's outputs, up to the first sample that it cannot take.
    fn answers_of(&self, candidate: &Model, found: &mut Verification) -> Result<Vec<Tensors>> {
        let (inputs, outputs) = interface(candidate);
        let (_, own_outputs) = interface(self.model);
        let dropped = self.model.required_inputs().map(|port| &self.model[port.value()].name);
        let dropped = dropped.filter(|name| !inputs.contains(name));
        found.notes.extend(dropped.map(|name| format!("the model under test does not take the input `{name}`")));
        let added = outputs.iter().filter(|name| !own_outputs.contains(name));
        found.notes.extend(added.map(|name| format!("only the model under test has the output `{name}`")));

        let (threads, provider) = (self.options.threads, self.options.provider.clone());
        let mut session = self.engine.load(candidate, &SessionOptions { threads, provider, ..Default::default() })?;
        let mut answers = Vec::new();
        for sample in &self.samples {
            let mut feed = sample.inputs.clone();
            feed.retain(|name, _| inputs.contains(&name));
            match check_feed(candidate, &feed).and_then(|()| session.run(&feed)) {
                Ok(answer) => answers.push(answer),
                Err(error) if matches!(error.root(), Error::Unsupported(_) | Error::Limit(_)) => return Err(error),
                // A provider that cannot run anything says nothing about the model's answers.
                Err(error) if self.options.provider.is_some() && session.placement().is_none() => return Err(error),
                Err(error) => {
                    found.faults.push(format!("the model under test refuses inputs that the reference takes: {error}"));
                    break;
                }
            }
        }
        found.placement = session.placement().cloned();
        Ok(answers)
    }

    fn compare(&mut self, position: usize, answer: &Tensors, precision: Precision) -> Trial {
        let mut outputs = Vec::new();
        for (name, want) in self.samples[position].outputs.clone() {
            let varies = self.samples[position].varying.contains(&name);
            let difference = match answer.get(&name) {
                None => Difference::total("the model under test lacks it".into()),
                Some(_) if varies => Difference::default(),
                Some(got) => Difference::between(&want, got, precision == Precision::Quantized),
            };
            let given = self.options.tolerance.filter(|_| want.dtype().is_float());
            let mut tolerance =
                given.map_or(precision.tolerance(want.dtype()), |limit| Tolerance::new(limit, "as given"));
            if given.is_none() && difference.size > tolerance.limit && difference.size <= Tolerance::CEILING {
                let widened = Tolerance::of_noise(self.noise(position, &name));
                if widened.limit > tolerance.limit {
                    tolerance = widened;
                }
            }
            let verdict = match difference.size <= tolerance.limit {
                true if varies => Verdict::Varies,
                true => Verdict::Same,
                false => Verdict::Different,
            };
            outputs.push(OutputCheck { name, dtype: want.dtype().to_string(), verdict, difference, tolerance });
        }
        let sample = &self.samples[position];
        let shapes = sample.inputs.iter().map(|(name, tensor)| (name.clone(), tensor.shape().to_vec())).collect();
        Trial { sizes: sample.sizes.clone(), shapes, outputs }
    }
}

/// The names of a model's inputs and outputs.
fn interface(model: &Model) -> (Vec<&String>, Vec<&String>) {
    let names = |ports: &[Port]| ports.iter().map(|port| &model[port.value()].name).collect();
    (names(model[model.main()].inputs()), names(model[model.main()].outputs()))
}
