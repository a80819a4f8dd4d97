//! Short phrases for nodes and rewrites.

use super::operator_list;
use crate::check::OpCounts;
use crate::ir::{Model, NodeId};
use crate::rewrite::Rewrite;

/// The operators of some nodes, as in `Add x2, Relu`. The order of the nodes makes no difference.
pub(super) fn operators_of(model: &Model, nodes: &[NodeId]) -> String {
    let mut counts = OpCounts::new();
    nodes.iter().for_each(|&node| *counts.entry(model[node].op().to_string()).or_default() += 1);
    operator_list(&counts).join(", ")
}

/// What a rewrite did to operators, as in `Add, MatMul => Gemm`.
pub(super) fn pattern_of(model: &Model, rewrite: &Rewrite) -> String {
    let (removed, added) = (operators_of(model, &rewrite.removed), operators_of(model, &rewrite.added));
    match (removed.is_empty(), added.is_empty()) {
        (true, true) => "drops a constant".into(),
        (true, false) => format!("a constant => {added}"),
        (false, true) => format!("removes {removed}"),
        (false, false) => format!("{removed} => {added}"),
    }
}

/// Text on one line of at most `width` characters. Control characters are escaped, as names come from the model.
pub(super) fn clipped(text: &str, width: usize) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    let line: String = text.chars().map(escape).collect();
    match line.chars().count() > width {
        true => line.chars().take(width.saturating_sub(3)).chain("...".chars()).collect(),
        false => line,
    }
}

/// The end of a name, which is the part that exporters vary.
pub(super) fn tail(name: &str, width: usize) -> String {
    let reversed: String = clipped(name, usize::MAX).chars().rev().collect();
    clipped(&reversed, width).chars().rev().collect()
}
