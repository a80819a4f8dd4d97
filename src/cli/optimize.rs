//! `graphwright optimize`

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::args::{CheckArgs, PassArgs};
use super::convert_args::{HalfArgs, InterfaceArgs};
use super::study::StudyArgs;
use super::{Console, Status};
use crate::check::{self, Census};
use crate::convert::{self, OpsetChange};
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::passes::{self, Level};
use crate::report::OptimizationReport;

#[derive(Args)]
#[command(mut_group("CheckArgs", |group| group.requires("comparing")))]
#[command(group = ArgGroup::new("comparing").args(["verify", "fp16", "dynamic_batch"]).multiple(true))]
pub(super) struct Optimize {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write the result; it may be the model itself
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// disable, basic, extended or all; beyond basic the result needs ONNX Runtime's operators
    #[arg(long, default_value = "basic")]
    level: Level,
    /// Convert to this version of ONNX's operator set first, from 7 up; a newer one lets `basic` fuse more
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Compare the answers with the original's; unless they are the same, write nothing and find the rewrite at fault
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    interface: InterfaceArgs,
    #[command(flatten)]
    half: HalfArgs,
    #[command(flatten)]
    check: CheckArgs,
    #[command(flatten)]
    study: StudyArgs,
}

impl Optimize {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let mut model = console.load(&self.model)?;
        let (before, place) = (Census::of(&model), || self.model.display());
        let batches = self.interface.apply(&mut model, |fixed| self.check.clone().options(fixed)).context(place)?;
        let half = self.half.options();
        let compares = self.verify || half.is_some();
        let reference = if compares { Some((model.clone(), self.check.options(&model)?)) } else { None };

        let options = self.passes.options(self.level);
        let converted = self.opset.map(|opset| to_opset(&mut model, opset, &options, console));
        let converted = converted.transpose().context(place)?;
        // Bisection replays the passes alone.
        let start = (self.verify && converted.is_some()).then(|| model.clone());
        self.study.dump(console, &model, &options)?;
        let (record, halving) = match half {
            Some(half) => {
                let (record, halving) = convert::optimize_to_half(&mut model, &options, &half).context(place)?;
                (record, Some(halving))
            }
            None => (passes::optimize(&mut model, &options).context(place)?, None),
        };
        record.hints.iter().for_each(|hint| console.tell("hint", hint));

        let mut report = OptimizationReport::new(before, Census::of(&model), check::portability(&model), &record);
        (report.batches_checked, report.opset, report.fp16) = (batches, converted, halving);
        if let Some((original, comparing)) = reference {
            let comparable = convert::with_interface_of(&original, &model)?;
            let verified = check::verify(&original, &comparable, &comparing).context(place);
            if self.verify {
                let start = start.as_ref().unwrap_or(&original);
                report.bisection = self.study.bisect(console, &verified, start, &options, &comparing)?;
            }
            match verified {
                Err(error) if !self.verify => console.tell("warning", format!("the error was not measured: {error}")),
                found => report.verification = Some(found?),
            }
        }
        let verdict = report.verification.as_ref().filter(|_| self.verify).map(|found| found.verdict);
        let status = verdict.map_or(Status::Yes, Status::from);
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

pub(super) fn to_opset(
    model: &mut Model,
    opset: i64,
    options: &passes::Options,
    console: &Console,
) -> Result<OpsetChange> {
    // An older opset may need as a constant what is so far an input with a default.
    if options.freeze_initializers {
        model.freeze_defaults();
    }
    let change = convert::to_opset(model, opset)?;
    change.warnings.iter().for_each(|warning| console.tell("warning", warning));
    Ok(change)
}
