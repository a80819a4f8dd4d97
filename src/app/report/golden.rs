//! The summary of `golden`.

use std::fmt;

use serde::Serialize;

use super::{counted, write_line};
use crate::check::golden::Outcome;
use crate::runtimes::Engine;
use crate::support::printable::lines;

#[derive(Serialize)]
pub(crate) struct GoldenReport {
    pub(crate) oracles: Vec<Engine>,
    pub(crate) cases: Vec<Outcome>,
}

impl GoldenReport {
    pub(crate) fn failed(&self) -> usize {
        self.cases.iter().filter(|case| !case.failures.is_empty()).count()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = if self.failures.is_empty() { "ok" } else { "FAILED" };
        write_line!(f, "{status} {}{}", self.path.display(), if self.blessed { " (blessed)" } else { "" })?;
        self.failures.iter().try_for_each(|failure| writeln!(f, "  {}", lines(failure).replace('\n', "\n    ")))
    }
}

impl fmt::Display for GoldenReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut notable = self.cases.iter().filter(|case| case.blessed || !case.failures.is_empty());
        notable.try_for_each(|case| write!(f, "{case}"))?;
        let oracles = self.oracles.iter().map(Engine::to_string).collect::<Vec<_>>().join(" and ");
        let (passed, cases) = (self.cases.len() - self.failed(), counted(self.cases.len(), "case", "cases"));
        writeln!(f, "{passed} of {cases} passed, with numbers checked under {oracles}")
    }
}
