//! The verdicts on each level, for the page and for the terminal.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use super::level::LevelView;
use crate::app::report::byte_size;
use crate::app::report::table::Table;
use crate::app::report::verification::verdict;
use crate::app::report::write_line;
use crate::check::{LevelOutcome, Verdict, Verification};
use crate::ir::census::Census;
use crate::passes::Level;
use crate::prove::{Proof, Refutation};
use crate::target::Portability;

#[derive(Serialize)]
pub(crate) struct LevelSummary {
    level: Level,
    #[serde(flatten)]
    census: Census,
    rewrites: usize,
    /// The changed regions, and how many kinds of them there are.
    changes: usize,
    distinct_changes: usize,
    verification: Option<Verification>,
    unverified: Option<String>,
    proof: Option<Proof>,
    portability: Portability,
}

/// A summary in the page's words.
#[derive(Serialize)]
pub(super) struct Wording {
    verification: Option<String>,
    proof: Option<String>,
    refutation: Option<String>,
    needs: Option<String>,
    objections: Vec<String>,
    weights: String,
}

impl LevelSummary {
    pub(super) fn of(outcome: LevelOutcome, view: &LevelView) -> LevelSummary {
        LevelSummary {
            level: outcome.level,
            census: outcome.census,
            rewrites: view.rewrites.len(),
            changes: view.changes.iter().map(|group| group.scenes.len()).sum(),
            distinct_changes: view.changes.len(),
            verification: outcome.verification,
            unverified: outcome.unverified,
            proof: view.proof.clone(),
            portability: outcome.portability,
        }
    }

    pub(crate) fn verdict(&self) -> Option<Verdict> {
        self.verification.as_ref().map(|verification| verification.verdict)
    }

    pub(crate) fn refutation(&self) -> Option<&Refutation> {
        self.proof.as_ref()?.refutation.as_ref()
    }

    pub(super) fn nodes(&self) -> usize {
        self.census.nodes
    }

    pub(super) fn wording(&self) -> Wording {
        Wording {
            verification: self.verification.as_ref().map(Verification::summary),
            proof: self.proof.as_ref().map(|proof| proof.counts.to_string()),
            refutation: self.refutation().map(Refutation::to_string),
            needs: self.portability.needs(),
            objections: self.portability.operators.iter().map(|found| found.objection.to_string()).collect(),
            weights: byte_size(self.census.weight_bytes as u64),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct WrittenFile {
    pub(crate) path: String,
    pub(crate) format: super::Format,
    pub(crate) bytes: u64,
}

/// What `report` prints.
#[derive(Serialize)]
pub(crate) struct PageReport<'a> {
    pub(crate) levels: &'a [LevelSummary],
    pub(crate) written: Vec<WrittenFile>,
}

impl fmt::Display for PageReport<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["level", "nodes", "rewrites", "outputs", "portable"]);
        for summary in self.levels {
            table.row([
                summary.level.to_string(),
                summary.census.nodes.to_string(),
                summary.rewrites.to_string(),
                summary.verdict().map_or("not compared", verdict).into(),
                summary.portability.needs().map_or("yes".into(), |needs| format!("no: needs {needs}")),
            ]);
        }
        writeln!(f, "{table}")?;
        for summary in self.levels {
            if let Some(proof) = summary.proof.as_ref().filter(|_| summary.level > Level::Disable) {
                writeln!(f, "Proof at level {}: {}", summary.level, proof.counts)?;
                proof.refutation.iter().try_for_each(|refutation| write_line!(f, "{refutation}"))?;
            }
            if let Some(found) = summary.verification.as_ref().filter(|found| found.verdict != Verdict::Same) {
                write_line!(f, "Level {}: {}", summary.level, found.summary())?;
            }
        }
        let reasons: IndexSet<_> = self.levels.iter().filter_map(|summary| summary.unverified.as_ref()).collect();
        reasons.iter().try_for_each(|reason| write_line!(f, "Not compared: {reason}"))?;
        self.written.iter().try_for_each(|file| write_line!(f, "Wrote {} ({})", file.path, byte_size(file.bytes)))
    }
}
