//! Short phrases for numbers, names, nodes and rewrites.

use crate::ir::census::OpCounts;
use crate::ir::{Model, NodeId};
use crate::rewrite::Rewrite;
use crate::support::printable::Line;
use crate::tensor::{DType, Tensor};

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

/// Text on one line of at most `width` characters.
pub(super) fn clipped(text: &str, width: usize) -> String {
    let line = Line(text).to_string();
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

/// Lists operators, the most frequent first, as in `Add x2, Relu`.
pub(super) fn operator_list(counts: &OpCounts) -> Vec<String> {
    let mut sorted: Vec<_> = counts.iter().collect();
    sorted.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    sorted
        .into_iter()
        .map(|(name, &count)| if count == 1 { name.clone() } else { format!("{name} x{count}") })
        .collect()
}

pub(super) fn byte_size(bytes: u64) -> String {
    const UNITS: [&str; 4] = ["B", "KiB", "MiB", "GiB"];
    match (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1) {
        0 => format!("{bytes} B"),
        unit => format!("{:.1} {}", bytes as f64 / f64::from(1 << (10 * unit)), UNITS[unit]),
    }
}

/// A difference or tolerance, to two digits.
pub(super) fn magnitude(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{value:.1e}") }
}

pub(super) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Each element of a tensor of numbers, in the shortest spelling of its type.
pub(super) fn spelled_numbers(tensor: &Tensor) -> Option<Vec<String>> {
    Some(match tensor.dtype() {
        DType::F64 => tensor.to_f64s().ok()?.iter().map(|value| format!("{value:?}")).collect(),
        float if float.is_float() => {
            tensor.to_f64s().ok()?.iter().map(|&value| format!("{:?}", value as f32)).collect()
        }
        _ => tensor.to_i64s().ok()?.iter().map(i64::to_string).collect(),
    })
}
