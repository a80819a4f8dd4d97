//! The scene of each fold: its boxes before and after, between those outside that they are wired to.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::contents::Content;
use super::{Entry, Fold, Folds, Home, MAX_BOXES};
use crate::app::report::counted;
use crate::app::report::page::cards::{Card, Cards};
use crate::app::report::page::figure::Plan;
use crate::app::report::page::item::Item;
use crate::app::report::page::layout::Outline;
use crate::app::report::page::level::Pair;
use crate::app::report::page::scene::{Role, Scene, SceneContext};

/// The most boxes from outside, above a fold's own and below them.
const MAX_NEIGHBOURS: usize = 3;

#[derive(Serialize)]
pub(in crate::app::report::page) struct FoldView {
    parent: Option<usize>,
    title: String,
    /// The nodes inside before and after, or the ports if there are none.
    sizes: [usize; 2],
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<usize>,
    pub scene: Scene,
}

struct Viewer<'a> {
    folds: &'a Folds,
    pair: &'a Pair<'a>,
    homes: [FxHashMap<Item, Home>; 2],
    contents: [Vec<Content<'a>>; 2],
}

impl Folds {
    pub(in crate::app::report::page) fn views(&self, context: &mut SceneContext, pair: &Pair) -> Vec<FoldView> {
        let homes = [0, 1].map(|side| self.homes(side));
        let contents = [0, 1].map(|side| self.contents(pair, side, &homes[side]));
        let viewer = Viewer { folds: self, pair, homes, contents };
        let view = |(position, fold): (usize, &Fold)| FoldView {
            parent: fold.parent,
            title: viewer.title(position, usize::from(!viewer.exists(0, Entry::Fold(position)))),
            sizes: viewer.contents.each_ref().map(|side| match side[position].nodes {
                0 => side[position].ports,
                nodes => nodes,
            }),
            stack: fold.stack,
            scene: viewer.scene(context, position),
        };
        self.folds.iter().enumerate().map(view).collect()
    }
}

impl Viewer<'_> {
    fn exists(&self, side: usize, entry: Entry) -> bool {
        match entry {
            Entry::Item(item) => item.is_in(self.pair.states[side].model),
            Entry::Fold(fold) => {
                let Content { nodes, ports, .. } = self.contents[side][fold];
                nodes + ports > 0 || self.folds.folds[fold].holders[side].is_some()
            }
        }
    }

    /// Whether the node that held a fold is gone, though what was inside may live on.
    fn is_inlined(&self, fold: usize) -> bool {
        matches!(self.folds.folds[fold].holders, [Some(_), None])
    }

    fn role(&self, side: usize, entry: Entry) -> Role {
        match entry {
            Entry::Item(item) => self.pair.role(item),
            Entry::Fold(fold) if self.is_inlined(fold) => [Role::Removed, Role::Added][side],
            Entry::Fold(_) if !self.exists(1, entry) => Role::Removed,
            Entry::Fold(_) if !self.exists(0, entry) => Role::Added,
            Entry::Fold(fold) if self.contents.iter().any(|side| side[fold].has_changed) => Role::Changed,
            Entry::Fold(_) => Role::Kept,
        }
    }

    fn title(&self, position: usize, side: usize) -> String {
        match (self.folds.folds[position].name.as_str(), &self.contents[side][position]) {
            ("", Content { nodes: 0, .. }) => "ports".into(),
            ("", content) => content.operator_names(),
            (name, _) if side == 1 && self.is_inlined(position) => format!("from {name}"),
            (name, _) => name.into(),
        }
    }

    fn card(&self, cards: &mut Cards, side: usize, entry: Entry, role: Role) -> usize {
        let state = self.pair.states[side];
        let card = match entry {
            Entry::Item(item) => {
                let callee = item.node().and_then(|node| state.model.function(state.model[node].op()));
                let fold = callee.and_then(|function| self.folds.functions.get(&function.body)).copied();
                cards.describe(state, item, role).opening(fold)
            }
            Entry::Fold(position) => {
                let (fold, content) = (&self.folds.folds[position], &self.contents[side][position]);
                let caption = match content.nodes {
                    0 if content.ports > 0 && fold.holders[side].is_none() => {
                        counted(content.ports, "tensor", "tensors")
                    }
                    1 if !fold.name.is_empty() => content.operator_names(),
                    nodes => counted(nodes, "node", "nodes"),
                };
                let card = match fold.holders[side] {
                    Some(holder) => cards.describe(state, Item::Node(holder), role),
                    None => Card::of_fold(self.title(position, side), fold.repeats),
                };
                card.opening(Some(position)).captioned(caption)
            }
        };
        cards.insert(card)
    }

    /// The boxes that a fold shows on one side, and the folds whose wires run between them. Where what is left of a
    /// changed fold fits on a screen, the side after does without the nameless folds inside it.
    fn own_boxes(&self, fold: usize, side: usize) -> (IndexSet<Entry>, Vec<usize>) {
        let is_sparse = side == 1 && self.contents[0][fold].has_changed && self.contents[1][fold].nodes <= MAX_BOXES;
        let (mut own, mut opened) = (IndexSet::new(), vec![fold]);
        let mut pending: Vec<Entry> = self.folds.folds[fold].entries.iter().rev().copied().collect();
        while let Some(entry) = pending.pop() {
            match entry {
                Entry::Fold(inner)
                    if is_sparse && self.folds.folds[inner].name.is_empty() && self.contents[0][inner].nodes > 0 =>
                {
                    opened.push(inner);
                    pending.extend(self.folds.folds[inner].entries.iter().rev());
                }
                _ => own.extend(self.exists(side, entry).then_some(entry)),
            }
        }
        (own, opened)
    }

    /// The position of the box that is or holds another.
    fn box_of(&self, boxes: &IndexSet<Entry>, (entry, fold): Home) -> Option<usize> {
        let mut enclosing = [entry].into_iter().chain(self.folds.outward(fold).map(Entry::Fold));
        enclosing.find_map(|entry| boxes.get_index_of(&entry))
    }

    /// The boxes of one side with their wires. The fold's own come first, and are also returned by themselves.
    fn side(&self, cards: &mut Cards, fold: usize, side: usize) -> (IndexSet<Entry>, Vec<(usize, Role)>, Outline) {
        let (own, opened) = self.own_boxes(fold, side);
        let roles = own.iter().map(|&entry| (entry, self.role(side, entry)));
        let mut boxes: Vec<_> = roles.map(|(entry, role)| (self.card(cards, side, entry, role), role)).collect();
        let wires = opened.iter().flat_map(|&fold| &self.contents[side][fold].wires);
        let ends = |&[from, to]: &[Home; 2]| self.box_of(&own, from).zip(self.box_of(&own, to));
        let mut edges: IndexSet<(usize, usize)> = wires.filter_map(ends).collect();
        for (wires, is_incoming) in self.contents[side][fold].outer.iter().zip([true, false]) {
            let outside: IndexSet<Entry> = wires.iter().map(|&(_, other)| other).collect();
            let named = if outside.len() > MAX_NEIGHBOURS { MAX_NEIGHBOURS - 1 } else { outside.len() };
            let first = boxes.len();
            let neighbours = outside.iter().take(named).map(|&other| self.card(cards, side, other, Role::Context));
            boxes.extend(neighbours.map(|card| (card, Role::Context)));
            if outside.len() > named {
                let rest = Card::of_fold("…".into(), None).captioned(format!("{} more", outside.len() - named));
                boxes.push((cards.insert(rest), Role::Context));
            }
            for (inner, other) in wires.iter().filter_map(|(a, b)| self.box_of(&own, *a).zip(outside.get_index_of(b))) {
                let other = first + other.min(named);
                edges.insert(if is_incoming { (other, inner) } else { (inner, other) });
            }
        }
        let outline = Outline { boxes: boxes.len(), edges: edges.into_iter().collect() };
        (own, boxes, outline)
    }

    fn scene(&self, context: &mut SceneContext, fold: usize) -> Scene {
        let [(old, before, first), (new, after, second)] = [0, 1].map(|side| self.side(&mut context.cards, fold, side));
        let box_of = |heir| self.box_of(&new, *self.homes[1].get(&Item::Node(heir))?);
        let (mut links, mut twins) = (IndexSet::new(), Vec::new());
        for (source, entry) in old.iter().enumerate() {
            match (new.get_index_of(entry), entry) {
                (Some(twin), _) => twins.push((source, twin)),
                (None, &Entry::Item(Item::Node(node))) => {
                    links.extend(self.pair.lineage.heirs(node).filter_map(box_of).map(|heir| (source, heir)));
                }
                _ => {}
            }
        }
        // What was laid open stands beside the box that it is in before.
        let homes = new.iter().enumerate().filter_map(|(position, entry)| match entry {
            Entry::Item(item) if !old.contains(entry) => {
                Some((self.box_of(&old, *self.homes[1].get(item)?)?, position))
            }
            _ => None,
        });
        twins.extend(homes);
        let plan = Plan { outlines: [first, second], links: links.into_iter().collect(), twins };
        Scene::of(context, plan, [before, after].concat())
    }
}
