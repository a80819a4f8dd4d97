//! `graphwright optimize`

use std::path::PathBuf;

use clap::Args;

use super::args::{CheckArgs, PassArgs};
use super::{Console, Status};
use crate::check::{self, Census};
use crate::error::{Context, Result};
use crate::passes::{self, Level};
use crate::report::OptimizationReport;

#[derive(Args)]
#[command(mut_group("CheckArgs", |group| group.requires("verify")))]
pub(super) struct Optimize {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write the result; it may be the model itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// disable, basic, extended or all; beyond basic the result needs ONNX Runtime's operators
    #[arg(long, default_value = "basic")]
    level: Level,
    /// Compare the result's answers with the original's, and write nothing unless they are the same
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    check: CheckArgs,
}

impl Optimize {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let mut model = console.load(&self.model)?;
        let reference = if self.verify { Some((model.clone(), self.check.options(&model)?)) } else { None };
        let before = Census::of(&model);
        let record = passes::optimize(&mut model, &self.passes.options(self.level)).context(|| self.model.display())?;
        record.hints.iter().for_each(|hint| console.tell("hint", hint));

        let mut report = OptimizationReport::new(before, Census::of(&model), check::portability(&model), &record);
        if let Some((original, options)) = reference {
            report.verification = Some(check::verify(&original, &model, &options).context(|| self.model.display())?);
        }
        let status = report.verification.as_ref().map_or(Status::Yes, |found| found.verdict.into());
        if status == Status::Yes {
            let saved = crate::save(&model, &self.output)?;
            saved.warnings.iter().for_each(|warning| console.tell("warning", warning));
            if let Some(needs) = report.portability.needs() {
                let advice = "`graphwright portable` says why";
                console
                    .tell("warning", format!("{} is not portable: it needs {needs}; {advice}", self.output.display()));
            }
            report.wrote(self.output, saved);
        }
        console.report(&report)?;
        Ok(status)
    }
}
