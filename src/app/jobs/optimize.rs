//! Optimizing from start to finish: conversions, passes, verification and writing.

use std::path::PathBuf;

use super::{
    Comparing, Host, Interface, Origin, Outcome, Study, Tune, as_written, commit, half_budget, has_passed, suit_layout,
    tell_of_gaps, to_opset,
};
use crate::app::report::OptimizationReport;
use crate::check::{self, BatchCheck, Verdict, VerifyOptions};
use crate::convert::{self, HalfOptions};
use crate::error::Result;
use crate::files;
use crate::ir::Model;
use crate::ir::census::Census;
use crate::passes;
use crate::rewrite::Record;
use crate::target::{Target, portability_to};

/// The job of `optimize`.
pub struct Optimize<'a> {
    /// What to change first.
    pub interface: Interface,
    /// The opset to convert to.
    pub opset: Option<i64>,
    /// Which passes run.
    pub passes: passes::Options,
    /// The conversion to float16, which must not change the answers even without `verify`.
    pub half: Option<HalfOptions>,
    /// The most that `half` may lose on the inputs of `comparing`, in place of float16's usual tolerance.
    pub max_loss: Option<f64>,
    /// How to choose among alternatives by timing them.
    pub tune: Option<Tune>,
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
    pub fn run(mut self, mut model: Model, origin: Origin, host: &dyn Host) -> Result<Outcome> {
        let (before, options) = (Census::of(&model), &self.passes.for_opset(self.opset));
        let batches = match origin.blame(self.interface.apply(&mut model, self.comparing, host))? {
            BatchCheck::Holds(sizes) => sizes,
            BatchCheck::Fails(found) => return Ok(refused(model, before, |report| report.verification = Some(found))),
        };
        let compares = self.verify || (self.half.is_some() && self.max_loss.is_none());
        let reference = if compares {
            Some((
                model.clone(),
                VerifyOptions { fp16: self.half.is_some(), ..(self.comparing)(&model)?.after(options) },
            ))
        } else {
            None
        };

        let is_unblocked = origin.blame(suit_layout(&mut model, options, host))?;
        let converted = origin.blame(self.opset.map(|opset| to_opset(&mut model, opset, options, host)).transpose())?;
        // Bisection replays the passes alone.
        let start = (self.verify && (is_unblocked || converted.is_some())).then(|| model.clone());
        let tune = |tune: Tune| {
            tune.run(&model, &passes::Options { prove: false, ..options.clone() }, (self.comparing)(&model)?, host)
        };
        let tuning = origin.blame(self.tune.take().map(tune).transpose())?;
        let choices = tuning.as_ref().map_or(&options.choices, |tuning| &tuning.choices).clone();
        let options = &passes::Options { choices, ..options.clone() };
        let replaying = &passes::Options { prove: false, ..options.clone() };
        self.study.dump(host, &model, replaying)?;
        let keep_within = |(half, max_loss): (&mut HalfOptions, f64)| {
            half_budget::keep_within(&model, options, half, max_loss, (self.comparing)(&model)?, host)
        };
        let budget = self.half.as_mut().zip(self.max_loss).map(keep_within).transpose()?;
        if budget.as_ref().is_some_and(|budget| !budget.search.is_met) {
            return Ok(refused(model, before, |report| report.budget = budget));
        }
        let (record, halving) = match &self.half {
            Some(half) => {
                let (record, halving) = origin.blame(convert::optimize_to_half(&mut model, options, half))?;
                (record, Some(halving))
            }
            None => (origin.blame(passes::optimize(&mut model, options))?, None),
        };
        record.hints.iter().for_each(|hint| host.tell("hint", hint));

        let portability = portability_to(&model, options.target);
        tell_of_gaps(&portability, host);
        let mut report = OptimizationReport::new(before, Census::of(&model), portability, &record);
        (report.batches_checked, report.opset, report.fp16) = (batches, converted, halving);
        (report.tuning, report.budget) = (tuning, budget);
        report.proof = options.prove.then(|| record.proof());
        if let Some(refutation) = &record.refutation {
            report.case_file = self.study.save_refutation(host, refutation, &model, self.output.as_deref())?;
            report.is_rejected = true;
            return Ok(Outcome { model, verdict: Some(Verdict::Different), report: Box::new(report) });
        }
        let staged = self.output.as_ref().map(|output| files::stage(&model, output)).transpose()?;
        if let Some((original, comparing)) = reference {
            let comparable = convert::with_interface_of(&original, &as_written(&model, staged.as_ref())?)?;
            let verified = origin.blame(check::verify(&original, &comparable, &comparing));
            if self.verify {
                let start = start.as_ref().unwrap_or(&original);
                report.bisection = self.study.bisect(host, &verified, start, replaying, &comparing)?;
            }
            match verified {
                Err(error) if !self.verify => host.tell("warning", &format!("the error was not measured: {error}")),
                found => report.verification = Some(found?),
            }
        }
        let verdict = report.verification.as_ref().map(|found| found.verdict);
        let verdict = verdict.filter(|&verdict| self.verify || verdict == Verdict::Different);
        report.is_rejected = !has_passed(verdict);
        if let Some(found) = report.verification.as_mut().filter(|_| verdict == Some(Verdict::Different)) {
            found.notes.extend(self.advice().filter(|_| report.bisection.is_none()).map(String::from));
        }
        if let Some((staged, output)) = staged.zip(self.output.clone()).filter(|_| has_passed(verdict)) {
            let saved = commit(staged, host)?;
            if let Some(needs) = report.portability.needs().filter(|_| options.target == Target::Any) {
                let advice = "`graphwright portable` says why";
                host.tell("warning", &format!("{} is not portable: it needs {needs}; {advice}", output.display()));
            }
            report.wrote(output, saved);
        }
        Ok(Outcome { model, verdict, report: Box::new(report) })
    }

    /// What to try when the answers differ and no rewrite is at fault.
    fn advice(&self) -> Option<&'static str> {
        let half = "leave the nodes that overflow or lose digits in float32 with --keep-fp32, check on real data \
                    with --inputs, or allow a larger error with --tolerance";
        let opset = "try another --opset, or leave it out to see whether the conversion is at fault";
        self.half.as_ref().map(|_| half).or(self.opset.map(|_| opset))
    }
}

/// The end of a run that has failed a check before the passes. `explain` adds what was found.
fn refused(model: Model, before: Census, explain: impl FnOnce(&mut OptimizationReport)) -> Outcome {
    let mut report =
        OptimizationReport::new(before, Census::of(&model), check::portability(&model), &Record::default());
    report.is_rejected = true;
    explain(&mut report);
    Outcome { model, verdict: Some(Verdict::Different), report: Box::new(report) }
}
