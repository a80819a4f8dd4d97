//! What is on record about each node and each rewrite. The page follows these steps when a node is selected.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::item::{Item, drawn_nodes, is_drawn};
use crate::ir::{Model, NodeId};
use crate::passes::Options;
use crate::rewrite::{FateKind, Provenance, Record, Rewrite};
use crate::target::{Consequence, Survey};

/// Rewrites are counted from 1, and nodes are given by their indices.
#[derive(Default, Serialize)]
pub(super) struct History {
    #[serde(skip_serializing_if = "Option::is_none")]
    made: Option<usize>,
    /// The nodes that it was made of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    from: Vec<usize>,
    /// Each rewrite that decided its fate, with that fate and its heirs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fates: Vec<(usize, FateKind, Vec<usize>)>,
    /// Passes, each with its reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    declines: Vec<(String, String)>,
    /// What the target does with it and why, if it does not run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<(Consequence, String)>,
}

#[derive(PartialEq, Serialize)]
pub(super) struct RewriteNote {
    pass: String,
    /// In words, if it was checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<String>,
    /// The form that tuning chose, and the layer for which it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    tuned: Option<(String, String)>,
}

pub(super) fn rewrite_notes(record: &Record, options: &Options) -> Vec<RewriteNote> {
    let offers = record.offers.iter().filter(|offer| options.choices.select(&offer.choice));
    let chosen: FxHashMap<_, _> = offers.map(|offer| ((offer.node, &offer.choice.pass), &offer.choice)).collect();
    let note = |rewrite: &Rewrite| {
        let choice = rewrite.root.and_then(|root| chosen.get(&(root, &rewrite.pass)));
        RewriteNote {
            pass: rewrite.pass.clone(),
            verdict: rewrite.verdict.as_ref().map(ToString::to_string),
            tuned: choice.map(|choice| (choice.form.clone(), choice.layer.clone())),
        }
    };
    record.rewrites.iter().map(note).collect()
}

/// The histories by node index. A node to which nothing happened has none.
pub(super) fn histories(
    original: &Model,
    result: &Model,
    record: &Record,
    options: &Options,
) -> BTreeMap<usize, History> {
    let provenance = Provenance::of(result, record);
    let indices =
        |nodes: &[NodeId]| nodes.iter().filter(|&&node| is_drawn(result, node)).map(|node| node.index()).collect();
    let mut histories = BTreeMap::<usize, History>::new();
    let mut nodes = drawn_nodes(result);
    for (number, rewrite) in (1..).zip(&record.rewrites) {
        for fate in rewrite.fates.iter().filter(|fate| is_drawn(result, fate.node)) {
            histories.entry(fate.node.index()).or_default().fates.push((number, fate.kind, indices(&fate.heirs)));
            nodes.push(fate.node);
        }
    }
    for node in nodes.into_iter().filter(|node| node.index() >= original.node_capacity()) {
        let history = histories.entry(node.index()).or_default();
        history.made = provenance.made_by(node).map(|position| position + 1);
        history.from = indices(provenance.forebears(node));
    }
    for decline in &record.declines {
        let declines = &mut histories.entry(decline.node.index()).or_default().declines;
        let remark = (decline.pass.clone(), decline.reason.clone());
        if !declines.contains(&remark) {
            declines.push(remark);
        }
    }
    let mut lacking = Survey::of(original, options.target).lacking;
    lacking.retain(|&(node, _)| !Item::Node(node).is_in(result));
    for (node, lack) in lacking.into_iter().chain(Survey::of(result, options.target).lacking) {
        histories.entry(node.index()).or_default().refusal = Some((lack.consequence, lack.reason));
    }
    histories
}
