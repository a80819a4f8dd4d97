//! A scene for each rewrite, taken while the driver works, and their order by pass.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::cards::{Cards, ModelState};
use super::groups::{Group, group};
use super::item::{Item, neighbours, with_inner_nodes};
use super::scene::{Role, Scene, SceneContext, Side};
use crate::passes;
use crate::rewrite::{Event, FateKind, Record};

/// A model with at most this many boxes is shown whole at every rewrite.
pub(super) const MAX_SHOWN_WHOLE: usize = 16;

/// What one pass did in one stage of the pipeline.
#[derive(Serialize)]
pub(super) struct Step {
    pass: String,
    summary: String,
    rewrites: usize,
    /// The nodes that it added, less those that it removed.
    balance: isize,
    groups: Vec<Group>,
}

/// Watches one run of the driver.
#[derive(Default)]
pub(super) struct StepRecorder {
    shows_all: bool,
    /// The graph before the rewrite under way, and how many nodes will go.
    pending: Option<(Side, usize)>,
    /// For each rewrite, its balance of nodes and its scene. One that touches only weights has no scene.
    shots: Vec<(isize, Option<Scene>)>,
}

impl StepRecorder {
    pub(super) fn new(shows_all: bool) -> StepRecorder {
        StepRecorder { shows_all, ..StepRecorder::default() }
    }

    pub(super) fn watch(&mut self, scene_context: &mut SceneContext, state: ModelState, event: Event) {
        let model = state.model;
        let shows_all = self.shows_all;
        let everything = || shows_all.then(|| Item::all(model)).into_iter().flatten();
        match event {
            Event::Before { removed, reused } => {
                let mut removed = removed.to_vec();
                removed.sort_by(|&a, &b| model.compare_places(a, b));
                let core = with_inner_nodes(model, &removed);
                let mut context = neighbours(model, &core);
                context.extend(reused.iter().filter_map(|&value| Item::giving(model, value)).chain(everything()));
                self.pending =
                    Some((Side::around(&mut scene_context.cards, state, &core, Role::Removed, context), core.len()));
            }
            Event::After(rewrite) => {
                let Some((before, removed)) = self.pending.take() else { return };
                let core = with_inner_nodes(model, &rewrite.added);
                let balance = core.len() as isize - removed as isize;
                if removed == 0 {
                    return self.shots.push((balance, None));
                }
                // The lines of an If or a Loop are those of the nodes inside it.
                let fates = rewrite.fates.iter().filter(|fate| fate.kind != FateKind::Inlined || removed == 1);
                let heirs: FxHashMap<_, _> = fates.map(|fate| (fate.node, &fate.heirs)).collect();
                let heirs_of = |node| heirs.get(&node).into_iter().flat_map(|heirs| heirs.iter().copied());

                let context: IndexSet<Item> = before.items(Role::Context).chain(neighbours(model, &core)).collect();
                let after = Side::around(&mut scene_context.cards, state, &core, Role::Added, context);
                let end = rewrite.fates.first().filter(|_| core.is_empty()).map(|fate| fate.kind);
                let scene = scene_context.scene(before, after, heirs_of);
                let scene = Scene { rewrite: Some(self.shots.len() + 1), end, ..scene };
                self.shots.push((balance, Some(scene)));
            }
        }
    }

    /// The steps in the order of the record's checkpoints.
    pub(super) fn steps(self, cards: &Cards, options: &passes::Options, record: &Record) -> Vec<Step> {
        let mut by_step = FxHashMap::<_, Vec<_>>::default();
        for (rewrite, shot) in record.rewrites.iter().zip(self.shots) {
            by_step.entry((rewrite.stage, rewrite.pass.clone())).or_default().push(shot);
        }
        let steps = record.checkpoints().into_iter().map(|checkpoint| {
            let shots = by_step.remove(&(checkpoint.stage, checkpoint.pass.clone())).unwrap_or_default();
            Step {
                summary: options.find_pass(&checkpoint.pass).map_or("", |pass| pass.summary()).into(),
                pass: checkpoint.pass,
                rewrites: checkpoint.rewrites,
                balance: shots.iter().map(|(balance, _)| balance).sum(),
                groups: group(cards, shots.into_iter().filter_map(|(_, scene)| scene)),
            }
        });
        steps.collect()
    }
}
