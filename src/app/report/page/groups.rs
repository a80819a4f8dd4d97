//! Gathering scenes that show the same thing, as the layers of a network do.

use indexmap::IndexMap;
use serde::Serialize;

use super::cards::Cards;
use super::scene::{Role, Scene};
use crate::rewrite::FateKind;

/// Scenes with the same operators before, and the same after.
#[derive(Serialize)]
pub(super) struct Group {
    /// The operators, as in `Add ×2, Relu`.
    pub before: String,
    /// Empty if nothing took their place.
    pub after: String,
    /// How the nodes went in that case.
    pub end: Option<FateKind>,
    pub scenes: Vec<Scene>,
}

impl Group {
    /// The nodes that its scenes are about.
    pub(super) fn weight(&self) -> usize {
        self.scenes.iter().flat_map(|scene| &scene.boxes).filter(|(_, role)| *role != Role::Context).count()
    }
}

/// The groups, in the order of their first scenes.
pub(super) fn group(cards: &Cards, scenes: impl IntoIterator<Item = Scene>) -> Vec<Group> {
    let mut groups = IndexMap::new();
    for scene in scenes {
        let count = |wanted: Role| {
            let mut counts = IndexMap::<(&str, &str), usize>::new();
            for (card, _) in scene.boxes.iter().filter(|(_, role)| *role == wanted) {
                let card = &cards.cards[*card];
                *counts.entry((&card.domain, &card.op)).or_default() += 1;
            }
            counts
        };
        let (before, after, end) = (count(Role::Removed), count(Role::Added), scene.end);
        let key = [&before, &after].map(|counts| {
            let mut sorted: Vec<_> = counts.clone().into_iter().collect();
            sorted.sort_unstable();
            sorted
        });
        let start = || Group { before: title(&before), after: title(&after), end, scenes: Vec::new() };
        groups.entry((key, end)).or_insert_with(start).scenes.push(scene);
    }
    groups.into_values().collect()
}

fn title(counts: &IndexMap<(&str, &str), usize>) -> String {
    let name =
        |(&(_, op), &count): (&(&str, &str), &usize)| if count == 1 { op.into() } else { format!("{op} ×{count}") };
    counts.iter().map(name).collect::<Vec<_>>().join(", ")
}
