//! `graphwright diff`

use std::path::PathBuf;

use clap::Args;

use super::{Console, Status};
use crate::app::jobs;
use crate::error::Result;

#[derive(Args)]
pub(super) struct Diff {
    /// The earlier model
    before: PathBuf,
    /// The later model
    after: PathBuf,
    /// List every changed region in full, not one of each kind
    #[arg(long)]
    all: bool,
}

impl Diff {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let (before, after) = (console.load(&self.before)?, console.load(&self.after)?);
        let (report, are_same) = jobs::diff(&before, &after, self.all || console.json);
        console.report(&report)?;
        Ok(if are_same { Status::Yes } else { Status::No })
    }
}
