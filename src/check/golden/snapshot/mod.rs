//! Guarding a binary model with a small text file beside it.
//!
//! The file opens with the directives of a golden case. Then come four sections: the operators and the graph of the
//! optimized model, a checksum of each weight of the original, and a digest of its outputs on seeded inputs.

mod outputs;
mod structure;

use std::fmt::Write;
use std::path::Path;

use indexmap::IndexMap;

use super::directives::{Directives, VERSION};
use super::judge::optimize;
use super::{Case, Harness, Outcome, expected};
use crate::check::{Baseline, VerifyOptions};
use crate::error::{Context, Error, Result, ensure};
use crate::ir::Model;

pub(super) const EXTENSION: &str = "snapshot";

const SECTIONS: [&str; 4] = ["[operators]", "[graph]", "[weights]", "[outputs]"];

/// How many changes of each section a failure spells out.
const SHOWN_CHANGES: usize = 12;

/// A snapshot's text, in parts.
#[derive(Clone, Default)]
struct Snapshot {
    header: String,
    sections: [String; 4],
}

impl Snapshot {
    fn parse(text: &str) -> Snapshot {
        let (mut snapshot, mut current) = (Snapshot::default(), None);
        for line in text.lines().filter(|line| !line.is_empty()) {
            match SECTIONS.iter().position(|title| *title == line) {
                Some(section) => current = Some(section),
                None => *current.map_or(&mut snapshot.header, |s| &mut snapshot.sections[s]) += &format!("{line}\n"),
            }
        }
        snapshot
    }

    fn text(&self) -> String {
        let mut text = self.header.clone();
        // Writing to a string cannot fail.
        SECTIONS.iter().zip(&self.sections).for_each(|(title, lines)| _ = write!(text, "\n{title}\n{lines}"));
        text
    }
}

impl Harness {
    pub(super) fn judge_model(&self, model: Model, path: &Path, outcome: &mut Outcome) -> Result<()> {
        let stored = expected::read(path)?.as_deref().map(Snapshot::parse);
        ensure!(stored.is_some() || self.bless, "there is no snapshot yet; --bless writes {}", path.display());
        let fresh = format!("# golden: {VERSION}\n# level: basic\n");
        let header = self.with_overrides(stored.as_ref().map_or(&fresh, |stored| &stored.header));
        let directives = Directives::parse(&header).context(|| path.display())?;
        let case = Case::of_model(model, directives, &self.custom)?;

        let (optimized, _) = optimize(&case.model, case.options())?;
        let mut oracles = self.oracles.iter().filter(|oracle| !case.directives.excused.contains(oracle));
        let engine = *oracles.next().ok_or_else(|| Error::Usage("every oracle is excused".into()))?;
        let options = VerifyOptions { engine: Some(engine), ..case.verify_options() };
        let mut baseline = Baseline::new(&case.model, &options)?;
        let sections = [
            structure::operators(&optimized),
            structure::graph(&case.model, &optimized),
            structure::weights(&case.model),
            outputs::digest(&baseline),
        ];
        let mut found = Snapshot::parse(&Snapshot { header, sections }.text());

        let mut drift = Vec::new();
        if let Some(stored) = &stored {
            let [operators, graph, weights] = [0, 1, 2].map(|s| (&*stored.sections[s], &*found.sections[s]));
            let moved = outputs::changes(&stored.sections[3], &mut baseline)?;
            let outputs_hold = moved.is_empty();
            let graph = changed_lines(graph.0, graph.1);
            drift.extend(failure("operators of the optimized model", changed_entries(operators.0, operators.1)));
            drift.extend(failure("optimized graph", graph));
            drift.extend(failure("weights of the model", changed_entries(weights.0, weights.1)));
            drift.extend(failure("outputs on seeded inputs", moved));
            // Another CPU's last digits are no reason to touch the file.
            if outputs_hold {
                found.sections[3].clone_from(&stored.sections[3]);
            }
        }
        if self.bless {
            outcome.blessed = expected::compare_or_bless(path, &found.text(), true)?.is_some();
        } else {
            outcome.failures.extend(drift);
        }
        self.check_numbers(&case, &optimized, outcome).map(drop)
    }

    /// Each override takes the place of the stored directives with its key.
    fn with_overrides(&self, header: &str) -> String {
        let is_replaced = |line: &str| {
            let key = line.trim_start_matches(['#', ' ']).split(':').next();
            self.overrides.iter().any(|(replaced, _)| key == Some(replaced))
        };
        let kept = header.lines().filter(|line| !is_replaced(line)).map(|line| format!("{line}\n"));
        kept.chain(self.overrides.iter().map(|(key, value)| format!("# {key}: {value}\n"))).collect()
    }
}

/// The entries of a section, whose lines read `KEY = VALUE`.
fn entries(section: &str) -> IndexMap<&str, Vec<&str>> {
    let mut entries = IndexMap::<_, Vec<_>>::new();
    for line in section.lines() {
        let (key, value) = line.rsplit_once(" = ").unwrap_or((line, ""));
        entries.entry(key).or_default().push(value);
    }
    entries
}

fn changed_entries(stored: &str, found: &str) -> Vec<String> {
    let (stored, found) = (entries(stored), entries(found));
    let keys = stored.keys().chain(found.keys().filter(|key| !stored.contains_key(*key)));
    let text = |values: Option<&Vec<&str>>| values.map_or("none".into(), |values| values.join(", "));
    let changed = keys.filter(|key| stored.get(*key) != found.get(*key));
    changed.map(|key| format!("{key}: {} became {}", text(stored.get(key)), text(found.get(key)))).collect()
}

/// The lines of nodes come first, as they say more than those that declare weights.
fn changed_lines(stored: &str, found: &str) -> Vec<String> {
    let diff = expected::unified_diff(stored, found, 0);
    let mut lines: Vec<_> = diff.lines().skip(2).filter(|line| !line.starts_with('@')).map(str::to_owned).collect();
    lines.sort_by_key(|line| !line.ends_with(')'));
    lines
}

fn failure(subject: &str, changes: Vec<String>) -> Option<String> {
    let mut lines: Vec<_> = changes.iter().take(SHOWN_CHANGES).cloned().collect();
    if changes.len() > SHOWN_CHANGES {
        lines.push(format!("and {} more lines; --bless writes them, for git diff", changes.len() - SHOWN_CHANGES));
    }
    (!lines.is_empty()).then(|| format!("{subject}: changed\n{}", lines.join("\n")))
}
