//! The text of `verify`.

use std::fmt;

use indexmap::{IndexMap, IndexSet};

use super::table::{Table, write_list};
use super::{counted, magnitude, write_line};
use crate::check::{Bisection, OutputCheck, Trial, Verdict, Verification};

/// A decoder has dozens of outputs, and a sequence may have thousands; the worst ones are shown.
const SHOWN_OUTPUTS: usize = 16;

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.trials.is_empty() {
            write_trials(f, self)?;
        }
        if let Some(placement) = &self.placement {
            write!(f, "The reference ran on the CPU. In the model under test:\n{placement}")?;
        }
        let mut worst = IndexMap::<&str, &OutputCheck>::new();
        for check in self.checks() {
            let kept = worst.entry(&check.name).or_insert(check);
            if check.cmp_severity(kept).is_gt() {
                *kept = check;
            }
        }
        if worst.len() > SHOWN_OUTPUTS {
            worst.sort_by(|_, a, _, b| b.cmp_severity(a));
        }
        let mut table = Table::new(["output", "type", "difference", "tolerance", "verdict"]);
        for check in worst.values().take(SHOWN_OUTPUTS) {
            let (name, dtype, limit) = (check.name.clone(), check.dtype.clone(), magnitude(check.tolerance.limit));
            table.row([name, dtype, difference(check), limit, verdict(check.verdict).into()]);
        }
        if !worst.is_empty() {
            write!(f, "\n{table}")?;
        }
        if worst.len() > SHOWN_OUTPUTS {
            writeln!(f, "and {} that fare no worse", counted(worst.len() - SHOWN_OUTPUTS, "output", "outputs"))?;
        }
        writeln!(f)?;
        write_tolerances(f, worst.values().copied().take(SHOWN_OUTPUTS))?;
        self.notes.iter().try_for_each(|note| write_line!(f, "Note: {note}"))?;
        write_line!(f, "Result: {}", self.summary())
    }
}

/// A longer case is only offered.
const SHOWN_CASE_LINES: usize = 24;

/// Whether a case is short, and no name in it has a line break.
pub(super) fn can_be_shown(case: &str) -> bool {
    let closes_its_quotes =
        |line: &str| line.replace(r"\\", "").replace(r#"\""#, "").matches('"').count().is_multiple_of(2);
    case.lines().count() <= SHOWN_CASE_LINES
        && case.len() <= 100 * SHOWN_CASE_LINES
        && case.lines().all(closes_its_quotes)
}

impl fmt::Display for Bisection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line!(f, "{}", self.summary())?;
        writeln!(
            f,
            "--skip {} leaves the pass out, and --stop-after {} stops short of it.",
            self.pass,
            self.rewrite - 1
        )?;
        match &self.case {
            Some(case) if can_be_shown(case) => {
                write!(f, "This golden case shows the same fault; --save-case FILE writes it.\n\n{case}")
            }
            Some(_) => writeln!(f, "A golden case shows the same fault; --save-case FILE writes it."),
            None => writeln!(f, "No small part of the graph shows the fault by itself."),
        }
    }
}

pub(super) fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Same => "same",
        Verdict::Blank => "nothing to compare",
        Verdict::Unstable => "too sensitive to tell",
        Verdict::Varies => "varies between runs",
        Verdict::Different => "DIFFERENT",
    }
}

pub(super) fn difference(check: &OutputCheck) -> String {
    if check.verdict == Verdict::Varies { "-".into() } else { magnitude(check.difference.size) }
}

/// Names the engine and the sizes that it ran.
pub(super) fn write_trials(f: &mut fmt::Formatter<'_>, found: &Verification) -> fmt::Result {
    writeln!(f, "Compared on {}, with {} of inputs", found.engine, counted(found.trials.len(), "set", "sets"))?;
    let distinct: IndexSet<Vec<String>> = found.trials.iter().map(describe).filter(|items| !items.is_empty()).collect();
    distinct.iter().try_for_each(|items| write_list(f, " ", items))
}

fn describe(trial: &Trial) -> Vec<String> {
    let mut items: Vec<String> = match trial.sizes.is_empty() {
        true => trial.shapes.iter().map(|(name, shape)| format!("{name} {shape:?}")).collect(),
        false => trial.sizes.iter().map(|(name, size)| format!("{name}={size}")).collect(),
    };
    items.extend(trial.purpose.clone());
    items
}

/// States each tolerance once, with its reason.
pub(super) fn write_tolerances<'a>(
    f: &mut fmt::Formatter<'_>,
    checks: impl Iterator<Item = &'a OutputCheck>,
) -> fmt::Result {
    let state = |check: &OutputCheck| {
        format!("Tolerance {} for {}: {}", magnitude(check.tolerance.limit), check.dtype, check.tolerance.reason)
    };
    checks.map(state).collect::<IndexSet<_>>().iter().try_for_each(|line| write_line!(f, "{line}"))
}
