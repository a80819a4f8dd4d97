//! Judging everything that graphwright does to one sample against ONNX Runtime's answers on the original.

mod compare;
mod contract;
mod exceptions;
mod files;
mod half;
mod inference;
mod lineage;
mod loaders;
mod noise;
mod reach;
mod reference;
mod scope;
mod site;
mod trial;
mod validity;

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::{fmt, io};

use graphwright::check::Engine;
use graphwright::passes::{self, Level, Options};
use graphwright::rewrite::Pass;
use graphwright::target::Target;
use graphwright::tune::Choices;

pub use self::loaders::Loaders;
use self::reference::Reference;
pub(crate) use self::reference::{Values, values_of};
use self::scope::Scope;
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
    /// Optimizing with one form of a pass of alternatives chosen for every node.
    Form(&'static str, &'static str),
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
    /// Optimizing at level `basic`, and converting to float16.
    Half,
    /// Optimizing at level `basic`, from and to files whose weights lie in a data file.
    External,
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
    /// An output is declared with a size that it does not have.
    Declaration,
    /// ONNX's checker refuses the result, and took the original.
    Checker,
    /// tract does not run the result, and ran the original.
    Tract,
    /// The engine does not load or run the result.
    Refused,
    /// A result differs from the reference's.
    Answers,
    /// A rewrite is refuted, on inputs that the sample's own did not reach.
    Proof,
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
    pub loaders: Loaders,
}

impl Judge {
    /// Fails unless ONNX Runtime, ONNX's checker and tract are all there.
    pub fn start() -> io::Result<Judge> {
        Engine::Ort.require().map_err(io::Error::other)?;
        Ok(Judge { custom: Vec::new(), announce: |_| {}, loaders: Loaders::start()? })
    }

    /// Checks the subjects that a seed chooses. `None` if ONNX Runtime refuses the sample.
    pub fn judge(&self, sample: &Sample, seed: u64) -> Option<Verdict> {
        self.judge_in(&Scope::of_seed(seed, sample.model.opset()), sample)
    }

    /// As [`Judge::judge`], with every subject.
    pub fn judge_fully(&self, sample: &Sample) -> Option<Verdict> {
        self.judge_in(&Scope::full(sample.model.opset()), sample)
    }

    /// As [`Judge::judge`], with the native engine as the only subject.
    pub fn judge_native(&self, sample: &Sample, seed: u64) -> Option<Verdict> {
        self.judge_in(&Scope::native(seed), sample)
    }

    /// Checks one subject.
    pub fn fault(&self, sample: &Sample, subject: &Subject) -> Option<Fault> {
        Some(Trial::new(self, &Scope::full(sample.model.opset()), sample)?.check(subject.clone()).err()?.fault)
    }

    fn pass(&self, name: &str) -> Option<&Pass> {
        self.custom.iter().find(|pass| pass.name() == name).or(passes::find(name).ok())
    }

    fn judge_in(&self, scope: &Scope, sample: &Sample) -> Option<Verdict> {
        let mut trial = Trial::new(self, scope, sample)?;
        let failure = check_all(&mut trial, scope).err();
        Some(Verdict { failure: failure.map(|failure| *failure), ..trial.verdict })
    }
}

fn check_all(trial: &mut Trial, scope: &Scope) -> Result<(), Box<Failure>> {
    if scope.checks_passes {
        check_passes(trial)?;
    }
    scope.subjects.iter().try_for_each(|subject| trial.check(subject.clone()))
}

fn check_passes(trial: &mut Trial) -> Result<(), Box<Failure>> {
    trial.check(Subject::Inference)?;
    let alone = trial.passes_that_fire_alone();
    alone.iter().try_for_each(|pass| trial.check(Subject::Pass(pass.clone())))?;
    for (pass, start) in trial.later_passes(&alone) {
        trial.check_from(start, Subject::Pass(pass))?;
    }
    Ok(())
}

const DECOMPOSE: &str = "decompose";

impl Subject {
    /// The passes that it runs.
    pub fn options(&self) -> Options {
        let mut options = Options::at(match *self {
            Subject::Level(level) | Subject::Native(level) => level,
            Subject::Inference | Subject::Opset(_) => Level::Disable,
            Subject::Half | Subject::External => Level::Basic,
            Subject::Pass(ref name) => passes::find(name).map_or(Level::Basic, passes::level_of),
            Subject::Form(name, _) => passes::find(name).map_or(Level::Basic, passes::level_of),
            Subject::Exact | Subject::Standard => Level::All,
        });
        if let Subject::Form(pass, form) = self {
            options.choices = Choices::everywhere(pass, form);
        }
        options.exact_only = *self == Subject::Exact;
        if let Subject::Pass(name) = self {
            options.only = vec![name.clone()];
            // It needs a target, and this one lacks the most.
            if name == DECOMPOSE {
                options.target = Target::CoreMl;
            }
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
            Subject::Form(..) => "alternative",
            Subject::Level(_) => "level",
            Subject::Exact => "exact passes",
            Subject::Standard => "back to standard",
            Subject::Opset(_) => "opset conversion",
            Subject::Native(Level::Disable) => "native engine",
            Subject::Native(_) => "native engine, optimized",
            Subject::Half => "conversion to float16",
            Subject::External => "external data",
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Subject::Pass(name) => write!(f, "pass {name}"),
            Subject::Form(pass, form) => write!(f, "alternative {pass} ({form})"),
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
