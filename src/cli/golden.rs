//! `graphwright golden`

use std::path::PathBuf;

use clap::Args;

use super::{Console, Status};
use crate::check::Engine;
use crate::check::golden::{Harness, find_cases};
use crate::error::Result;
use crate::report::GoldenReport;

#[derive(Args)]
pub(super) struct Golden {
    /// Folders of cases, or single .onnxtxt cases
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Write each case's expected graph instead of comparing with it
    #[arg(long)]
    bless: bool,
    /// The oracles that check the numbers [default: ort, and tract if this build has it]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    engine: Vec<Engine>,
}

impl Golden {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let mut oracles = self.engine;
        if oracles.is_empty() {
            oracles.push(Engine::Ort);
            oracles.extend(cfg!(feature = "tract").then_some(Engine::Tract));
        }
        let mut harness = Harness::new(&oracles)?;
        harness.bless = self.bless;
        let mut cases = Vec::new();
        for path in &self.paths {
            cases.extend(find_cases(path)?.iter().map(|case| harness.check(case)));
        }
        let report = GoldenReport { oracles, cases };
        console.report(&report)?;
        Ok(if report.failed() == 0 { Status::Yes } else { Status::No })
    }
}
