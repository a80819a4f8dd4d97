//! Folding a graph into a tree of boxes that open, so that each box's content fits on a screen.
//!
//! The tree is built once, on the original, so a box is the same box before and after and at every level. [`scopes`]
//! makes boxes of subgraphs, functions and name scopes. Where too many are left, [`repeats`] stacks those that recur,
//! and [`stretches`] bundles the rest. [`placement`] adds the new nodes of one level, and [`views`] draws the
//! [`contents`] of each box.
//!
//! A fold holds nodes that are next to each other in the file, so the folds of the original form no cycle.

mod contents;
mod placement;
mod repeats;
mod scopes;
mod stretches;
mod views;

use rustc_hash::FxHashMap;

pub(super) use self::views::FoldView;
use super::item::Item;
use crate::ir::{GraphId, Model, NodeId};

/// The most boxes inside a fold, and on the first screen. Inputs and outputs come on top.
const MAX_BOXES: usize = 13;
const MAX_FIRST_BOXES: usize = 9;

/// The fold of the main graph.
const ROOT: usize = 0;

/// One box of a fold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Entry {
    Item(Item),
    Fold(usize),
}

/// A box, and the fold that it is in.
type Home = (Entry, usize);

#[derive(Clone, Default)]
struct Fold {
    parent: Option<usize>,
    /// Empty for a fold that is named after its operators.
    name: String,
    entries: Vec<Entry>,
    /// The If, Loop or call that the fold is the inside of, before and after.
    holders: [Option<NodeId>; 2],
    /// The fold of each of the holder's subgraphs.
    bodies: Vec<usize>,
    /// How many blocks it stacks, if it is a stack.
    repeats: Option<usize>,
    /// The stack of which it is one block.
    stack: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Folds {
    folds: Vec<Fold>,
    /// The fold of each function's body.
    functions: FxHashMap<GraphId, usize>,
}

/// An entry that has yet to get its place.
#[derive(Clone, Copy)]
struct Piece {
    entry: Entry,
    /// The nodes that it holds.
    weight: usize,
    /// The same for pieces that count as repeats of each other.
    signature: u64,
    /// How many values a cut just ahead of it would cross.
    crossing: usize,
}

impl Folds {
    pub(super) fn of(original: &Model) -> Folds {
        let mut folds = Folds { folds: vec![Fold::default()], functions: FxHashMap::default() };
        scopes::fold_model(&mut folds, original);
        folds
    }

    fn fill(&mut self, fold: usize, entries: impl IntoIterator<Item = Entry>) {
        for entry in entries {
            if let Entry::Fold(inner) = entry {
                self.folds[inner].parent = Some(fold);
            }
            self.folds[fold].entries.push(entry);
        }
    }

    fn add(&mut self, fold: Fold, pieces: &[Piece]) -> usize {
        self.folds.push(fold);
        self.fill(self.folds.len() - 1, pieces.iter().map(|piece| piece.entry));
        self.folds.len() - 1
    }

    /// Makes one piece of some, which must not be none.
    fn wrap(&mut self, fold: Fold, pieces: &[Piece]) -> Piece {
        let weight = pieces.iter().map(|piece| piece.weight).sum();
        Piece { entry: Entry::Fold(self.add(fold, pieces)), weight, ..pieces[0] }
    }

    /// Brings pieces down to a number.
    fn compress(&mut self, pieces: Vec<Piece>, limit: usize) -> Vec<Piece> {
        let pieces = if pieces.len() > limit { self.stack_repeats(&pieces) } else { pieces };
        self.bundle(pieces, limit)
    }

    fn name_of(&self, piece: &Piece) -> Option<&str> {
        let Entry::Fold(fold) = piece.entry else { return None };
        Some(self.folds[fold].name.as_str()).filter(|name| !name.is_empty())
    }

    /// A fold, and then each that encloses it.
    fn outward(&self, fold: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(fold), |&fold| self.folds[fold].parent)
    }

    /// The box of each item on one side.
    fn homes(&self, side: usize) -> FxHashMap<Item, Home> {
        let mut homes = FxHashMap::default();
        for (position, fold) in self.folds.iter().enumerate() {
            for &entry in &fold.entries {
                let item = match entry {
                    Entry::Item(item) => Some(item),
                    Entry::Fold(inner) => self.folds[inner].holders[side].map(Item::Node),
                };
                homes.extend(item.map(|item| (item, (entry, position))));
            }
        }
        homes
    }
}

impl Fold {
    fn named(name: impl Into<String>) -> Fold {
        Fold { name: name.into(), ..Fold::default() }
    }
}
