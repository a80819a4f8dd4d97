//! The scene of each fold: its boxes before and after, between those outside that they are wired to.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::{Entry, Folds};
use crate::app::report::counted;
use crate::app::report::page::cards::{Card, Cards};
use crate::app::report::page::figure::Plan;
use crate::app::report::page::item::Item;
use crate::app::report::page::layout::Outline;
use crate::app::report::page::level::Pair;
use crate::app::report::page::scene::{Role, Scene, SceneContext};

/// The most boxes from outside, above a fold's own and below them.
const MAX_NEIGHBOURS: usize = 3;
const TITLE_CHARACTERS: usize = 18;

#[derive(Serialize)]
pub(in crate::app::report::page) struct FoldView {
    parent: Option<usize>,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<usize>,
    pub scene: Scene,
}

type Wires = IndexSet<(Entry, Entry), FxBuildHasher>;

/// One fold on one side.
#[derive(Clone, Default)]
struct Content<'a> {
    /// The nodes and the ports inside, at any depth.
    nodes: usize,
    ports: usize,
    operators: IndexMap<&'a str, usize, FxBuildHasher>,
    has_changed: bool,
    wires: Wires,
    /// The wires from outside and to the outside, each with its own box first.
    outer: [Wires; 2],
}

struct Viewer<'a> {
    folds: &'a Folds,
    pair: &'a Pair<'a>,
    homes: [FxHashMap<Item, (Entry, usize)>; 2],
    contents: [Vec<Content<'a>>; 2],
}

impl Folds {
    pub(in crate::app::report::page) fn views(&self, context: &mut SceneContext, pair: &Pair) -> Vec<FoldView> {
        let homes = [0, 1].map(|side| self.homes(side));
        let contents = [0, 1].map(|side| self.contents(pair, side, &homes[side]));
        let viewer = Viewer { folds: self, pair, homes, contents };
        let view = |(position, fold): (usize, &super::Fold)| FoldView {
            parent: fold.parent,
            title: viewer.title(position, usize::from(!viewer.exists(0, Entry::Fold(position)))),
            stack: fold.stack,
            scene: viewer.scene(context, position),
        };
        self.folds.iter().enumerate().map(view).collect()
    }

    fn contents<'a>(&self, pair: &Pair<'a>, side: usize, homes: &FxHashMap<Item, (Entry, usize)>) -> Vec<Content<'a>> {
        let model = pair.states[side].model;
        let mut contents = vec![Content::default(); self.folds.len()];
        let depths: Vec<usize> = (0..self.folds.len()).map(|fold| self.outward(fold).count()).collect();
        for (item, &home) in Item::all(model).filter_map(|item| Some((item, homes.get(&item)?))) {
            let has_changed = pair.role(item) != Role::Kept;
            for fold in self.outward(home.1) {
                let content = &mut contents[fold];
                content.has_changed |= has_changed;
                content.ports += usize::from(item.node().is_none());
                if let Some(node) = item.node() {
                    content.nodes += 1;
                    *content.operators.entry(&model[node].op().op_type).or_default() += 1;
                }
            }
            for &feeder in item.feeders(model).iter().filter_map(|feeder| homes.get(feeder)) {
                // Both ends climb until they are boxes of one fold.
                let (mut ends, mut passed) = ([feeder, home], Vec::new());
                while ends[0].1 != ends[1].1 {
                    let deeper = usize::from(depths[ends[1].1] > depths[ends[0].1]);
                    let (entry, fold) = ends[deeper];
                    passed.push((deeper, entry, fold));
                    ends[deeper] = (Entry::Fold(fold), self.folds[fold].parent.unwrap_or(fold));
                }
                contents[ends[0].1].wires.extend((ends[0].0 != ends[1].0).then_some((ends[0].0, ends[1].0)));
                for (end, entry, fold) in passed {
                    contents[fold].outer[1 - end].insert((entry, ends[1 - end].0));
                }
            }
        }
        contents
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

    /// A fold's name, or else its commonest operators.
    fn title(&self, position: usize, side: usize) -> String {
        let (fold, content) = (&self.folds.folds[position], &self.contents[side][position]);
        let mut title =
            if side == 1 && self.is_inlined(position) { format!("from {}", fold.name) } else { fold.name.clone() };
        if title.is_empty() {
            let mut operators: Vec<_> = content.operators.iter().collect();
            operators.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            for (operator, _) in operators {
                if !title.is_empty() && title.len() + operator.len() + 2 > TITLE_CHARACTERS {
                    title += "…";
                    break;
                }
                title = if title.is_empty() { operator.to_string() } else { format!("{title}, {operator}") };
            }
        }
        if title.is_empty() { "ports".into() } else { title }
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
                let caption = match (content.nodes, content.operators.keys().next()) {
                    (0, _) if content.ports > 0 && fold.holders[side].is_none() => {
                        counted(content.ports, "tensor", "tensors")
                    }
                    (1, Some(operator)) if !fold.name.is_empty() => operator.to_string(),
                    (nodes, _) => counted(nodes, "node", "nodes"),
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

    /// The boxes of one side with their wires. The fold's own come first, and are also returned by themselves.
    fn side(&self, cards: &mut Cards, fold: usize, side: usize) -> (IndexSet<Entry>, Vec<(usize, Role)>, Outline) {
        let entries = self.folds.folds[fold].entries.iter().copied();
        let own: IndexSet<Entry> = entries.filter(|&entry| self.exists(side, entry)).collect();
        let roles = own.iter().map(|&entry| (entry, self.role(side, entry)));
        let mut boxes: Vec<_> = roles.map(|(entry, role)| (self.card(cards, side, entry, role), role)).collect();
        let content = &self.contents[side][fold];
        let ends = |(from, to): &(Entry, Entry)| own.get_index_of(from).zip(own.get_index_of(to));
        let mut edges: IndexSet<(usize, usize)> = content.wires.iter().filter_map(ends).collect();
        for (wires, is_incoming) in content.outer.iter().zip([true, false]) {
            let outside: IndexSet<Entry> = wires.iter().map(|&(_, other)| other).collect();
            let named = if outside.len() > MAX_NEIGHBOURS { MAX_NEIGHBOURS - 1 } else { outside.len() };
            let first = boxes.len();
            let neighbours = outside.iter().take(named).map(|&other| self.card(cards, side, other, Role::Context));
            boxes.extend(neighbours.map(|card| (card, Role::Context)));
            if outside.len() > named {
                let rest = Card::of_fold("…".into(), None).captioned(format!("{} more", outside.len() - named));
                boxes.push((cards.insert(rest), Role::Context));
            }
            for (inner, other) in wires.iter().filter_map(|(a, b)| own.get_index_of(a).zip(outside.get_index_of(b))) {
                let other = first + other.min(named);
                edges.insert(if is_incoming { (other, inner) } else { (inner, other) });
            }
        }
        let outline = Outline { boxes: boxes.len(), edges: edges.into_iter().collect() };
        (own, boxes, outline)
    }

    fn scene(&self, context: &mut SceneContext, fold: usize) -> Scene {
        let [(old, before, first), (new, after, second)] = [0, 1].map(|side| self.side(&mut context.cards, fold, side));
        let box_of = |heir| {
            let &(entry, home) = self.homes[1].get(&Item::Node(heir))?;
            let mut enclosing = [entry].into_iter().chain(self.folds.outward(home).map(Entry::Fold));
            enclosing.find_map(|entry| new.get_index_of(&entry))
        };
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
        let plan = Plan { outlines: [first, second], links: links.into_iter().collect(), twins };
        Scene::of(context, plan, [before, after].concat())
    }
}
