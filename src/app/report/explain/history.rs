//! What happened to one node.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use super::groups::{DeclinedMatch, RewriteText, gist};
use super::{Run, WIDTH};
use crate::app::report::table::write_list;
use crate::app::report::words::clipped;
use crate::error::Result;
use crate::ir::{Model, NodeId};
use crate::rewrite::{Decline, Provenance};

/// A declined match is recorded at its pattern's last node, which for a decomposed normalization is this many steps on.
const PATTERN_DEPTH: usize = 8;

#[derive(Serialize)]
pub(super) struct History {
    node: String,
    in_original: bool,
    in_result: bool,
    /// The rewrites that removed it and its successors, or else those that led to it.
    rewrites: Vec<RewriteText>,
    /// The nodes of the original that it stands for.
    sources: Vec<String>,
    /// The nodes of the result that do its work.
    heirs: Vec<String>,
    /// Why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    why_gone: Option<&'static str>,
    /// The declined matches at its heirs, or that name one of them.
    declined: Vec<DeclinedMatch>,
    /// If that says nothing about a node that stays: the first near misses downstream, whose patterns it may be part of.
    declined_nearby: Vec<DeclinedMatch>,
}

/// The stories of the nodes of the original and of the result that have a name.
pub(super) fn tell(run: Run, name: &str, is_asked: &dyn Fn(&str) -> bool) -> Result<Vec<History>> {
    let provenance = Provenance::of(run.optimized, run.record);
    let find = |model: &Model| model.find_nodes(&model.all_nodes(), name);
    let nodes: IndexSet<NodeId> = match (find(run.original), find(run.optimized)) {
        (Err(error), Err(_)) => return Err(error),
        (old, new) => old.into_iter().chain(new).flatten().collect(),
    };
    let declines: Vec<&Decline> = run.record.declines.iter().filter(|decline| is_asked(&decline.pass)).collect();
    let history = |node: NodeId| {
        let (heirs, in_result) = (provenance.heirs(node), provenance.removed_by(node).is_none());
        let positions = if in_result { provenance.history(node) } else { provenance.fate(node) };
        let rewrites = positions.into_iter().map(|position| run.rewrite(position));
        let declined = concerning(run, &heirs, &declines);
        let is_unexplained = in_result && declined.is_empty() && provenance.made_by(node).is_none();
        let declined_nearby = if is_unexplained { downstream(run, node, &declines) } else { Vec::new() };
        History {
            node: run.home_of(node).describe(node),
            in_original: provenance.made_by(node).is_none(),
            in_result,
            rewrites: rewrites.filter(|rewrite| is_asked(&rewrite.pass)).collect(),
            sources: run.describe(&provenance.sources(node)),
            heirs: heirs.iter().map(|&heir| run.optimized.describe(heir)).collect(),
            why_gone: provenance.why_no_heirs(node).filter(|_| heirs.is_empty()),
            declined,
            declined_nearby,
        }
    };
    Ok(nodes.into_iter().map(history).collect())
}

/// The declined matches that are at some nodes or name one of them.
fn concerning(run: Run, nodes: &[NodeId], declines: &[&Decline]) -> Vec<DeclinedMatch> {
    let names: Vec<String> = nodes.iter().map(|&node| run.optimized.describe(node)).collect();
    let is_named = |decline: &Decline| names.iter().any(|name| decline.reason.contains(name));
    distinct(run, declines.iter().copied().filter(|decline| nodes.contains(&decline.node) || is_named(decline)))
}

/// The declined matches that are the fewest steps downstream of a node.
fn downstream(run: Run, node: NodeId, declines: &[&Decline]) -> Vec<DeclinedMatch> {
    let model = run.optimized;
    let readers = |nodes: &IndexSet<NodeId>| {
        let outputs = nodes.iter().flat_map(|&node| model[node].outputs()).flatten();
        Some(outputs.flat_map(|&output| model[output].readers()).collect())
    };
    let steps = std::iter::successors(Some(IndexSet::from([node])), readers).skip(1).take(PATTERN_DEPTH);
    let mut found =
        steps.map(|nodes| distinct(run, declines.iter().copied().filter(|miss| nodes.contains(&miss.node))));
    found.find(|misses| !misses.is_empty()).unwrap_or_default()
}

fn distinct<'a>(run: Run, declines: impl Iterator<Item = &'a Decline>) -> Vec<DeclinedMatch> {
    let mut seen = IndexSet::new();
    declines.filter(|miss| seen.insert((&miss.pass, gist(&miss.reason)))).map(|miss| run.declined_match(miss)).collect()
}

impl History {
    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, most: usize) -> fmt::Result {
        let status = match (self.in_original, self.in_result) {
            (true, true) => "stays as it is",
            (true, false) => "is gone",
            (false, _) => "is new",
        };
        writeln!(f, "\n{} {status}.", clipped(&self.node, usize::MAX))?;
        let earlier = self.rewrites.len().saturating_sub(most);
        if earlier > 0 {
            writeln!(f, "  after {earlier} earlier rewrites, which --all lists:")?;
        }
        for rewrite @ RewriteText { number, pass, pattern, .. } in &self.rewrites[earlier..] {
            writeln!(f, "  {}{}", clipped(&format!("#{number} {pass}: {pattern}"), WIDTH.max(most)), rewrite.ending())?;
        }
        let mut list = |label, nodes: &[String]| {
            let mut items: Vec<_> = nodes.iter().take(most).map(|node| clipped(node, usize::MAX)).collect();
            items.extend((nodes.len() > most).then(|| format!("and {} more", nodes.len() - most)));
            write_list(f, label, &items)
        };
        match (self.in_original, self.in_result) {
            (true, true) => {}
            (true, false) if self.heirs.is_empty() => writeln!(
                f,
                "  No node takes its place{}.",
                self.why_gone.map_or(String::new(), |why| format!(": {why}"))
            )?,
            (true, false) => list("  Its work is done by", &self.heirs)?,
            (false, _) => list("  It comes from", &self.sources)?,
        }
        for (label, misses) in [("Declined", &self.declined), ("Declined further on", &self.declined_nearby)] {
            for DeclinedMatch { pass, node, reason } in misses {
                writeln!(f, "  {label}: {pass} at {}\n    {}", clipped(node, usize::MAX), clipped(reason, usize::MAX))?;
            }
        }
        Ok(())
    }
}
