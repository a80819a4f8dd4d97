//! Judging everything that graphwright does to one sample against ONNX Runtime's answers on the original.

mod compare;
mod exceptions;
mod inference;
mod noise;
mod reference;
mod trial;
mod validity;

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;

use graphwright::check::Engine;
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::Pass;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;

use self::reference::Reference;
pub(crate) use self::reference::{Values, values_of};
use self::trial::Trial;
use crate::sample::Sample;

/// The opsets that both graphwright and ONNX Runtime know.
pub const OPSETS: RangeInclusive<i64> = 7..=28;

/// One thing that graphwright does to a model.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// Inferring types, shapes and small values.
    Inference,
    /// Running one pass alone.
    Pass(String),
    /// Optimizing at a level.
    Level(Level),
    /// Optimizing with all the exact passes.
    Exact,
    /// Optimizing at level `all`, and converting back to standard ONNX.
    Standard,
    /// Converting to an opset.
    Opset(i64),
    /// Optimizing at a level, and running the result on the native engine.
    Native(Level),
}

/// What can be wrong with a subject.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Check {
    Panic,
    /// It returned an error that is no stated refusal.
    Error,
    Structure,
    Interface,
    Portability,
    Idempotence,
    /// The engine does not load or run the result.
    Refused,
    /// A result differs from the reference's.
    Answers,
}

/// A check that failed.
#[derive(Clone, Debug)]
pub struct Fault {
    pub check: Check,
    pub detail: String,
}

/// A fault, with what it takes to see it again.
#[derive(Clone)]
pub struct Failure {
    pub sample: Sample,
    pub subject: Subject,
    pub fault: Fault,
}

/// What came of a sample that ONNX Runtime accepts.
#[derive(Default)]
pub struct Verdict {
    /// The first failure.
    pub failure: Option<Failure>,
    /// The rules that fired, as a pass and a position in it.
    pub rules: BTreeSet<(String, usize)>,
    /// What was checked, and what could not be decided or was excepted, to be counted.
    pub remarks: BTreeSet<String>,
}

/// Runs the checks.
pub struct Judge {
    /// Passes to check beside the built-in ones.
    pub custom: Vec<Pass>,
    /// Is told of each subject before it starts, so that a crash can be laid at its door. `None` stands for
    /// ONNX Runtime at work on the original.
    pub announce: fn(Option<&Subject>),
}

impl Default for Judge {
    fn default() -> Judge {
        Judge { custom: Vec::new(), announce: |_| {} }
    }
}

impl Judge {
    /// Checks every subject. The seed chooses the opsets. `None` if ONNX Runtime refuses the sample.
    pub fn judge(&self, sample: &Sample, seed: u64) -> Option<Verdict> {
        let mut trial = Trial::new(self, sample)?;
        let failure = self.check_all(&mut trial, sample, seed).err();
        Some(Verdict { failure: failure.map(|failure| *failure), ..trial.verdict })
    }

    /// Checks one subject.
    pub fn fault(&self, sample: &Sample, subject: &Subject) -> Option<Fault> {
        Some(Trial::new(self, sample)?.check(subject.clone()).err()?.fault)
    }

    fn pass(&self, name: &str) -> Option<&Pass> {
        self.custom.iter().find(|pass| pass.name() == name).or(passes::find(name).ok())
    }

    fn check_all(&self, trial: &mut Trial, sample: &Sample, seed: u64) -> Result<(), Box<Failure>> {
        trial.check(Subject::Inference)?;
        let alone = trial.passes_that_fire_alone();
        alone.iter().try_for_each(|pass| trial.check(Subject::Pass(pass.clone())))?;
        for (pass, start) in trial.later_passes(&alone) {
            trial.check_from(start, Subject::Pass(pass))?;
        }
        trial.check(Subject::Exact)?;
        Level::ALL[1..].iter().try_for_each(|&level| trial.check(Subject::Level(level)))?;
        trial.check(Subject::Standard)?;

        let (mut random, own) = (Pcg64::seed_from_u64(seed), sample.model.opset());
        let (older, newer) = (*OPSETS.start()..own, own + 1..OPSETS.end() + 1);
        for opsets in [older, newer].into_iter().filter(|opsets| OPSETS.contains(&own) && !opsets.is_empty()) {
            trial.check(Subject::Opset(random.random_range(opsets)))?;
        }
        [Level::Disable, Level::Extended, Level::All].into_iter().try_for_each(|at| trial.check(Subject::Native(at)))
    }
}

impl Subject {
    /// The passes that it runs.
    pub fn options(&self) -> Options {
        let mut options = Options::at(match *self {
            Subject::Level(level) | Subject::Native(level) => level,
            Subject::Inference | Subject::Opset(_) => Level::Disable,
            Subject::Pass(_) | Subject::Exact | Subject::Standard => Level::All,
        });
        options.exact_only = *self == Subject::Exact;
        if let Subject::Pass(name) = self {
            options.only = vec![name.clone()];
        }
        options
    }

    fn engine(&self) -> Engine {
        if matches!(self, Subject::Native(_)) { Engine::Native } else { Engine::Ort }
    }

    /// Its name without the details, for grouping.
    pub fn family(&self) -> &'static str {
        match self {
            Subject::Inference => "inference",
            Subject::Pass(_) => "single pass",
            Subject::Level(_) => "level",
            Subject::Exact => "exact passes",
            Subject::Standard => "back to standard",
            Subject::Opset(_) => "opset conversion",
            Subject::Native(Level::Disable) => "native engine",
            Subject::Native(_) => "native engine, optimized",
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Pass(name) => write!(f, "pass {name}"),
            Subject::Level(level) => write!(f, "level {level}"),
            Subject::Opset(opset) => write!(f, "conversion to opset {opset}"),
            Subject::Native(level) => write!(f, "native engine at level {level}"),
            _ => f.write_str(self.family()),
        }
    }
}

impl Fault {
    fn new(check: Check, detail: impl ToString) -> Fault {
        Fault { check, detail: detail.to_string() }
    }
}
