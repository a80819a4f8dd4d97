//! `graphwright passes`

use std::fmt;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::args::PassArgs;
use super::{Console, Status};
use crate::app::jobs;
use crate::app::report::with_catalogue;
use crate::check::golden::compare_or_bless;
use crate::error::{Context, Result};
use crate::passes::Level;

#[derive(Args)]
pub(super) struct Passes {
    /// Describe this pass, with its counterparts elsewhere and an example
    name: Option<String>,
    /// List the passes in the order in which they run, each with what it does
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// The level at which to say which passes are on
    #[arg(long, default_value = "basic")]
    level: Level,
    /// Check that the catalogue in this Markdown page is current
    #[arg(long, value_name = "PAGE", hide = true, conflicts_with = "name")]
    catalogue: Option<PathBuf>,
    /// Write the catalogue instead of checking it
    #[arg(long, hide = true, requires = "catalogue")]
    bless: bool,
    #[command(flatten)]
    passes: PassArgs,
}

impl Passes {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        if let Some(page) = &self.catalogue {
            return check_catalogue(console, page, self.bless).context(|| page.display());
        }
        console.report(&jobs::list_passes(self.name.as_deref(), &self.passes.options(self.level), self.all)?)?;
        Ok(Status::Yes)
    }
}

/// How a page differs from the catalogue.
#[derive(Serialize)]
struct Stale {
    difference: String,
}

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.difference)
    }
}

fn check_catalogue(console: &Console, page: &Path, bless: bool) -> Result<Status> {
    let current = with_catalogue(&std::fs::read_to_string(page)?.replace("\r\n", "\n"))?;
    match compare_or_bless(page, &current, bless)? {
        Some(difference) if !bless => {
            console.report(&Stale { difference })?;
            console.tell("error", "the catalogue is out of date; --bless writes it");
            Ok(Status::No)
        }
        _ => Ok(Status::Yes),
    }
}
