//! `graphwright explain`

use std::path::PathBuf;

use clap::Args;

use super::args::PassArgs;
use super::{Console, Status};
use crate::app::jobs::{self, Origin};
use crate::error::Result;
use crate::passes::{Level, Options};

#[derive(Args)]
pub(super) struct Explain {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Follow a node of the model or of the result, given by its name or an output's; `*` stands for any text
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Show only what this pass did and declined
    #[arg(long, value_name = "NAME")]
    pass: Option<String>,
    /// List every rewrite and declined match, not one of each kind
    #[arg(long)]
    all: bool,
    /// Check each rewrite by itself, and show whether it is proved, tested, skipped or refuted
    #[arg(long)]
    prove: bool,
    /// disable, basic, extended or all
    #[arg(long, default_value = "basic")]
    level: Level,
    /// Convert the model to this opset first
    #[arg(long, value_name = "N")]
    opset: Option<i64>,
    #[command(flatten)]
    passes: PassArgs,
}

impl Explain {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let passes = Options { prove: self.prove, ..self.passes.options(self.level) };
        let job = jobs::Explain { opset: self.opset, passes, node: self.node, pass: self.pass, shows_all: self.all };
        let explanation = job.run(console.load(&self.model)?, Origin(Some(&self.model)), console)?;
        console.report(&explanation)?;
        Ok(if explanation.has_refutation() { Status::No } else { Status::Yes })
    }
}
