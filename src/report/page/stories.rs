//! The remarks on each node: what made it, what removed it, and which passes declined it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::item::{drawn_nodes, is_drawn};
use crate::ir::{Model, NodeId};
use crate::rewrite::{Provenance, Record};

/// At the end of a long chain of rewrites, every node is related to every other.
const MAX_LISTED: usize = 64;

/// Rewrites are counted from 1, and nodes are given by their indices.
#[derive(Default, Serialize)]
pub(super) struct Story {
    #[serde(skip_serializing_if = "Option::is_none")]
    made: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<usize>,
    /// The sources of a node of the result, or the heirs of a removed node of the original.
    #[serde(skip_serializing_if = "Option::is_none")]
    kin: Option<Kin>,
    /// Passes, each with its reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    declines: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
struct Kin {
    count: usize,
    listed: Vec<usize>,
}

/// The stories by node index. A node to which nothing happened has none.
pub(super) fn stories(
    original: &Model,
    optimized: &Model,
    record: &Record,
    provenance: &Provenance,
) -> BTreeMap<usize, Story> {
    let kin = |mut nodes: Vec<NodeId>| {
        nodes.retain(|&node| is_drawn(optimized, node));
        Kin { count: nodes.len(), listed: nodes.iter().take(MAX_LISTED).map(|node| node.index()).collect() }
    };
    let mut nodes = drawn_nodes(original);
    nodes.extend(drawn_nodes(optimized));
    nodes.extend(record.rewrites.iter().flat_map(|rewrite| &rewrite.added));

    let mut stories = BTreeMap::<usize, Story>::new();
    for node in nodes {
        let (made, removed) = (provenance.made_by(node), provenance.removed_by(node));
        if (made, removed) == (None, None) {
            continue;
        }
        stories.entry(node.index()).or_insert_with(|| Story {
            made: made.map(|position| position + 1),
            removed: removed.map(|position| position + 1),
            kin: match (made, removed) {
                (Some(_), None) => Some(kin(provenance.sources(node))),
                (None, Some(_)) => Some(kin(provenance.heirs(node))),
                _ => None,
            },
            declines: Vec::new(),
        });
    }
    for decline in &record.declines {
        let declines = &mut stories.entry(decline.node.index()).or_default().declines;
        let remark = (decline.pass, decline.reason.clone());
        if !declines.contains(&remark) {
            declines.push(remark);
        }
    }
    stories
}
