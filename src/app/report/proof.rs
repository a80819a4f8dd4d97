//! The verdicts of `--prove`.

use std::fmt;
use std::path::Path;

use super::table::write_list;
use super::verification::can_be_shown;
use super::write_line;
use crate::prove::{Counts, Proof, Refutation};

/// The counts, and the passes whose rewrites were not all proved.
pub(super) fn write_proof(f: &mut fmt::Formatter<'_>, proof: &Proof) -> fmt::Result {
    writeln!(f, "Proof: {}", proof.counts)?;
    let list = |count: fn(&Counts) -> usize| -> Vec<String> {
        let passes = proof.passes.iter().filter(|(_, counts)| count(counts) > 0);
        passes.map(|(pass, counts)| format!("{pass} x{}", count(counts))).collect()
    };
    let lists = [("Only tested:", list(|counts| counts.tested)), ("Skipped:", list(|counts| counts.skipped))];
    lists.iter().filter(|(_, passes)| !passes.is_empty()).try_for_each(|(label, passes)| write_list(f, label, passes))
}

/// The counterexample, and its case unless that has been written to a file.
pub(super) fn write_refutation(
    f: &mut fmt::Formatter<'_>,
    refutation: &Refutation,
    file: Option<&Path>,
) -> fmt::Result {
    writeln!(f)?;
    write_line!(f, "{refutation}")?;
    write_line!(f, "--skip {} leaves the pass out.", refutation.pass)?;
    match (file, &refutation.case) {
        (Some(file), _) => write_line!(f, "The golden case in {} shows the same fault.", file.display()),
        (None, Some(case)) if can_be_shown(case) => write!(f, "This golden case shows the same fault.\n\n{case}"),
        (None, Some(_)) => writeln!(f, "A golden case shows the same fault; --save-case FILE writes it."),
        (None, None) => writeln!(f, "No part of the graph shows the fault by itself."),
    }
}
