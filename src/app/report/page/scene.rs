//! A scene is one picture: part of a graph before, the same part after, and the links between them.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::Serialize;

use super::cards::{Cards, MAX_NEIGHBOUR_OPERANDS, ModelState};
use super::figure::Plan;
use super::item::Item;
use super::layout::Outline;
use crate::ir::NodeId;
use crate::rewrite::FateKind;

/// The most nodes and neighbours on one side of a neighbourhood.
const MAX_CORE: usize = 120;
const MAX_CONTEXT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Role {
    Removed,
    Added,
    Kept,
    /// On both sides, with something else inside.
    Changed,
    /// Drawn only to show where the others attach.
    Context,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        ["removed", "added", "kept", "changed", "context"][self as usize]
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
    /// How its nodes went, if no new one took their place.
    #[serde(skip)]
    pub end: Option<FateKind>,
}

impl Scene {
    pub(super) fn of(context: &mut SceneContext, plan: Plan, boxes: Vec<(usize, Role)>) -> Scene {
        Scene { figure: context.plans.insert_full(plan).0, boxes, omitted: 0, rewrite: None, end: None }
    }
}

/// What the scenes of all levels share.
#[derive(Default)]
pub(super) struct SceneContext {
    pub cards: Cards,
    pub plans: IndexSet<Plan, FxBuildHasher>,
}

impl Side {
    pub(super) fn of(cards: &mut Cards, state: ModelState, items: impl IntoIterator<Item = (Item, Role)>) -> Side {
        let describe = |(item, role)| {
            let card = cards.describe(state, item, role);
            (item, (cards.insert(card), role))
        };
        let boxes: IndexMap<_, _, _> = items.into_iter().map(describe).collect();
        let mut edges = IndexSet::<_, FxBuildHasher>::default();
        for (own, (item, &(_, role))) in boxes.iter().enumerate() {
            // A neighbour's operands are read only in part, so an edge is sought from both ends.
            let most = if role == Role::Context { MAX_NEIGHBOUR_OPERANDS } else { usize::MAX };
            let feeders = item.first_feeders(state.model, most);
            edges.extend(feeders.iter().filter_map(|feeder| Some((boxes.get_index_of(feeder)?, own))));
        }
        for (own, item) in boxes.keys().enumerate() {
            let readers = item.first_readers(state.model, MAX_NEIGHBOUR_OPERANDS);
            edges.extend(readers.iter().filter_map(|reader| Some((own, boxes.get_index_of(reader)?))));
        }
        Side { outline: Outline { boxes: boxes.len(), edges: edges.into_iter().collect() }, boxes, omitted: 0 }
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
    pub(super) fn scene<I>(&mut self, before: Side, after: Side, heirs: impl Fn(NodeId) -> I) -> Scene
    where
        I: Iterator<Item = NodeId>,
    {
        let mut lines = Vec::new();
        for (source, (item, &(_, role))) in before.boxes.iter().enumerate() {
            let Some(node) = item.node().filter(|_| role == Role::Removed) else { continue };
            let drawn = heirs(node).filter_map(|heir| after.boxes.get_index_of(&Item::Node(heir)));
            lines.extend(drawn.map(|heir| (source, heir)));
        }
        let twin = |(left, item): (usize, &Item)| Some((left, after.boxes.get_index_of(item)?));
        let twins = before.boxes.keys().enumerate().filter_map(twin).collect();
        let plan = Plan { outlines: [before.outline, after.outline], links: lines, twins };
        let boxes = before.boxes.into_values().chain(after.boxes.into_values()).collect();
        Scene { omitted: before.omitted + after.omitted, ..Scene::of(self, plan, boxes) }
    }
}
