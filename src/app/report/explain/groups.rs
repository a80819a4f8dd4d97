//! Grouping the rewrites that have one pattern, and the declined matches that have one reason.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::Run;
use crate::app::report::words::{clipped, pattern_of};
use crate::ir::{Model, NodeId};
use crate::passes::recognizes;
use crate::prove::Verdict;
use crate::rewrite::Decline;

/// The rewrites in which one pass turned the same operators into the same operators.
#[derive(Serialize)]
pub(super) struct Fired {
    pub pass: String,
    pub pattern: String,
    /// Over all its rewrites. Constant nodes do not count.
    pub node_change: isize,
    pub rewrites: Vec<RewriteText>,
}

#[derive(Serialize)]
pub(super) struct RewriteText {
    /// From 1, as `--stop-after` counts.
    pub number: usize,
    pub pass: String,
    pub pattern: String,
    /// The name of the node or constant that the rule was asked about.
    pub at: String,
    pub removed: Vec<String>,
    pub added: Vec<String>,
    pub proof: Option<Verdict>,
}

impl RewriteText {
    /// The verdict as the end of a line, if there is one.
    pub(super) fn ending(&self) -> String {
        self.proof.as_ref().map_or(String::new(), |verdict| clipped(&format!(" ({verdict})"), usize::MAX))
    }
}

/// The places where one pass declined for one reason, names and numbers aside.
#[derive(Serialize)]
pub(super) struct DeclinedMatches {
    pub pass: String,
    pub places: Vec<DeclinedMatch>,
}

#[derive(Serialize)]
pub(super) struct DeclinedMatch {
    pub pass: String,
    pub node: String,
    pub reason: String,
}

impl<'a> Run<'a> {
    /// The model in which a node has the name that the user knows, since outputs hand their names on.
    pub(super) fn home_of(self, node: NodeId) -> &'a Model {
        if node.index() < self.original.node_capacity() { self.original } else { self.optimized }
    }

    pub(super) fn describe(self, nodes: &[NodeId]) -> Vec<String> {
        nodes.iter().map(|&node| self.home_of(node).describe(node)).collect()
    }

    pub(super) fn rewrite(self, position: usize) -> RewriteText {
        let rewrite = &self.record.rewrites[position];
        let constant = || rewrite.replaced.first().map(|&(old, _)| self.optimized[old].name.as_str());
        let at = rewrite.root.map(|root| self.home_of(root).label(root)).or_else(constant);
        RewriteText {
            number: position + 1,
            pass: rewrite.pass.clone(),
            pattern: pattern_of(self.optimized, rewrite),
            at: at.unwrap_or("an unused constant").to_owned(),
            removed: self.describe(&rewrite.removed),
            added: self.describe(&rewrite.added),
            proof: rewrite.verdict.clone(),
        }
    }

    pub(super) fn declined_match(self, Decline { pass, node, reason }: &Decline) -> DeclinedMatch {
        DeclinedMatch { pass: pass.clone(), node: self.optimized.describe(*node), reason: reason.clone() }
    }
}

/// The most frequent first.
pub(super) fn fired(run: Run, is_asked: &dyn Fn(&str) -> bool) -> Vec<Fired> {
    let count =
        |nodes: &[NodeId]| nodes.iter().filter(|&&node| !run.optimized[node].op().is("Constant")).count() as isize;
    let mut groups = IndexMap::new();
    for (position, rewrite) in run.record.rewrites.iter().enumerate().filter(|(_, rewrite)| is_asked(&rewrite.pass)) {
        let (pass, text) = (&rewrite.pass, run.rewrite(position));
        let start =
            || Fired { pass: pass.clone(), pattern: text.pattern.clone(), node_change: 0, rewrites: Vec::new() };
        let group = groups.entry((pass, text.pattern.clone())).or_insert_with(start);
        group.node_change += count(&rewrite.added) - count(&rewrite.removed);
        group.rewrites.push(text);
    }
    groups.sort_by_cached_key(|_, group| Reverse(group.rewrites.len()));
    groups.into_values().collect()
}

/// The near misses of fusions first. Then the most frequent, but every pass's main reason ahead of any pass's second.
pub(super) fn declined_matches(run: Run, is_asked: &dyn Fn(&str) -> bool) -> Vec<DeclinedMatches> {
    let mut seen = IndexSet::new();
    let mut groups = IndexMap::new();
    for decline @ Decline { pass, node, reason } in &run.record.declines {
        if is_asked(pass) && seen.insert((pass, node, reason)) {
            let group = groups
                .entry((pass, gist(reason)))
                .or_insert(DeclinedMatches { pass: pass.clone(), places: Vec::new() });
            group.places.push(run.declined_match(decline));
        }
    }
    groups.sort_by_cached_key(|_, group| Reverse(group.places.len()));
    let mut passes = IndexSet::new();
    let (main, lesser): (Vec<_>, Vec<_>) = groups.into_values().partition(|group| passes.insert(group.pass.clone()));
    let mut groups: Vec<_> = main.into_iter().chain(lesser).collect();
    groups.sort_by_key(|group| !recognizes(&group.pass));
    groups
}

/// The plain words of a reason, which are the same from layer to layer.
pub(super) fn gist(reason: &str) -> String {
    let unquoted = reason.split('`').step_by(2).flat_map(str::split_whitespace);
    let words = unquoted.map(|word| word.trim_end_matches([',', ';']));
    words.filter(|word| word.chars().all(|c| c.is_ascii_alphabetic())).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn reasons_are_grouped_by_their_words() {
        assert_eq!(gist("`layer 1/q`, a float[N,4], has rank 3"), gist("`layer 2/k`, a float[N,8,2], has rank 4"));
        assert_ne!(gist("MatMul `a` is also used by Relu `b`"), gist("MatMul `a` is also used as a graph output"));
    }
}
