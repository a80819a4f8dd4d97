//! Adding up the outcomes of a run.

use std::collections::BTreeMap;
use std::fmt;

use graphwright::passes;

use crate::sample::is_mutant;
use crate::worker::Outcome;

/// The counts of a run. Each is a number of graphs.
#[derive(Default)]
pub struct Tally {
    pub accepted: u64,
    mutants: u64,
    refused: u64,
    rules: BTreeMap<(String, usize), u64>,
    remarks: BTreeMap<String, u64>,
    /// The seeds that fail, by kind.
    pub failures: BTreeMap<String, Vec<u64>>,
}

impl Tally {
    pub fn add(&mut self, seed: u64, outcome: Outcome) {
        self.accepted += u64::from(outcome.accepted);
        self.mutants += u64::from(outcome.accepted && is_mutant(seed));
        self.refused += u64::from(!outcome.accepted);
        outcome.rules.into_iter().for_each(|rule| *self.rules.entry(rule).or_default() += 1);
        outcome.remarks.into_iter().for_each(|remark| *self.remarks.entry(remark).or_default() += 1);
        if let Some(finding) = outcome.finding {
            self.failures.entry(finding.kind).or_default().push(seed);
        }
    }

    /// The number of graphs that failed.
    pub fn failed(&self) -> usize {
        self.failures.values().map(Vec::len).sum()
    }

    fn count(&self, pass: &str, rule: usize) -> u64 {
        self.rules.get(&(pass.to_owned(), rule)).copied().unwrap_or(0)
    }

    /// The rules that never fired, each as its pass and its position there.
    pub fn silent_rules(&self) -> Vec<String> {
        let rules = passes::all().flat_map(|pass| (0..pass.rule_count()).map(|rule| (pass.name(), rule)));
        rules.filter(|&(pass, rule)| self.count(pass, rule) == 0).map(|(pass, rule)| format!("{pass}/{rule}")).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Graphs in which each rule fired:")?;
        for pass in passes::all() {
            let counts: Vec<_> = (0..pass.rule_count()).map(|rule| self.count(pass.name(), rule).to_string()).collect();
            writeln!(f, "  {:26} {}", pass.name(), counts.join(" "))?;
        }
        match self.silent_rules().join(", ").as_str() {
            "" => writeln!(f, "Every rule fired.")?,
            silent => writeln!(f, "Never fired: {silent}")?,
        }
        let Tally { accepted, mutants, refused, .. } = self;
        writeln!(f, "\n{accepted} graphs, {mutants} of them mutated golden cases. {refused} more were refused.")?;
        self.remarks.iter().try_for_each(|(remark, count)| writeln!(f, "{count:8}  {remark}"))?;
        writeln!(f, "\n{} failures.", self.failed())?;
        for (kind, seeds) in &self.failures {
            writeln!(f, "{:8}  {kind}; seeds {:?}", seeds.len(), &seeds[..seeds.len().min(4)])?;
        }
        Ok(())
    }
}
