//! The summary of `optimize`.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::proof::{write_proof, write_refutation};
use super::table::{Table, write_list};
use super::{byte_size, counted, write_line};
use crate::Saved;
use crate::check::{Bisection, Verification};
use crate::convert::{Halving, Kept, OpsetChange};
use crate::ir::census::Census;
use crate::prove::Proof;
use crate::rewrite::Record;
use crate::target::Portability;
use crate::tune::Tuning;

#[derive(Serialize)]
pub(crate) struct OptimizationReport {
    before: Census,
    after: Census,
    pub(crate) portability: Portability,
    pub(crate) opset: Option<OpsetChange>,
    /// What each pass did, in the order in which they first spoke.
    passes: IndexMap<String, Activity>,
    hints: Vec<String>,
    /// The sizes at which a dynamic batch gave the original's outputs.
    pub(crate) batches_checked: Vec<usize>,
    pub(crate) fp16: Option<Halving>,
    pub(crate) budget: Option<super::HalfBudgetReport>,
    pub(crate) tuning: Option<Tuning>,
    pub(crate) proof: Option<Proof>,
    /// Where the case of a refuted rewrite was written.
    #[serde(skip)]
    pub(crate) case_file: Option<PathBuf>,
    pub(crate) verification: Option<Verification>,
    /// The rewrite at fault, if the verification failed.
    pub(crate) bisection: Option<Bisection>,
    /// Whether a check was asked for, and failed.
    #[serde(skip)]
    pub(crate) is_rejected: bool,
    /// Empty if a check failed.
    written: Vec<WrittenFile>,
}

#[derive(Default, Serialize)]
struct Activity {
    rewrites: usize,
    declines: usize,
}

#[derive(Serialize)]
pub(super) struct WrittenFile {
    path: String,
    bytes: u64,
}

impl WrittenFile {
    /// A model's file, and its data file if it has one.
    pub(super) fn of(path: PathBuf, saved: Saved) -> impl Iterator<Item = WrittenFile> {
        let files = std::iter::once((path, saved.bytes)).chain(saved.data_file.map(|data| (data, saved.data_bytes)));
        files.map(|(path, bytes)| WrittenFile { path: path.display().to_string(), bytes })
    }
}

impl fmt::Display for WrittenFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_line!(f, "Wrote {} ({})", self.path, byte_size(self.bytes))
    }
}

impl OptimizationReport {
    pub(crate) fn new(before: Census, after: Census, portability: Portability, record: &Record) -> OptimizationReport {
        let mut passes = IndexMap::<_, Activity>::new();
        record.rewrites.iter().for_each(|rewrite| passes.entry(rewrite.pass.clone()).or_default().rewrites += 1);
        record.declines.iter().for_each(|decline| passes.entry(decline.pass.clone()).or_default().declines += 1);
        OptimizationReport {
            before,
            after,
            portability,
            opset: None,
            passes,
            hints: record.hints.clone(),
            batches_checked: Vec::new(),
            fp16: None,
            budget: None,
            tuning: None,
            proof: None,
            case_file: None,
            verification: None,
            bisection: None,
            is_rejected: false,
            written: Vec::new(),
        }
    }

    pub(crate) fn wrote(&mut self, path: PathBuf, saved: Saved) {
        self.written.extend(WrittenFile::of(path, saved));
    }

    fn changes(&self) -> Table {
        let mut table = Table::new(["operator", "before", "after"]);
        for name in self.before.operators.keys().chain(self.after.operators.keys()).collect::<BTreeSet<_>>() {
            let [before, after] = [&self.before, &self.after].map(|census| *census.operators.get(name).unwrap_or(&0));
            if before != after {
                table.row([name.clone(), before.to_string(), after.to_string()]);
            }
        }
        table.row(["all nodes".into(), self.before.nodes.to_string(), self.after.nodes.to_string()]);
        table
    }
}

impl fmt::Display for OptimizationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.changes())?;
        if let Some(change) = &self.opset {
            let OpsetChange { from, to, ir_version, .. } = change;
            let folded = if change.folded_first { ", after inlining and folding" } else { "" };
            writeln!(f, "Opset: {from} to {to} (IR version {ir_version}){folded}")?;
            let adapted: Vec<_> = change.adapted.iter().map(|(name, count)| format!("{name} x{count}")).collect();
            if !adapted.is_empty() {
                write_list(f, "Adapted:", &adapted)?;
            }
        }
        let fired = self.passes.iter().filter(|(_, activity)| activity.rewrites > 0);
        let fired: Vec<_> = fired.map(|(name, activity)| format!("{name} x{}", activity.rewrites)).collect();
        match fired.is_empty() {
            true => writeln!(f, "Rewrites: none")?,
            false => write_list(f, "Rewrites:", &fired)?,
        }
        let [before, after] = [&self.before, &self.after].map(|census| byte_size(census.weight_bytes as u64));
        writeln!(f, "Weights: {before} before, {after} after")?;
        let new_domains = self.after.domains.difference(&self.before.domains).filter(|domain| *domain != "ai.onnx");
        let new_domains: Vec<_> = new_domains.cloned().collect();
        if !new_domains.is_empty() {
            write_list(f, "The result needs a runtime that has:", &new_domains)?;
        }
        if !self.batches_checked.is_empty() {
            let sizes: Vec<_> = self.batches_checked.iter().map(usize::to_string).collect();
            writeln!(f, "The dynamic batch gives the original's outputs at sizes {}.", sizes.join(" and "))?;
        }
        self.fp16.iter().try_for_each(|summary| write_half_summary(f, summary))?;
        self.budget.iter().try_for_each(|budget| write!(f, "\n{budget}"))?;
        if let Some(tuning) = &self.tuning {
            write!(f, "\n{tuning}")?;
        }
        if let Some(proof) = &self.proof {
            write_proof(f, proof)?;
            proof.refutation.iter().try_for_each(|found| write_refutation(f, found, self.case_file.as_deref()))?;
        }
        if let Some(verification) = &self.verification {
            writeln!(f, "\n{verification}")?;
        }
        if let Some(bisection) = &self.bisection {
            writeln!(f, "{bisection}")?;
        }
        if self.is_rejected {
            writeln!(f, "Nothing was written.")?;
        }
        self.written.iter().try_for_each(|file| write!(f, "{file}"))
    }
}

fn write_half_summary(f: &mut fmt::Formatter<'_>, summary: &Halving) -> fmt::Result {
    writeln!(
        f,
        "In float16: {}, with {}",
        counted(summary.converted, "node", "nodes"),
        counted(summary.casts, "Cast", "Casts")
    )?;
    let explain = |(reason, count): (&Kept, &usize)| match reason {
        Kept::Requested => format!("{count} on request"),
        Kept::Unsupported => format!("{count} not known to take float16"),
        Kept::Sensitive => format!("{count} sensitive"),
        Kept::OutOfRange => format!("{count} for constants out of range"),
        Kept::FewerCasts => format!("{count} to save Casts"),
    };
    let kept: Vec<String> = summary.kept.iter().map(explain).collect();
    if kept.is_empty() { Ok(()) } else { write_list(f, "In float32:", &kept) }
}
