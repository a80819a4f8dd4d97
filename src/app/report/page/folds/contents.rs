//! What each fold holds on one side, and how that is wired.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Entry, Folds, Home};
use crate::app::report::page::item::Item;
use crate::app::report::page::level::Pair;
use crate::app::report::page::scene::Role;
use crate::infer;
use crate::ops::{self, Trait};

const TITLE_CHARACTERS: usize = 18;

#[derive(Clone, Default)]
pub(super) struct Content<'a> {
    /// The nodes and the ports inside, at any depth.
    pub nodes: usize,
    pub ports: usize,
    /// Each operator inside, with how much it says about the fold and how often it occurs.
    operators: IndexMap<&'a str, (u8, usize), FxBuildHasher>,
    pub has_changed: bool,
    /// The wires between its boxes, by the innermost boxes at their ends.
    pub wires: Vec<[Home; 2]>,
    /// The wires from outside and to the outside, by the innermost box within and the outermost without.
    pub outer: [IndexSet<(Home, Entry), FxBuildHasher>; 2],
}

impl Content<'_> {
    /// The most telling operators, as many as fit in a box.
    pub(super) fn operator_names(&self) -> String {
        let mut operators: Vec<_> = self.operators.iter().collect();
        operators.sort_by_key(|&(_, rank)| Reverse(rank));
        let mut names = String::new();
        for (operator, _) in operators {
            if !names.is_empty() && names.len() + operator.len() + 2 > TITLE_CHARACTERS {
                return names + "…";
            }
            names = if names.is_empty() { operator.to_string() } else { format!("{names}, {operator}") };
        }
        names
    }
}

/// Sums of products say most about a stretch of nodes, and moving or measuring data says least.
fn significance(entry: Option<&ops::Op>) -> u8 {
    match entry {
        Some(entry) if entry.moves(0) || !entry.role(0).reads_elements() || entry.has(Trait::Converts) => 0,
        Some(entry) if !entry.has(Trait::Noisy) => 1,
        _ => 2,
    }
}

impl Folds {
    pub(super) fn contents<'a>(&self, pair: &Pair<'a>, side: usize, homes: &FxHashMap<Item, Home>) -> Vec<Content<'a>> {
        let model = pair.states[side].model;
        let mut contents = vec![Content::default(); self.folds.len()];
        let depths: Vec<usize> = (0..self.folds.len()).map(|fold| self.outward(fold).count()).collect();
        for (item, &home) in Item::all(model).filter_map(|item| Some((item, homes.get(&item)?))) {
            let has_changed = pair.role(item) != Role::Kept;
            let operator = item.node().map(|node| (&model[node].op().op_type, significance(infer::entry(model, node))));
            for fold in self.outward(home.1) {
                let content = &mut contents[fold];
                content.has_changed |= has_changed;
                content.ports += usize::from(operator.is_none());
                if let Some((name, significance)) = operator {
                    content.nodes += 1;
                    content.operators.entry(name).or_insert((significance, 0)).1 += 1;
                }
            }
            for &feeder in item.feeders(model).iter().filter_map(|feeder| homes.get(feeder)) {
                // Both ends climb until they are boxes of one fold.
                let wire = [feeder, home];
                let (mut ends, mut passed) = (wire, Vec::new());
                while ends[0].1 != ends[1].1 {
                    let deeper = usize::from(depths[ends[1].1] > depths[ends[0].1]);
                    let fold = ends[deeper].1;
                    passed.push((deeper, fold));
                    ends[deeper] = (Entry::Fold(fold), self.folds[fold].parent.unwrap_or(fold));
                }
                contents[ends[0].1].wires.extend((ends[0].0 != ends[1].0).then_some(wire));
                for (end, fold) in passed {
                    contents[fold].outer[1 - end].insert((wire[end], ends[1 - end].0));
                }
            }
        }
        contents
    }
}
