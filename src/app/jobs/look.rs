//! The jobs that only look at models, or at the passes.

use super::{Host, Origin, Report};
use crate::app::report::{BenchReport, DiffReport, InspectionReport, PassesReport};
use crate::bench::{self, BenchOptions, Cost};
use crate::check;
use crate::error::Result;
use crate::inputs::InputOptions;
use crate::ir::Model;
use crate::passes;
use crate::text::print_readable;

/// The job of `inspect`.
pub struct Inspect {
    /// The sizes at which operations are counted.
    pub sizes: InputOptions,
    /// Whether to print the graph.
    pub graph: bool,
    /// Whether the text lists every input, output and entry of the metadata.
    pub shows_all: bool,
}

impl Inspect {
    /// Does the job.
    pub fn run(self, model: &Model, origin: Origin) -> Result<impl Report + use<>> {
        let mut report = InspectionReport::new(model, origin.blame(Cost::of(model, &self.sizes))?, self.shows_all);
        report.graph = self.graph.then(|| print_readable(model));
        Ok(report)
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
