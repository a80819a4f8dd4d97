//! Holding a model against a baseline.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::baseline::{Baseline, FULL_ACCURACY};
use super::classify::{Deviation, Standard};
use super::determinism::ask_full_accuracy;
use super::interface::{Changes, misdeclared};
use super::tolerance::{Precision, rounds_activations};
use crate::check::{Difference, OutputCheck, Tolerance, Trial, Verdict, Verification};
use crate::error::{Error, Result};
use crate::exec::check_feed;
use crate::ir::Model;
use crate::runtimes::Provider;
use crate::runtimes::{Session, SessionOptions, Tensors};
use crate::tensor::{DType, Tensor};

/// A difference of this many times the noise so far needs no further rounds of measuring it.
const FAR_BEYOND_NOISE: f64 = 100.0;

/// For each output of a trial, how far it is from the reference's, or `None` if it cannot be compared.
type Deviations = Vec<Option<Deviation>>;

impl Baseline<'_> {
    /// Runs another model on the baseline's inputs and engine, and compares the interfaces and the outputs.
    pub fn check(&mut self, candidate: &Model) -> Result<Verification> {
        let mut steadied = Cow::Borrowed(candidate);
        let draws_alike = self.seeds.apply(&mut steadied);
        let is_exact_now = !self.options.quick && ask_full_accuracy(&mut steadied);
        let (threads, provider) = (self.options.threads, self.options.provider.clone());
        // Each provider has a generator of its own.
        let draws_alike = draws_alike && provider.as_ref().is_none_or(|on| on.provider == Provider::Cpu);
        let mut session = self.engine.load(&steadied, &SessionOptions { threads, provider, ..Default::default() })?;
        let mut found = self.check_session(candidate, &mut *session, draws_alike)?;
        if is_exact_now && !found.notes.contains(&FULL_ACCURACY.into()) {
            found.notes.push(FULL_ACCURACY.into());
        }
        Ok(found)
    }

    /// As [`Baseline::check`], for a session that has the interface of `candidate`. Random outputs are compared only if
    /// it draws the same numbers.
    pub(super) fn check_session(
        &mut self,
        candidate: &Model,
        session: &mut dyn Session,
        draws_alike: bool,
    ) -> Result<Verification> {
        let mut found = Verification {
            verdict: Verdict::Different,
            engine: self.engine,
            trials: Vec::new(),
            faults: Vec::new(),
            notes: self.notes.clone(),
            placement: None,
        };
        let mut changes = Changes::between(&self.model, candidate, self.options);
        let deviations = self.run(candidate, session, draws_alike, &mut found, &mut changes)?;
        found.trials = self.settle(&deviations)?;
        found.notes.extend(changes.harmless);
        if self.options.answers_only {
            found.notes.extend(changes.breaking);
        } else if !changes.breaking.is_empty() {
            found.faults.extend(changes.breaking);
            found.notes.push("if the interface is meant to change, `verify` takes --answers-only".into());
        }

        let verdicts = || found.trials.iter().flat_map(|trial| &trial.outputs).map(|check| check.verdict);
        found.verdict = match verdicts().max() {
            _ if !found.faults.is_empty() => Verdict::Different,
            None => return Err(Error::Invalid("the model has no outputs to compare".into())),
            Some(worst @ (Verdict::Different | Verdict::Varies)) => worst,
            Some(_) => self.weigh_evidence(&mut found.trials),
        };
        found.notes.extend(self.advice(&found, candidate));
        Ok(found)
    }

    /// What an output of a sample is held to. Only the reference and the caller have a say in that.
    pub(super) fn standard(&self, sample: usize, output: &str, dtype: DType) -> Standard {
        let (_, lineage) = self.lineages.find(output);
        let allowed = self.options.allowed_precision(lineage.precision);
        let given = self.options.tolerance.filter(|_| dtype.is_float());
        let built_in = if lineage.is_quantized && !dtype.is_float() {
            Precision::Quantized.tolerance(dtype)
        } else if dtype.is_float() {
            allowed.tolerance(dtype)
        } else {
            Precision::Double.tolerance(dtype)
        };
        Standard {
            tolerance: given.map_or(built_in, |limit| Tolerance::new(limit, "as given")),
            is_given: given.is_some(),
            is_quantized: lineage.is_quantized,
            is_stress: self.samples[sample].is_stress,
            is_narrowed: self.options.narrows() && lineage.precision < Precision::Half,
        }
    }

    /// Measures the candidate's outputs, up to the first sample that it cannot take.
    fn run(
        &self,
        candidate: &Model,
        session: &mut dyn Session,
        draws_alike: bool,
        found: &mut Verification,
        changes: &mut Changes,
    ) -> Result<Vec<Deviations>> {
        let taken: IndexSet<&String> =
            candidate[candidate.main()].inputs().iter().map(|port| &candidate[port.value()].name).collect();
        let required: IndexSet<&String> =
            self.model.required_inputs().map(|port| &self.model[port.value()].name).collect();
        let (mut deviations, mut false_output) = (Vec::new(), None);
        for (position, sample) in self.samples.iter().enumerate() {
            // The generated trials that override defaults come last, and say nothing about a model that froze them.
            let is_frozen = |name| !taken.contains(name) && !required.contains(name);
            if sample.purpose.is_some() && sample.inputs.keys().any(is_frozen) {
                break;
            }
            let mut feed = sample.inputs.clone();
            feed.retain(|name, _| taken.contains(name));
            match check_feed(candidate, &feed).and_then(|()| session.run(&feed)) {
                Ok(results) => {
                    let excused = misdeclared(&self.model, &sample.outputs);
                    let wrong = misdeclared(candidate, &results).into_iter().find(|name| !excused.contains(name));
                    false_output = false_output.or(wrong);
                    deviations.push(self.measure(position, &results, draws_alike));
                }
                Err(error) if matches!(error.root(), Error::Unsupported(_) | Error::Limit(_) | Error::Crashed(_)) => {
                    return Err(error);
                }
                // A provider that cannot run anything says nothing about the model's outputs.
                Err(error) if self.options.provider.is_some() && session.placement().is_none() => return Err(error),
                Err(error) => {
                    crate::support::interrupt::check()?;
                    found.faults.push(format!("the model under test refuses inputs that the reference takes: {error}"));
                    break;
                }
            }
        }
        let is_only_declared = |_: &&str| deviations.iter().flatten().flatten().all(|off| off.whole.size.is_finite());
        let declared = false_output.filter(is_only_declared);
        changes
            .breaking
            .extend(declared.map(|name| format!("the output `{name}` is declared with fixed sizes that it lacks")));
        found.placement = session.placement().cloned();
        Ok(deviations)
    }

    fn measure(&self, position: usize, results: &Tensors, draws_alike: bool) -> Deviations {
        let sample = &self.samples[position];
        let measure = |(name, want): (&String, &Tensor)| match results.get(name) {
            None => Some(Deviation::from(Difference::total("the model under test lacks it".into()))),
            Some(_) if sample.varying.contains(name) || !draws_alike && self.lineages.find(name).1.is_random => None,
            Some(got) => Some(self.standard(position, name, want.dtype()).measure(want, got)),
        };
        sample.outputs.iter().map(measure).collect()
    }

    /// Judges each trial, and measures more noise for as long as that may change the verdict.
    fn settle(&mut self, deviations: &[Deviations]) -> Result<Vec<Trial>> {
        // Where a rounding can flip, the next round may show far more noise than all before it.
        let patience = if rounds_activations(&self.model) { usize::MAX } else { 2 };
        let mut rounds = 0;
        loop {
            let trials: Vec<Trial> = deviations.iter().enumerate().map(|(at, found)| self.judge(at, found)).collect();
            let (mut open, mut is_plain) = (Vec::new(), false);
            for (at, trial) in trials.iter().enumerate() {
                for check in trial.outputs.iter().filter(|check| check.verdict == Verdict::Different) {
                    let noise = self.noise[at].outputs.get(&check.name).map_or(0.0, |noise| noise.whole.size);
                    is_plain |= noise > 0.0 && check.difference.size > FAR_BEYOND_NOISE * noise;
                    open.push(at);
                }
            }
            open.dedup();
            if (is_plain && rounds >= patience) || !self.measure_noise(&open)? {
                return Ok(trials);
            }
            rounds += 1;
        }
    }

    fn judge(&self, position: usize, deviations: &Deviations) -> Trial {
        let (sample, silence) = (&self.samples[position], Deviation::default());
        let check = |((name, want), deviation): ((&String, &Tensor), &Option<Deviation>)| {
            let standard = self.standard(position, name, want.dtype());
            let noise = self.noise[position].outputs.get(name).unwrap_or(&silence);
            let (verdict, difference, tolerance) = match deviation {
                Some(deviation) => standard.classify(deviation, noise, want.shape()),
                None => (Verdict::Varies, Difference::default(), standard.tolerance),
            };
            OutputCheck { name: name.clone(), dtype: want.dtype().to_string(), verdict, difference, tolerance }
        };
        Trial {
            sizes: sample.sizes.clone(),
            purpose: sample.purpose.clone(),
            shapes: sample.inputs.iter().map(|(name, tensor)| (name.clone(), tensor.shape().to_vec())).collect(),
            outputs: sample.outputs.iter().zip(deviations).map(check).collect(),
        }
    }

    /// What to pass in order to get further.
    fn advice(&self, found: &Verification, candidate: &Model) -> Option<String> {
        let is_unstable = |trial: &&Trial| trial.outputs.iter().any(|check| check.verdict == Verdict::Unstable);
        let is_coarser = || {
            Precision::of(candidate) > self.options.allowed_precision(Precision::of(&self.model)).max(Precision::Single)
        };
        Some(match found.verdict {
            Verdict::Same => match found.trials.iter().filter(is_unstable).count() {
                0 => return None,
                count => {
                    format!("in {count} of the trials, rounding alone moves the reference too far to tell anything")
                }
            },
            Verdict::Blank => "give inputs that the model responds to, with --inputs or --range".into(),
            Verdict::Unstable => {
                "give real inputs with --inputs, or say what difference is allowed with --tolerance".into()
            }
            Verdict::Varies => "if an input turns the randomness off, set it with --inputs or --range".into(),
            Verdict::Different if found.faults.is_empty() && self.options.tolerance.is_none() && is_coarser() => {
                "the model under test has coarser arithmetic; if that is meant, say so with --fp16 or --tolerance"
                    .into()
            }
            Verdict::Different => return None,
        })
    }
}
