//! Optimizing a model at one level, and gathering all that the page shows of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::cards::ModelState;
use super::folds::{FoldView, Folds};
use super::groups::{Group, group};
use super::histories::{History, RewriteNote, histories, rewrite_notes};
use super::item::{Item, drawn_nodes, neighbours};
use super::lineage::{Lineage, Link};
use super::regions::{self, Region};
use super::scene::{Role, Scene, SceneContext, Side};
use super::sizes;
use super::steps::{MAX_SHOWN_WHOLE, Step, StepRecorder};
use crate::error::Result;
use crate::ir::{Model, NodeId};
use crate::passes;
use crate::prove::Proof;
use crate::rewrite::Event;

/// A graph with more boxes takes long to lay out, and cannot be taken in anyway.
const MAX_WHOLE_GRAPH: usize = 300;

#[derive(Serialize)]
pub(super) struct LevelView {
    /// The content of each fold, the main graph's first.
    pub folds: Vec<FoldView>,
    /// Both graphs with nothing folded, if they are small enough to lay out.
    pub whole: Option<Scene>,
    /// The neighbourhood of each change from the original to the result, the weightiest first.
    pub changes: Vec<Group>,
    steps: Vec<Step>,
    pub rewrites: Vec<RewriteNote>,
    histories: BTreeMap<usize, History>,
    hints: Vec<String>,
    #[serde(skip)]
    pub optimized: Model,
    #[serde(skip)]
    pub proof: Option<Proof>,
    #[serde(skip)]
    pub links: Vec<Link>,
}

/// The original and the result of one level.
pub(super) struct Pair<'a> {
    pub states: [ModelState<'a>; 2],
    pub lineage: &'a Lineage,
}

impl Pair<'_> {
    pub(super) fn role(&self, item: Item) -> Role {
        role(self.states[0].model, self.states[1].model, item)
    }

    fn whole(&self, context: &mut SceneContext) -> Option<Scene> {
        if self.states.iter().any(|state| Item::all(state.model).nth(MAX_WHOLE_GRAPH).is_some()) {
            return None;
        }
        let [before, after] = self.states.map(|state| {
            Side::of(&mut context.cards, state, Item::all(state.model).map(|item| (item, self.role(item))))
        });
        Some(context.scene(before, after, |node| self.lineage.heirs(node)))
    }

    fn neighbourhood(&self, context: &mut SceneContext, region: &Region) -> Scene {
        let [original, result] = self.states;
        let around = neighbours(original.model, &region.before);
        let before = Side::around(&mut context.cards, original, &region.before, Role::Removed, around);
        let mut around = neighbours(result.model, &region.after);
        if region.after.is_empty() {
            // Nothing new took their place, so show their twins, and what their neighbours have become.
            let successor = |item: Item| match item {
                Item::Node(node) => self.lineage.heirs(node).last().map_or(item, Item::Node),
                port => port,
            };
            around.extend(before.items(Role::Removed).chain(before.items(Role::Context)).map(successor));
        }
        let after = Side::around(&mut context.cards, result, &region.after, Role::Added, around);
        let end = region.before.last().filter(|_| region.after.is_empty()).and_then(|&last| self.lineage.end(last));
        Scene { end, ..context.scene(before, after, |node| self.lineage.heirs(node)) }
    }
}

/// What became of an item of the original, or where an item of the result came from.
pub(super) fn role(original: &Model, optimized: &Model, item: Item) -> Role {
    let nodes_inside = |model: &Model, node: NodeId| -> Vec<_> {
        let graphs = original[node].op().attributes.graphs();
        graphs.flat_map(|graph| model.nested_nodes(graph)).collect()
    };
    match item {
        Item::Node(node) if node.index() >= original.node_capacity() => Role::Added,
        Item::Node(_) if !item.is_in(optimized) => Role::Removed,
        Item::Node(node) if nodes_inside(original, node) != nodes_inside(optimized, node) => Role::Changed,
        _ => Role::Kept,
    }
}

impl LevelView {
    /// Optimizes `model`, which is a copy of the original.
    pub(super) fn record(
        context: &mut SceneContext,
        original: ModelState,
        folds: &Folds,
        model: &mut Model,
        options: &passes::Options,
    ) -> Result<LevelView> {
        let mut recorder = StepRecorder::new(Item::all(model).nth(MAX_SHOWN_WHOLE).is_none());
        let mut facts = original.facts.clone();
        let mut watcher = |model: &Model, event: Event| {
            if let Event::After(rewrite) = event {
                sizes::follow(&mut facts, model, rewrite);
            }
            recorder.watch(context, ModelState { model, facts: &facts }, event);
        };
        let record = passes::optimize_watched(model, options, Some(&mut watcher))?;
        let model = &*model;
        if !record.rewrites.is_empty() {
            sizes::complete(&mut facts, model);
        }

        let lineage = &Lineage::of(original.model, model, &record);
        let pair = Pair { states: [original, ModelState { model, facts: &facts }], lineage };
        let regions = regions::changed(original.model, model, lineage);
        let scenes: Vec<Scene> = regions.iter().map(|region| pair.neighbourhood(context, region)).collect();
        let mut changes = group(&context.cards, scenes);
        changes.sort_by_cached_key(|group| Reverse(group.weight()));
        let links_from = |node| lineage.heirs(node).map(move |heir| (node, heir));
        Ok(LevelView {
            folds: folds.with_result(original.model, model, lineage).views(context, &pair),
            whole: pair.whole(context),
            changes,
            steps: recorder.steps(&context.cards, options, &record),
            rewrites: rewrite_notes(&record, options),
            histories: histories(original.model, model, &record, options),
            proof: options.prove.then(|| record.proof()),
            hints: record.hints.clone(),
            optimized: model.clone(),
            links: drawn_nodes(original.model).into_iter().flat_map(links_from).collect(),
        })
    }
}
