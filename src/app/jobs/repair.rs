//! Rewriting a model in standard ONNX, or in what one runtime has.

use std::path::PathBuf;

use super::{Comparing, Host, Origin, Outcome, as_written, commit, has_passed, settle_block_size, tell_of_gaps};
use crate::app::report::RepairReport;
use crate::check::{self, Verdict};
use crate::convert::{self, StandardOptions};
use crate::error::Result;
use crate::files;
use crate::ir::Model;
use crate::ir::census::Census;
use crate::target::{Target, portability_to};

/// The job of `portable --fix`.
pub struct Repair<'a> {
    /// The runtime that the result is for.
    pub target: Target,
    /// The channels per block on the CPU that wrote a blocked model.
    pub block_size: Option<usize>,
    /// How to compare the result's answers with the model's, if they must be the same.
    pub verify: Option<Comparing<'a>>,
    /// Where to write the result.
    pub output: Option<PathBuf>,
}

impl Repair<'_> {
    /// Does the job.
    pub fn run(self, mut original: Model, origin: Origin, host: &dyn Host) -> Result<Outcome> {
        let mut model = original.clone();
        let options =
            StandardOptions { target: self.target, block_size: self.block_size, ..StandardOptions::default() };
        let repair = origin.blame(convert::to_standard(&mut model, &options))?;
        if let Some(size) = repair.block_size {
            settle_block_size(&mut original, size, host)?;
        }
        tell_of_gaps(&portability_to(&model, self.target), host);
        let staged = self.output.as_ref().map(|output| files::stage(&model, output)).transpose()?;
        let verify = |comparing: Comparing| -> Result<_> {
            let written = as_written(&model, staged.as_ref())?;
            let mut found = origin.blame(check::verify(&original, &written, &comparing(&original)?))?;
            if found.verdict == Verdict::Different {
                found.notes.push(match repair.block_size {
                    Some(_) => "if another CPU wrote the model, give its --block-size".into(),
                    None => "start from the model as it was exported, or allow the difference with --tolerance".into(),
                });
            }
            Ok(found)
        };
        let verification = self.verify.map(verify).transpose()?;
        let verdict = verification.as_ref().map(|found| found.verdict);
        let [nodes_before, nodes_after] = [&original, &model].map(|model| Census::of(model).nodes);
        let mut report = RepairReport {
            target: self.target,
            repair,
            nodes_before,
            nodes_after,
            verification,
            written: None,
            bytes: 0,
        };
        if let Some((staged, output)) = staged.zip(self.output.as_ref()).filter(|_| has_passed(verdict)) {
            let saved = commit(staged, host)?;
            (report.written, report.bytes) = (Some(output.display().to_string()), saved.bytes + saved.data_bytes);
        }
        Ok(Outcome { model, verdict, report: Box::new(report) })
    }
}
