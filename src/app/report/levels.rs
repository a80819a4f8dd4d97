//! The text of `levels`.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use super::table::{Table, write_list};
use super::verification::{difference, verdict, write_tolerances, write_trials};
use super::{magnitude, operator_list, write_line};
use crate::check::{LevelOutcome, Verdict};
use crate::ir::census::OpCounts;

#[derive(Serialize)]
pub(crate) struct LevelsReport {
    pub(crate) levels: Vec<LevelOutcome>,
}

impl fmt::Display for LevelsReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.overview())?;
        self.levels.iter().try_for_each(|outcome| write_operators(f, outcome))?;
        let verifications = || self.levels.iter().filter_map(|outcome| outcome.verification.as_ref());
        if let Some(first) = verifications().next() {
            writeln!(f)?;
            write_trials(f, first)?;
            write_tolerances(f, verifications().filter_map(|found| found.worst()))?;
        }
        let notes: IndexSet<_> = verifications().flat_map(|found| &found.notes).collect();
        notes.iter().try_for_each(|note| write_line!(f, "Note: {note}"))?;
        for outcome in &self.levels {
            if let Some(found) = outcome.verification.as_ref().filter(|found| found.verdict != Verdict::Same) {
                write_line!(f, "Level {}: {}", outcome.level, found.summary())?;
            }
        }
        let reasons: IndexSet<_> = self.levels.iter().filter_map(|outcome| outcome.unverified.as_ref()).collect();
        reasons.iter().try_for_each(|reason| writeln!(f, "\nNot compared: {reason}"))
    }
}

impl LevelsReport {
    fn overview(&self) -> Table {
        let has_ort = self.levels.iter().any(|outcome| outcome.ort.is_some());
        let is_verified = self.levels.iter().any(|outcome| outcome.verification.is_some());
        let mut headings = vec!["level", "nodes"];
        headings.extend(has_ort.then_some("ORT's nodes"));
        headings.extend(is_verified.then_some(["difference", "tolerance", "outputs"]).into_iter().flatten());
        let mut table = Table::new(headings.into_iter().chain(["portable", "domains"]));
        for outcome in &self.levels {
            let mut row = vec![outcome.level.to_string(), outcome.census.nodes.to_string()];
            row.extend(outcome.ort.as_ref().map(|ort| ort.nodes.to_string()));
            if is_verified {
                let worst = outcome.verification.as_ref().and_then(|found| found.worst());
                row.push(worst.map_or("-".into(), difference));
                row.push(worst.map_or("-".into(), |check| magnitude(check.tolerance.limit)));
                row.push(outcome.verdict().map_or("not compared", verdict).into());
            }
            row.push(if outcome.portability.portable { "yes" } else { "no" }.into());
            row.push(outcome.census.domains.iter().cloned().collect::<Vec<_>>().join(", "));
            table.row(row);
        }
        table
    }
}

fn write_operators(f: &mut fmt::Formatter<'_>, outcome: &LevelOutcome) -> fmt::Result {
    writeln!(f, "\n{}", outcome.level)?;
    let mut list = |label: &str, counts: &OpCounts| match counts.is_empty() {
        true => Ok(()),
        false => write_list(f, &format!("  {label:10}"), &operator_list(counts)),
    };
    list("operators", &outcome.census.operators)?;
    list("vanished", &outcome.vanished)?;
    list("appeared", &outcome.appeared)?;
    outcome.ort.as_ref().map_or(Ok(()), |ort| list("ORT's", &ort.operators))?;
    outcome.portability.needs().map_or(Ok(()), |needs| write_list(f, &format!("  {:10}", "needs"), &[needs]))
}
