//! `graphwright diff`

use std::path::PathBuf;

use clap::Args;

use super::{Console, Status};
use crate::app::report::DiffReport;
use crate::check;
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
        let found = check::diff(&before, &after);
        let status = if found.is_empty() { Status::Yes } else { Status::No };
        console.report(&DiffReport::new(&before, &after, found, self.all || console.json))?;
        Ok(status)
    }
}
