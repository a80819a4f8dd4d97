//! The text of `portable`, with and without `--fix`.

use std::fmt;

use serde::Serialize;

use super::table::{Table, write_list};
use super::{byte_size, counted, operator_list, write_line};
use crate::check::{Verdict, Verification};
use crate::convert::Repair;
use crate::target::Portability;
use crate::target::{Consequence, Target};

const CHECKER: &str =
    "Passing onnx.checker proves nothing here: it accepts any operator in a domain that it does not know.";

fn version(version: Option<i64>) -> String {
    version.map_or("-".into(), |version| version.to_string())
}

impl fmt::Display for Portability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut domains = Table::new(["domain", "opset", "nodes"]);
        for domain in &self.domains {
            domains.row([domain.name.clone(), version(domain.version), domain.nodes.to_string()]);
        }
        writeln!(f, "{domains}")?;
        if self.target != Target::Any {
            return write_gaps(f, self);
        }
        if !self.operators.is_empty() {
            let mut operators = Table::new(["not standard", "nodes", "why"]);
            for found in &self.operators {
                operators.row([found.operator.clone(), found.nodes.to_string(), found.objection.to_string()]);
            }
            writeln!(f, "{operators}")?;
        }
        if let Some(size) = self.block_size {
            writeln!(f, "The layout has {size}.")?;
            writeln!(f, "On another kind of CPU, ONNX Runtime fails on it or silently gives wrong outputs.")?;
        }
        self.faults.iter().chain(&self.notes).try_for_each(|line| write_line!(f, "{line}"))?;
        let Some(needs) = self.needs() else {
            return writeln!(f, "Portable: every operator is standard at its opset.");
        };
        if !self.operators.is_empty() {
            writeln!(f, "{CHECKER}")?;
        }
        write_line!(f, "Not portable: it needs {needs}. `--fix -o OUT` tries to write standard ONNX.")
    }
}

/// The verdict for a named target.
fn write_gaps(f: &mut fmt::Formatter<'_>, found: &Portability) -> fmt::Result {
    for gap in &found.gaps {
        let fate = if gap.consequence == Consequence::Fails { "Will not run" } else { "Falls back to the CPU" };
        write_line!(f, "{fate}: {}.", gap.reason)?;
        write_list(f, &format!("  {}:", counted(gap.nodes.len(), "node", "nodes")), &gap.nodes)?;
    }
    if let Some(size) = found.block_size.filter(|_| found.target == Target::OrtCpu) {
        writeln!(f, "The layout has {size}, and needs {}.", size.cpu())?;
    }
    found.faults.iter().chain(&found.notes).try_for_each(|line| write_line!(f, "{line}"))?;
    let (runtime, fix) = (found.target.runtime(), "`--fix -o OUT` tries to decompose them.");
    match [Consequence::Fails, Consequence::FallsBack].map(|fate| found.nodes_that(fate)) {
        [0, _] if !found.portable => writeln!(f, "Not portable: {runtime} does not load the file."),
        [0, 0] => writeln!(f, "Portable: {runtime} has every operator."),
        [0, count] => writeln!(f, "Portable, with {} on the CPU. {fix}", counted(count, "node", "nodes")),
        [count, _] => writeln!(f, "Not portable: {runtime} lacks {}. {fix}", counted(count, "node", "nodes")),
    }
}

#[derive(Serialize)]
pub(crate) struct RepairReport {
    pub(crate) target: Target,
    #[serde(flatten)]
    pub(crate) repair: Repair,
    pub(crate) nodes_before: usize,
    pub(crate) nodes_after: usize,
    pub(crate) verification: Option<Verification>,
    /// `None` if the verification failed.
    pub(crate) written: Option<String>,
    pub(crate) bytes: u64,
}

impl fmt::Display for RepairReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.repair.replaced.is_empty() {
            true => writeln!(f, "Replaced: nothing")?,
            false => write_list(f, "Replaced:", &operator_list(&self.repair.replaced))?,
        }
        if let Some(size) = self.repair.block_size {
            writeln!(f, "Layout: read in {size}")?;
        }
        if !self.repair.dropped_imports.is_empty() {
            write_list(f, "Dropped imports:", &self.repair.dropped_imports)?;
        }
        writeln!(f, "Nodes: {} before, {} after", self.nodes_before, self.nodes_after)?;
        if let Some(verification) = &self.verification {
            writeln!(f, "\n{verification}")?;
        }
        match &self.written {
            Some(path) if self.target == Target::Any => {
                write_line!(f, "Wrote {path} ({}), which is standard ONNX", byte_size(self.bytes))
            }
            Some(path) => write_line!(f, "Wrote {path} ({}), for {}", byte_size(self.bytes), self.target.runtime()),
            None if self.verification.as_ref().is_none_or(|found| found.verdict == Verdict::Same) => Ok(()),
            None => writeln!(f, "Nothing was written."),
        }
    }
}
