//! Do two models give the same answers?

use indexmap::IndexMap;
use serde::Serialize;

use super::baseline::Baseline;
use super::engine::{BuildPrecision, Engine, Placement, ProviderOptions, SessionOptions, Tensors};
use super::inputs::{InputOptions, Sizes, generate_inputs, pin_dims, prefer_shapes};
use super::tolerance::Precision;
use super::{Difference, Tolerance};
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

/// The answer of a comparison, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Every difference is within its tolerance.
    Same,
    /// Nothing differs, but the reference answers with nothing except NaN, infinities and empty tensors.
    Blank,
    /// Nothing that can be compared differs, but the reference's own answers change from run to run.
    Varies,
    /// An output or the interface differs.
    Different,
}

/// The result of holding one model against another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The answer.
    pub verdict: Verdict,
    /// The engine that ran both models.
    pub engine: Engine,
    /// One comparison for each set of inputs.
    pub trials: Vec<Trial>,
    /// Differences beyond those of values: in the interface, or inputs that only the reference accepts.
    pub faults: Vec<String>,
    /// What else a reader should know.
    pub notes: Vec<String>,
    /// Which provider ran which nodes of the model under test, if a provider was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

/// A comparison on one set of inputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Trial {
    /// The sizes chosen for open dimensions; empty for given inputs.
    pub sizes: Sizes,
    /// The shape of each input.
    pub shapes: IndexMap<String, Vec<usize>>,
    /// The comparison of each output.
    pub outputs: Vec<OutputCheck>,
}

/// The comparison of one output in one trial.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputCheck {
    /// The output's name.
    pub name: String,
    /// Its element type.
    pub dtype: String,
    /// The answer for this output.
    pub verdict: Verdict,
    /// How far it is from the reference.
    pub difference: Difference,
    /// How far it may be.
    pub tolerance: Tolerance,
}

impl OutputCheck {
    /// Orders checks by verdict, then by the share of their tolerance that they use.
    pub(crate) fn cmp_severity(&self, other: &OutputCheck) -> std::cmp::Ordering {
        let share = |check: &OutputCheck| check.difference.size / check.tolerance.limit.max(f64::MIN_POSITIVE);
        self.verdict.cmp(&other.verdict).then(share(self).total_cmp(&share(other)))
    }
}

impl Verification {
    /// The comparison that comes closest to its tolerance, or exceeds it the most.
    pub fn worst(&self) -> Option<&OutputCheck> {
        self.trials.iter().flat_map(|trial| &trial.outputs).max_by(|a, b| a.cmp_severity(b))
    }

    /// The verdict and its main cause, on one line.
    pub fn summary(&self) -> String {
        let Some(OutputCheck { name, difference, tolerance, .. }) = self.worst().filter(|_| self.faults.is_empty())
        else {
            return format!("different: {}", self.faults.join("; "));
        };
        let (size, limit, detail) = (difference.size, tolerance.limit, &difference.detail);
        match self.verdict {
            Verdict::Same if size == 0.0 => "the same answers, exactly".into(),
            Verdict::Same => format!("the same answers: they differ by {size:.1e} at most, within {limit:.1e}"),
            Verdict::Blank => "no verdict: the reference answers only with NaN, infinities or empty tensors".into(),
            Verdict::Varies => format!("no verdict: the reference's output `{name}` varies between runs"),
            Verdict::Different if size.is_finite() && limit > 0.0 => {
                format!("different: output `{name}` is off by {size:.1e}, beyond {limit:.1e} ({detail})")
            }
            Verdict::Different => format!("different: output `{name}`: {detail}"),
        }
    }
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
        let chosen = match self.options.provider.as_ref().map(|provider| &provider.precision) {
            None | Some(BuildPrecision::AsWritten) => Precision::Double,
            Some(BuildPrecision::Fp16) => Precision::Half,
            Some(BuildPrecision::Int8 { .. }) => Precision::Quantized,
        };
        let precision = Precision::of(self.model).max(Precision::of(candidate)).max(chosen);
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
