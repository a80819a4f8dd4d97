//! The remarks on each node: what made it, what removed it, and which passes declined it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::item::drawn_nodes;
use super::lineage::Link;
use crate::ir::Model;
use crate::rewrite::{Provenance, Record};

/// Rewrites are counted from 1, and nodes are given by their indices.
#[derive(Default, Serialize)]
pub(super) struct History {
    #[serde(skip_serializing_if = "Option::is_none")]
    made: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<usize>,
    /// The sources of a node of the result, or the heirs of a removed node of the original.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kin: Vec<usize>,
    /// Passes, each with its reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    declines: Vec<(String, String)>,
}

/// The stories by node index. A node to which nothing happened has none.
pub(super) fn histories(
    original: &Model,
    optimized: &Model,
    record: &Record,
    links: &[Link],
) -> BTreeMap<usize, History> {
    let provenance = Provenance::of(optimized, record);
    let mut nodes = drawn_nodes(original);
    nodes.extend(drawn_nodes(optimized));
    nodes.extend(record.rewrites.iter().flat_map(|rewrite| &rewrite.added));

    let mut histories = BTreeMap::<usize, History>::new();
    for node in nodes {
        let [made, removed] = [provenance.made_by(node), provenance.removed_by(node)].map(|found| Some(found? + 1));
        if made.or(removed).is_some() {
            histories.insert(node.index(), History { made, removed, ..History::default() });
        }
    }
    for (source, heir) in links {
        histories.entry(source.index()).or_default().kin.push(heir.index());
        histories.entry(heir.index()).or_default().kin.push(source.index());
    }
    for decline in &record.declines {
        let declines = &mut histories.entry(decline.node.index()).or_default().declines;
        let remark = (decline.pass.clone(), decline.reason.clone());
        if !declines.contains(&remark) {
            declines.push(remark);
        }
    }
    histories
}
