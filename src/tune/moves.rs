//! The changes that are worth a trial on the whole model, the most promising first.
//!
//! Neighbouring layers share their changes of layout, and small gains only show together. So each pass is tried on many
//! layers at once, before single layers are tried in other forms.

use indexmap::{IndexMap, IndexSet};

use super::layers::Layer;
use crate::rewrite::choices::{Choice, Choices, EVERY_LAYER};

/// A form that is this fast alone is expected to win in the model too.
const WINS_ALONE: f64 = 0.95;

/// A form that is this fast alone is not tried again once it is chosen.
const WINS_CLEARLY: f64 = 0.75;

/// A form that is slower than this alone has no chance.
const HAS_A_CHANCE: f64 = 1.12;

/// The least share of the model's time at which a change of many layers, and of one, could be measured.
const MEASURABLE_TOGETHER: f64 = 0.005;
const MEASURABLE_ALONE: f64 = 0.03;

pub(super) enum Move {
    /// Gives layers these forms, in place of those that they have.
    Take(Vec<Choice>),
    /// Gives layers these forms, unless they have one already.
    Fill(Vec<Choice>),
    /// Leaves a layer as the model has it.
    Undo(String),
}

impl Move {
    /// The choices after the move, and what has changed in words.
    pub fn apply(&self, before: &Choices) -> (Choices, String) {
        let is_rival =
            |old: &Choice, new: &Choice| old.layer == new.layer && (new.layer != EVERY_LAYER || old.pass == new.pass);
        let mut after = before.clone();
        let new: Vec<&Choice> = match self {
            Move::Take(choices) => choices.iter().filter(|new| !before.0.contains(new)).collect(),
            Move::Fill(choices) => {
                choices.iter().filter(|new| !before.0.iter().any(|old| is_rival(old, new))).collect()
            }
            Move::Undo(layer) => {
                after.0.retain(|old| old.layer != *layer);
                return (after, format!("{layer} as it was"));
            }
        };
        after.0.retain(|old| !new.iter().any(|new| is_rival(old, new)));
        after.0.extend(new.iter().copied().cloned());
        (after, describe(&new))
    }
}

fn describe(choices: &[&Choice]) -> String {
    match choices {
        [] => String::new(),
        [one] if one.leaves_out() => format!("without {}", one.pass),
        [first, ..] if first.leaves_out() => "without any of ONNX Runtime's fusions".into(),
        [one] if one.layer == EVERY_LAYER => one.pass.clone(),
        [one] => format!("{} ({}) for {}", one.pass, one.form, one.layer),
        [first, ..] => format!("{} for {} kinds of layer", first.pass, choices.len()),
    }
}

/// A form of a layer, with what its time alone leads one to expect.
#[derive(Clone, Copy)]
struct Prospect<'a> {
    choice: &'a Choice,
    layer: &'a Layer,
    ratio: Option<f64>,
}

impl Prospect<'_> {
    /// The share of the model's time that it would save.
    fn gain(&self) -> f64 {
        self.layer.share.zip(self.ratio).map_or(0.0, |(share, ratio)| share * (1.0 - ratio))
    }
}

/// The forms of a layer that have a chance, the fastest first.
fn prospects(layer: &Layer) -> Vec<Prospect<'_>> {
    let forms = layer.forms.iter().map(|(choice, ratio)| Prospect { choice, layer, ratio: *ratio });
    let mut found: Vec<Prospect> = forms.filter(|form| form.ratio.is_none_or(|ratio| ratio < HAS_A_CHANCE)).collect();
    found.sort_by(|a, b| b.gain().total_cmp(&a.gain()));
    found
}

/// For each pass, its winners, and then its best form for every other layer.
pub(super) fn by_pass(layers: &[Layer]) -> Vec<Move> {
    let mut passes = IndexMap::<&str, Vec<Prospect>>::new();
    for layer in layers {
        let mut seen = IndexSet::new();
        for prospect in prospects(layer).into_iter().filter(|prospect| seen.insert(&prospect.choice.pass)) {
            passes.entry(&prospect.choice.pass).or_default().push(prospect);
        }
    }
    let gain = |prospects: &[Prospect]| prospects.iter().map(|prospect| prospect.gain().max(0.0)).sum::<f64>();
    passes.sort_by(|_, a, _, b| gain(b).total_cmp(&gain(a)));

    let mut moves = Vec::new();
    for prospects in passes.values() {
        let is_winner = |prospect: &&Prospect| prospect.ratio.is_some_and(|ratio| ratio < WINS_ALONE);
        for set in [prospects.iter().filter(is_winner).collect::<Vec<_>>(), prospects.iter().collect()] {
            if set.iter().map(|prospect| prospect.layer.share.unwrap_or(1.0)).sum::<f64>() >= MEASURABLE_TOGETHER {
                let choices = set.iter().map(|prospect| prospect.choice.clone()).collect();
                // Without times, nothing says that the pass which came first is the better one.
                let is_untimed = set.iter().all(|prospect| prospect.ratio.is_none());
                moves.push(if is_untimed { Move::Take(choices) } else { Move::Fill(choices) });
            }
        }
    }
    moves
}

/// For each layer that takes much of the time, its best few forms, and the layer as it was if that could be faster.
pub(super) fn by_layer(layers: &[Layer]) -> Vec<Move> {
    let mut large: Vec<&Layer> =
        layers.iter().filter(|layer| layer.share.is_none_or(|share| share >= MEASURABLE_ALONE)).collect();
    large.sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    let mut moves = Vec::new();
    for layer in large {
        let prospects = prospects(layer);
        // An untimed layer's first form has been tried with the rest of its pass.
        let others =
            prospects.iter().skip(usize::from(layer.share.is_none())).take(if layer.share.is_some() { 3 } else { 1 });
        moves.extend(others.map(|prospect| Move::Take(vec![prospect.choice.clone()])));
        let doubtful = prospects.first().filter(|best| best.ratio.is_some_and(|ratio| ratio > WINS_CLEARLY));
        moves.extend(doubtful.map(|best| Move::Undo(best.choice.layer.clone())));
    }
    moves
}
