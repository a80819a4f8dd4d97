//! A scene is one picture: part of a graph before, the same part after, and the links between them.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::Serialize;

use super::cards::{Cards, ModelState};
use super::figure::Plan;
use super::item::Item;
use super::layout::Outline;
use super::lineage::{Link, heirs};
use crate::ir::NodeId;

/// The most nodes and neighbours on one side of a neighbourhood.
const MAX_CORE: usize = 120;
const MAX_CONTEXT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Removed,
    Added,
    Kept,
    /// Drawn only to show where the others attach.
    Context,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        ["removed", "added", "kept", "context"][self as usize]
    }
}

/// One side of a scene.
pub(super) struct Side {
    /// Each item's card and role.
    boxes: IndexMap<Item, (usize, Role), FxBuildHasher>,
    outline: Outline,
    omitted: usize,
}

#[derive(Serialize)]
pub(super) struct Scene {
    /// The position of its plan, and so of its figure.
    pub figure: usize,
    /// Each box's card and role: those before, then those after.
    pub boxes: Vec<(usize, Role)>,
    /// The nodes of the change that did not fit.
    pub omitted: usize,
    /// The rewrite that it shows, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<usize>,
}

/// What the scenes of all levels share.
#[derive(Default)]
pub(super) struct SceneContext {
    pub cards: Cards,
    pub plans: IndexSet<Plan, FxBuildHasher>,
}

impl Side {
    pub(super) fn of(cards: &mut Cards, state: ModelState, items: impl IntoIterator<Item = (Item, Role)>) -> Side {
        let boxes: IndexMap<_, _, _> =
            items.into_iter().map(|(item, role)| (item, (cards.add(state, item), role))).collect();
        let mut edges = Vec::new();
        for (reader, item) in boxes.keys().enumerate() {
            let feeders = item.feeders(state.model);
            edges.extend(feeders.iter().filter_map(|feeder| Some((boxes.get_index_of(feeder)?, reader))));
        }
        Side { outline: Outline { boxes: boxes.len(), edges }, boxes, omitted: 0 }
    }

    /// Some nodes in one role, amid their neighbours.
    pub(super) fn around(
        cards: &mut Cards,
        state: ModelState,
        core: &[NodeId],
        role: Role,
        context: IndexSet<Item>,
    ) -> Side {
        let members: FxHashSet<Item> = core.iter().map(|&node| Item::Node(node)).collect();
        let context = context.into_iter().filter(|item| !members.contains(item) && item.is_in(state.model));
        let shown = core.iter().take(MAX_CORE).map(|&node| (Item::Node(node), role));
        let items = shown.chain(context.take(MAX_CONTEXT).map(|item| (item, Role::Context)));
        Side { omitted: core.len().saturating_sub(MAX_CORE), ..Side::of(cards, state, items) }
    }

    /// The items that are drawn in a role.
    pub(super) fn items(&self, role: Role) -> impl Iterator<Item = Item> {
        self.boxes.iter().filter(move |(_, drawn)| drawn.1 == role).map(|(&item, _)| item)
    }
}

impl SceneContext {
    /// `links` must be sorted.
    pub(super) fn scene(&mut self, before: Side, after: Side, links: &[Link]) -> Scene {
        let mut lines = Vec::new();
        for (source, (item, &(_, role))) in before.boxes.iter().enumerate() {
            let Some(node) = item.node().filter(|_| role == Role::Removed) else { continue };
            let drawn = heirs(links, node).filter_map(|heir| after.boxes.get_index_of(&Item::Node(heir)));
            lines.extend(drawn.map(|heir| (source, heir)));
        }
        let twin = |(left, item): (usize, &Item)| Some((left, after.boxes.get_index_of(item)?));
        let twins = before.boxes.keys().enumerate().filter_map(twin).collect();
        let plan = Plan { outlines: [before.outline, after.outline], links: lines, twins };
        Scene {
            figure: self.plans.insert_full(plan).0,
            boxes: before.boxes.into_values().chain(after.boxes.into_values()).collect(),
            omitted: before.omitted + after.omitted,
            rewrite: None,
        }
    }
}
