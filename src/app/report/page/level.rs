//! Optimizing a model at one level, and gathering all that the page shows of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::cards::ModelState;
use super::groups::{Group, group};
use super::histories::{History, histories};
use super::item::{Item, neighbours};
use super::lineage::{Link, heirs};
use super::regions::{self, Region};
use super::scene::{Role, Scene, SceneContext, Side};
use super::steps::{MAX_SHOWN_WHOLE, Step, StepRecorder};
use crate::error::Result;
use crate::infer::Facts;
use crate::ir::Model;
use crate::passes;
use crate::prove::Proof;
use crate::rewrite::Event;

/// A graph with more boxes takes long to lay out, and cannot be taken in anyway.
const MAX_WHOLE_GRAPH: usize = 300;

#[derive(Serialize)]
pub(super) struct LevelView {
    /// Both graphs in full, if they are small enough to lay out.
    pub whole: Option<Scene>,
    /// The neighbourhood of each change from the original to the result, the weightiest first.
    pub changes: Vec<Group>,
    /// The rest of the graph.
    pub unchanged: Vec<Group>,
    steps: Vec<Step>,
    /// The pass of each rewrite.
    pub rewrites: Vec<String>,
    histories: BTreeMap<usize, History>,
    /// The verdict on each, in words, if they were checked.
    verdicts: Vec<String>,
    hints: Vec<String>,
    #[serde(skip)]
    pub optimized: Model,
    #[serde(skip)]
    pub proof: Option<Proof>,
    #[serde(skip)]
    pub links: Vec<Link>,
}

/// The original and the result of one level.
struct Pair<'a> {
    before: ModelState<'a>,
    after: ModelState<'a>,
    links: &'a [Link],
}

impl Pair<'_> {
    fn whole(&self, scene_context: &mut SceneContext) -> Option<Scene> {
        let states = [self.before, self.after];
        if states.iter().any(|state| Item::all(state.model).nth(MAX_WHOLE_GRAPH).is_some()) {
            return None;
        }
        let [before, after] = states.map(|state| {
            Side::of(
                &mut scene_context.cards,
                state,
                Item::all(state.model).map(|item| (item, role(self.before.model, self.after.model, item))),
            )
        });
        Some(scene_context.scene(before, after, self.links))
    }

    fn neighbourhood(&self, scene_context: &mut SceneContext, region: &Region) -> Scene {
        let roles = if region.before == region.after { [Role::Kept; 2] } else { [Role::Removed, Role::Added] };
        let context = neighbours(self.before.model, &region.before);
        let before = Side::around(&mut scene_context.cards, self.before, &region.before, roles[0], context);
        let mut context = neighbours(self.after.model, &region.after);
        if region.after.is_empty() {
            // Nothing took their place, so show what their neighbours have become.
            let successor = |item: Item| match item {
                Item::Node(node) => heirs(self.links, node).last().map_or(item, Item::Node),
                port => port,
            };
            context.extend(before.items(Role::Context).map(successor));
        }
        let after = Side::around(&mut scene_context.cards, self.after, &region.after, roles[1], context);
        scene_context.scene(before, after, self.links)
    }
}

/// What became of an item of the original, or where an item of the result came from.
pub(super) fn role(original: &Model, optimized: &Model, item: Item) -> Role {
    match item {
        Item::Node(node) if node.index() >= original.node_capacity() => Role::Added,
        Item::Node(_) if !item.is_in(optimized) => Role::Removed,
        _ => Role::Kept,
    }
}

impl LevelView {
    /// Optimizes `model`, which is a copy of the original.
    pub(super) fn record(
        scene_context: &mut SceneContext,
        original: ModelState,
        model: &mut Model,
        options: &passes::Options,
    ) -> Result<LevelView> {
        let mut recorder = StepRecorder::new(Item::all(model).nth(MAX_SHOWN_WHOLE).is_none());
        let mut watcher = |model: &Model, facts: &Facts, event: Event| {
            recorder.watch(scene_context, ModelState { model, facts }, event)
        };
        let record = passes::optimize_watched(model, options, Some(&mut watcher))?;

        let model = &*model;
        let (facts, links) = (Facts::of(model), recorder.lineage.links());
        let pair = Pair { before: original, after: ModelState { model, facts: &facts }, links: &links };
        let mut grouped = |regions: Vec<Region>| {
            let scenes: Vec<Scene> = regions.iter().map(|region| pair.neighbourhood(scene_context, region)).collect();
            group(&scene_context.cards, scenes)
        };
        let mut changes = grouped(regions::changed(original.model, model, &links, &recorder.lineage.ties));
        changes.sort_by_cached_key(|group| Reverse(group.weight()));
        let unchanged = grouped(regions::unchanged(original.model, model));
        Ok(LevelView {
            whole: pair.whole(scene_context),
            changes,
            unchanged,
            steps: recorder.steps(&scene_context.cards, options, &record),
            rewrites: record.rewrites.iter().map(|rewrite| rewrite.pass.clone()).collect(),
            histories: histories(original.model, model, &record, &links),
            verdicts: record
                .rewrites
                .iter()
                .filter_map(|rewrite| Some(rewrite.verdict.as_ref()?.to_string()))
                .collect(),
            proof: options.prove.then(|| record.proof()),
            hints: record.hints.clone(),
            optimized: model.clone(),
            links,
        })
    }
}
