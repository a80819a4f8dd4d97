//! `graphwright golden`

use std::path::PathBuf;

use clap::Args;

use super::{Console, Status};
use crate::app::report::GoldenReport;
use crate::check::golden::Harness;
use crate::error::Result;
use crate::passes::{self, Level};
use crate::runtimes::Engine;

#[derive(Args)]
pub(super) struct Golden {
    /// Folders, or single files: .onnx models and .onnxtxt cases
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Write each model's snapshot and each case's expected graph instead of comparing with it
    #[arg(long)]
    bless: bool,
    /// The oracles that check the numbers [default: ort, and tract if this build has it]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    engine: Vec<Engine>,
    /// Optimize .onnx models at this level; --bless stores it [default: the stored one, at first basic]
    #[arg(long)]
    level: Option<Level>,
    /// Run only these passes on .onnx models; --bless stores them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Vec<String>,
    /// Leave these passes out for .onnx models; --bless stores them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    skip: Vec<String>,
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
        harness.overrides.extend(self.level.map(|level| ("level".into(), level.to_string())));
        for (key, names) in [("passes", self.passes), ("skip", self.skip)] {
            names.iter().try_for_each(|name| passes::find(name).map(drop))?;
            harness.overrides.extend((!names.is_empty()).then(|| (key.into(), names.join(", "))));
        }
        let mut cases = Vec::new();
        for path in &self.paths {
            cases.extend(harness.check_all(path)?);
        }
        let report = GoldenReport { oracles, cases };
        console.report(&report)?;
        Ok(if report.failed() == 0 { Status::Yes } else { Status::No })
    }
}
