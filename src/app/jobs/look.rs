//! The jobs that only look at models, or at the passes.

use super::{Host, Origin, Report, suit_engine};
use crate::app::report::{BenchReport, DiffReport, InspectionReport, PassesReport};
use crate::bench::{self, BenchOptions, Cost};
use crate::check;
use crate::error::Result;
use crate::exec::{self, Plan, StagePlan};
use crate::inputs::{InputOptions, generate_inputs};
use crate::ir::Model;
use crate::passes::{self, Level};
use crate::runtimes::Engine;
use crate::text::print_readable;

/// The job of `inspect`.
pub struct Inspect {
    /// The sizes at which operations are counted, and for which a plan is made.
    pub sizes: InputOptions,
    /// Whether to print the graph.
    pub graph: bool,
    /// If set, the native engine's plan is printed, for the model as `run` prepares it at this level.
    pub plan: Option<Level>,
    /// Whether the text lists every input, output and entry of the metadata.
    pub shows_all: bool,
}

impl Inspect {
    /// Does the job.
    pub fn run(self, model: &Model, origin: Origin, host: &dyn Host) -> Result<impl Report + use<>> {
        let mut report = InspectionReport::new(model, origin.blame(Cost::of(model, &self.sizes))?, self.shows_all);
        report.graph = self.graph.then(|| print_readable(model));
        report.plan = origin.blame(self.plan.map(|level| self.stages(model, level, host)).transpose())?;
        Ok(report)
    }

    fn stages(&self, model: &Model, level: Level, host: &dyn Host) -> Result<Vec<StagePlan>> {
        let (inputs, mut model) = (generate_inputs(model, &self.sizes)?, model.clone());
        suit_engine(
            &mut model,
            Engine::Native,
            &Engine::Native.suit(passes::Options { level, ..passes::Options::default() }),
            host,
        )?;
        let plan = Plan::new(&model, &exec::Options::default())?;
        let mut session = plan.session();
        inputs.iter().try_for_each(|(name, tensor)| session.set_input(name, tensor))?;
        session.stages()
    }
}

/// Says how two graphs differ, and whether they are the same.
pub fn diff(before: &Model, after: &Model, in_full: bool) -> (impl Report + use<>, bool) {
    let found = check::diff(before, after);
    let are_same = found.is_empty();
    (DiffReport::new(before, after, found, in_full), are_same)
}

/// Describes one pass, or lists them all.
pub fn list_passes(name: Option<&str>, options: &passes::Options, in_full: bool) -> Result<impl Report + use<>> {
    options.check()?;
    let mut report = match name {
        Some(name) => PassesReport::of_one(passes::find(name)?, options)?,
        None => PassesReport::of_all(options),
    };
    report.is_brief = !in_full;
    Ok(report)
}

/// Times labelled models.
pub fn bench(models: &[(String, Model)], options: &BenchOptions, host: &dyn Host) -> Result<impl Report + use<>> {
    if cfg!(debug_assertions) {
        host.tell("warning", &"this is a debug build, so the native engine's times mean little");
    }
    Ok(BenchReport::new(bench::bench(models, options, host.progress())?, options))
}
