//! Joining two models, checking the result and writing it.

use std::path::PathBuf;

use super::{Comparing, Host, Outcome, as_written, commit, has_passed};
use crate::app::report::MergeReport;
use crate::check;
use crate::convert::{self, MergeOptions};
use crate::error::Result;
use crate::files;
use crate::ir::Model;

/// The job of `merge`.
pub struct Merge<'a> {
    /// What to connect.
    pub options: MergeOptions,
    /// How to compare the result's outputs with those of the two models in turn, if they must be the same.
    pub verify: Option<Comparing<'a>>,
    /// Where to write the result.
    pub output: Option<PathBuf>,
}

impl Merge<'_> {
    /// Does the job.
    pub fn run(self, first: &Model, second: &Model, host: &dyn Host) -> Result<Outcome> {
        let mut merged = convert::merge(first, second, &self.options)?;
        let of_opsets = merged.converted.iter().flatten().flat_map(|change| &change.warnings);
        merged.warnings.iter().chain(of_opsets).for_each(|warning| host.tell("warning", warning));
        // Replacing the second model needs the same care as replacing the first.
        if self.output.as_ref().is_some_and(|output| files::entry(output) == second.sources.model) {
            merged.model.sources.model.clone_from(&second.sources.model);
        }

        let model = merged.model;
        let staged = self.output.as_ref().map(|output| files::stage(&model, output)).transpose()?;
        let verify = |comparing: Comparing| {
            let written = as_written(&model, staged.as_ref())?;
            check::verify_merge([first, second], &self.options.connect, &written, &comparing(&written)?)
        };
        let mut report = MergeReport::new(&model, merged.converted, self.verify.map(verify).transpose()?);
        let verdict = report.verification.as_ref().map(|found| found.verdict);
        if let Some((staged, output)) = staged.zip(self.output.as_ref()).filter(|_| has_passed(verdict)) {
            report.wrote(output.clone(), commit(staged, host)?);
        }
        Ok(Outcome { model, verdict, report: Box::new(report) })
    }
}
