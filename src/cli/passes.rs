//! `graphwright passes`

use clap::Args;

use super::{Console, Status};
use crate::error::Result;
use crate::passes::{self, Level};
use crate::report::PassesReport;

#[derive(Args)]
pub(super) struct Passes {
    /// Show only this pass
    name: Option<String>,
    /// Show only the passes that run at this level
    #[arg(long, default_value = "all", conflicts_with = "name")]
    level: Level,
}

impl Passes {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        console.report(&match &self.name {
            Some(name) => PassesReport::new(std::iter::once(passes::find(name)?)),
            None => PassesReport::new(passes::all().filter(|pass| passes::level_of(pass) <= self.level)),
        })?;
        Ok(Status::Yes)
    }
}
