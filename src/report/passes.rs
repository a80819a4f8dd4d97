//! The list of `passes`.

use std::fmt;

use serde::Serialize;

use super::table::Table;
use crate::passes::{Level, level_of};
use crate::rewrite::Pass;

#[derive(Serialize)]
pub(crate) struct PassesReport {
    passes: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: &'static str,
    level: Level,
    exact: bool,
    summary: &'static str,
}

impl PassesReport {
    pub(crate) fn new(passes: impl Iterator<Item = &'static Pass>) -> PassesReport {
        let entry = |pass: &'static Pass| Entry {
            name: pass.name,
            level: level_of(pass),
            exact: pass.exact,
            summary: pass.summary,
        };
        PassesReport { passes: passes.map(entry).collect() }
    }
}

impl fmt::Display for PassesReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["pass", "from level", "exact", "what it does"]);
        for &Entry { name, level, exact, summary } in &self.passes {
            table.row([name, level.name(), if exact { "yes" } else { "no" }, summary].map(str::to_owned));
        }
        write!(f, "{table}")
    }
}
