//! Optimizing from start to finish: conversions, passes, verification and writing.

use std::path::PathBuf;

use super::{Comparing, Host, Interface, Origin, Outcome, Study, has_passed, save, to_opset};
use crate::check::{self, Census};
use crate::convert::{self, HalfOptions};
use crate::error::Result;
use crate::ir::Model;
use crate::passes;
use crate::report::OptimizationReport;

/// The job of `optimize`.
pub struct Optimize<'a> {
    /// What to change first.
    pub interface: Interface,
    /// The opset to convert to.
    pub opset: Option<i64>,
    /// Which passes run.
    pub passes: passes::Options,
    /// The conversion to float16, whose error is measured even without `verify`.
    pub half: Option<HalfOptions>,
    /// Whether the answers must be the original's.
    pub verify: bool,
    /// How answers are compared.
    pub comparing: Comparing<'a>,
    /// What to write about the run.
    pub study: Study,
    /// Where to write the result.
    pub output: Option<PathBuf>,
}

impl Optimize<'_> {
    /// Does the job.
    pub fn run(self, mut model: Model, origin: Origin, host: &dyn Host) -> Result<Outcome> {
        let (before, options) = (Census::of(&model), &self.passes);
        let batches = origin.blame(self.interface.apply(&mut model, self.comparing))?;
        let compares = self.verify || self.half.is_some();
        let reference = if compares { Some((model.clone(), (self.comparing)(&model)?)) } else { None };

        let converted = origin.blame(self.opset.map(|opset| to_opset(&mut model, opset, options, host)).transpose())?;
        // Bisection replays the passes alone.
        let start = (self.verify && converted.is_some()).then(|| model.clone());
        self.study.dump(host, &model, options)?;
        let (record, halving) = match &self.half {
            Some(half) => {
                let (record, halving) = origin.blame(convert::optimize_to_half(&mut model, options, half))?;
                (record, Some(halving))
            }
            None => (origin.blame(passes::optimize(&mut model, options))?, None),
        };
        record.hints.iter().for_each(|hint| host.tell("hint", hint));

        let mut report = OptimizationReport::new(before, Census::of(&model), check::portability(&model), &record);
        (report.batches_checked, report.opset, report.fp16) = (batches, converted, halving);
        if let Some((original, comparing)) = reference {
            let comparable = convert::with_interface_of(&original, &model)?;
            let verified = origin.blame(check::verify(&original, &comparable, &comparing));
            if self.verify {
                let start = start.as_ref().unwrap_or(&original);
                report.bisection = self.study.bisect(host, &verified, start, options, &comparing)?;
            }
            match verified {
                Err(error) if !self.verify => host.tell("warning", &format!("the error was not measured: {error}")),
                found => report.verification = Some(found?),
            }
        }
        let verdict = report.verification.as_ref().filter(|_| self.verify).map(|found| found.verdict);
        report.is_rejected = !has_passed(verdict);
        if let Some(output) = self.output.filter(|_| has_passed(verdict)) {
            let saved = save(&model, &output, host)?;
            if let Some(needs) = report.portability.needs() {
                let advice = "`graphwright portable` says why";
                host.tell("warning", &format!("{} is not portable: it needs {needs}; {advice}", output.display()));
            }
            report.wrote(output, saved);
        }
        Ok(Outcome { model, verdict, report: Box::new(report) })
    }
}
