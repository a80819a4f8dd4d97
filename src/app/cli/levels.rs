//! `graphwright levels`

use std::path::PathBuf;

use clap::Args;

use super::args::{CheckArgs, PassArgs};
use super::{Console, Status};
use crate::app::report::LevelsReport;
use crate::check::{self, LevelOutcome, LevelsOptions};
use crate::error::{Context, Result};
use crate::passes::Level;
use crate::runtimes::Engine;

#[derive(Args)]
pub(super) struct Levels {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Set ONNX Runtime's own result beside each level
    #[arg(long)]
    ort: bool,
    /// Only count nodes; do not run the model
    #[arg(long, conflicts_with = "CheckArgs")]
    no_verify: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    check: CheckArgs,
}

impl Levels {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        if self.ort {
            Engine::Ort.require()?;
        }
        let model = console.load(&self.model)?;
        let verify = (!self.no_verify).then(|| self.check.options(&model)).transpose()?;
        let options = LevelsOptions { passes: self.passes.options(Level::All), verify, ort: self.ort };
        let levels = check::levels(&model, &options).context(|| self.model.display())?;

        let worst = levels.iter().filter_map(LevelOutcome::verdict).max().map_or(Status::Yes, Status::from);
        let is_incomplete = levels.iter().any(|outcome| outcome.unverified.is_some());
        console.report(&LevelsReport { levels })?;
        Ok(if worst == Status::Yes && is_incomplete { Status::Failed } else { worst })
    }
}
