//! `graphwright report`

use std::path::PathBuf;

use clap::Args;

use super::args::{CheckArgs, PassArgs};
use super::{Console, Status};
use crate::app::jobs::{Comparing, Draw, Origin};
use crate::error::Result;
use crate::passes::{Level, Options};

#[derive(Args)]
pub(super) struct Report {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write: a page (.html), a picture (.svg) or a Graphviz file (.dot); may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    pub(super) output: Vec<PathBuf>,
    /// The level that a picture shows, and at which the page opens: disable, basic, extended or all
    #[arg(long, default_value_t = Level::Basic)]
    level: Level,
    /// Convert the model to this opset first
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    /// Do not run the model
    #[arg(long, conflicts_with = "CheckArgs")]
    no_verify: bool,
    /// Do not measure the time of each node
    #[arg(long)]
    no_times: bool,
    /// Check each rewrite by itself, and show whether it is proved, tested, skipped or refuted
    #[arg(long)]
    prove: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    check: CheckArgs,
}

impl Report {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let comparing: Comparing = &|model| self.check.clone().options(model);
        let job = Draw {
            name: self.model.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            outputs: self.output,
            level: self.level,
            opset: self.opset,
            passes: Options { prove: self.prove, ..self.passes.options(Level::All) },
            verify: (!self.no_verify).then_some(comparing),
            times: !self.no_times,
        };
        let ((), differs) =
            job.run(console.load(&self.model)?, Origin(Some(&self.model)), console, |report| console.report(report))?;
        Ok(if differs { Status::No } else { Status::Yes })
    }
}
