//! The trials that follow the two small ones: typical sizes, each setting of a switch, other magnitudes, and defaults.

use indexmap::IndexSet;

use super::roles::Role;
use super::sizes::{self, SCHEMES, Scheme};
use super::typical::{self, Layout, RUNGS, Unequal};
use super::values::{Draw, Setting};
use super::{Attempt, Generator, Input, Sizes};
use crate::error::{Context, Result};
use crate::runtimes::Tensors;
use crate::tensor::{DType, Tensor};

/// The most combinations of switches that are tried.
const MAX_CHOICES: usize = 8;

/// Limits on the elements that one run computes: to afford a batch of 16, a batch of 2, and a size at all.
const CHEAP_WORK: u64 = 1 << 20;
const MODERATE_WORK: u64 = 1 << 26;
const MAX_WORK: u64 = 1 << 29;
/// No tensor may reach this size, since it may be an output that is kept for every trial.
const MAX_TENSOR: u64 = 1 << 24;

/// How large the values of an unrestricted input are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Magnitude {
    /// That of normalized data.
    Usual,
    /// Small enough for an epsilon to matter.
    Faint,
    /// Past the knees of activation functions.
    Loud,
    Pixels,
    /// That of 16-bit sound.
    Huge,
}

impl Magnitude {
    fn bounds(self) -> (f64, f64) {
        match self {
            Magnitude::Usual => (-2.0, 2.0),
            Magnitude::Faint => (-0.01, 0.01),
            Magnitude::Loud => (-16.0, 16.0),
            Magnitude::Pixels => (0.0, 255.0),
            Magnitude::Huge => (-32000.0, 32000.0),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Sizing {
    Typical(Layout),
    /// As in the first or second small trial.
    Small(Scheme, usize),
}

/// Which inputs that have a default get another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Overrides {
    None,
    Floats,
    Others,
}

/// How to make the inputs of one further trial.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Recipe {
    sizing: Sizing,
    cautious: bool,
    /// Numbers the combination of the switches' settings.
    choice: usize,
    magnitude: Magnitude,
    overrides: Overrides,
}

impl Recipe {
    /// Whether the values may lie outside what the model was made for.
    pub(crate) fn is_stress(&self) -> bool {
        self.magnitude != Magnitude::Usual
    }

    /// What sets the trial apart, besides its sizes.
    pub(crate) fn describe(&self) -> Option<String> {
        let (least, most) = self.magnitude.bounds();
        let values = self.is_stress().then(|| format!("values from {least} to {most}"));
        values.or((self.overrides != Overrides::None).then(|| "defaults overridden".into()))
    }
}

impl Input {
    /// The values to try for a lone boolean, or for a lone integer that the graph compares with constants.
    fn settings(&self) -> Vec<f64> {
        match self.axes.iter().all(|axis| *axis == sizes::Axis::Fixed(1)) {
            true if self.dtype == DType::Bool => vec![1.0, 0.0],
            true if self.role == Role::Free && !self.landmarks.is_empty() => {
                let beside = [self.landmarks[0] + 1.0, self.landmarks[0] - 1.0];
                self.landmarks.iter().copied().chain(beside).collect()
            }
            _ => Vec::new(),
        }
    }

    fn has_any_magnitude(&self, magnitude: Magnitude) -> bool {
        let is_wide = self.dtype.is_integer() && self.dtype.size() > Some(1) && self.settings().is_empty();
        let suits = match self.role {
            Role::Free => self.dtype.is_float() || is_wide && magnitude == Magnitude::Pixels,
            Role::Positive => self.dtype.is_float(),
            _ => false,
        };
        suits && !self.steers_sizes
    }
}

impl Generator<'_> {
    /// How many combinations of switches there are to try.
    pub(crate) fn choices(&self) -> usize {
        let counts = self.inputs.iter().map(|input| input.settings().len().max(1));
        counts.fold(1, |choices, count| (choices * count).min(MAX_CHOICES))
    }

    /// Ways to make a trial at typical sizes, the most searching first. They end with the sizes of `accepted`.
    pub(crate) fn typical_recipes(&self, choice: usize, accepted: Option<Attempt>) -> Vec<Recipe> {
        let layouts =
            (0..RUNGS).flat_map(|rung| [Unequal::AllButBatches, Unequal::None].map(|unequal| (rung, unequal)));
        let affordable = layouts.flat_map(|(rung, unequal)| {
            let budgets = [(16, if self.is_light { CHEAP_WORK } else { 0 }), (2, MODERATE_WORK), (1, MAX_WORK)];
            let layout = move |batch| Layout { batch, rung, unequal, is_long: false };
            let fits = |&(batch, budget): &(usize, u64)| self.work(layout(batch)) < budget;
            // Many a model declares an open batch, and runs only with one entry.
            let batches = budgets.into_iter().find(fits).map(|(most, _)| [most, 1]);
            batches.into_iter().flatten().map(move |batch| Sizing::Typical(layout(batch)))
        });
        let small = accepted.map_or(SCHEMES[0], |attempt| attempt.scheme);
        let mut seen = IndexSet::new();
        let sizings = affordable.chain([Sizing::Small(small, 1), Sizing::Small(small, 0)]);
        let sizings: Vec<_> = sizings.filter(|&sizing| seen.insert(self.shapes(sizing))).collect();
        let recipe = |cautious, sizing| Recipe {
            sizing,
            cautious,
            choice,
            magnitude: Magnitude::Usual,
            overrides: Overrides::None,
        };
        self.moods().flat_map(|cautious| sizings.iter().map(move |&sizing| recipe(cautious, sizing))).collect()
    }

    /// Trials like an accepted one, each with the ways to make it.
    pub(crate) fn variations(&self, base: Recipe, magnitudes: &[Magnitude]) -> Vec<Vec<Recipe>> {
        let mut trials = Vec::new();
        let layout = match base.sizing {
            Sizing::Typical(layout) => layout,
            Sizing::Small(..) => Layout { batch: 2, rung: RUNGS, unequal: Unequal::None, is_long: false },
        };
        let (pair, single) = (Layout { batch: 2, ..layout }, Layout { batch: 1, ..layout });
        let apart = (Layout { unequal: Unequal::All, ..pair }, pair, MAX_WORK);
        let long = (Layout { is_long: true, ..single }, single, if self.is_light { MODERATE_WORK } else { 0 });
        for (other, usual, budget) in [apart, long] {
            if self.shapes(Sizing::Typical(other)) != self.shapes(Sizing::Typical(usual)) && self.work(other) < budget {
                trials.push(vec![Recipe { sizing: Sizing::Typical(other), ..base }]);
            }
        }

        let mut bases = vec![base];
        if matches!(base.sizing, Sizing::Typical(Layout { batch: 2, .. })) {
            bases.insert(0, Recipe { sizing: Sizing::Typical(single), ..base });
        }
        // Only the caches of a language model have a magnitude, and long ones show no more than short ones.
        if typical::has_tokens(&self.inputs) && !self.is_light {
            bases.insert(0, Recipe { sizing: Sizing::Small(SCHEMES[0], 0), ..base });
        }
        for &magnitude in magnitudes {
            if self.inputs.iter().any(|input| input.has_any_magnitude(magnitude) && !self.is_chosen(input)) {
                trials.push(bases.iter().map(|&base| Recipe { magnitude, ..base }).collect());
            }
        }
        for overrides in [Overrides::Floats, Overrides::Others] {
            if self.overridden(overrides).next().is_some() {
                trials.push(bases.iter().map(|&base| Recipe { overrides, ..base }).collect());
            }
        }
        trials
    }

    /// The inputs that a recipe describes, and their dynamic sizes. `trial` chooses the random stream.
    pub(crate) fn follow(&self, recipe: &Recipe, trial: usize) -> Result<(Sizes, Tensors)> {
        let (inputs, sizes) = self.sized(recipe.sizing);
        let setting = Setting { pads_widely: !recipe.cautious, ..Setting::of(inputs, &sizes, recipe.cautious) };
        let mut choice = recipe.choice;
        let mut tensors = self.fill(inputs, &sizes, trial, |input, draw| {
            let settings = input.settings();
            if settings.is_empty() {
                return draw_further(input, draw, recipe, &setting);
            }
            let chosen = settings[choice % settings.len()];
            choice /= settings.len();
            draw.given(&[chosen])
        })?;
        for (name, default) in self.overridden(recipe.overrides) {
            let draw = Draw { name, dtype: default.dtype(), shape: default.shape(), seed: self.options.seed, trial };
            tensors.insert(name.clone(), draw.beside(default).context(|| format!("input `{name}`"))?);
        }
        Ok((sizes, tensors))
    }

    fn overridden(&self, overrides: Overrides) -> impl Iterator<Item = &(String, Tensor)> {
        self.defaults.iter().filter(move |(_, default)| match overrides {
            Overrides::None => false,
            Overrides::Floats => default.dtype().is_float(),
            Overrides::Others => !default.dtype().is_float(),
        })
    }

    fn is_chosen(&self, input: &Input) -> bool {
        self.options.values.contains_key(&input.name) || self.options.ranges.contains_key(&input.name)
    }

    fn sized(&self, sizing: Sizing) -> (&[Input], Sizes) {
        match sizing {
            Sizing::Typical(layout) => (&self.untied, typical::choose(&self.untied, &self.options.dims, layout)),
            Sizing::Small(scheme, trial) => {
                (&self.inputs, sizes::choose(&self.inputs, &self.options.dims, scheme, trial))
            }
        }
    }

    fn shapes(&self, sizing: Sizing) -> Vec<Vec<usize>> {
        let (inputs, sizes) = self.sized(sizing);
        inputs.iter().map(|input| input.shape(&sizes)).collect()
    }

    /// How many elements a run handles, as far as inference knows the shapes.
    fn work(&self, layout: Layout) -> u64 {
        let (inputs, sizes) = self.sized(Sizing::Typical(layout));
        let axes = inputs.iter().flat_map(|input| input.symbols.iter().zip(&input.axes));
        let known: rustc_hash::FxHashMap<_, _> =
            axes.filter_map(|(symbol, axis)| Some((symbol.as_ref()?, axis.size(&sizes) as i64))).collect();
        let elements = self.shapes_inside.iter().filter_map(|(shape, &count)| {
            let size = |dim: &crate::dim::Dim| u64::try_from(dim.evaluate(&|symbol| known.get(symbol).copied())?).ok();
            let len = shape.iter().try_fold(1, |len: u64, dim| Some(len.saturating_mul(size(dim)?)))?;
            let is_chosen = shape.iter().any(|dim| dim.as_int().is_none());
            Some(if is_chosen && len >= MAX_TENSOR { u64::MAX } else { len.saturating_mul(count) })
        });
        elements.fold(0, u64::saturating_add)
    }
}

fn draw_further(input: &Input, draw: &Draw<'_>, recipe: &Recipe, setting: &Setting<'_>) -> Result<Tensor> {
    let is_scaled = input.has_any_magnitude(recipe.magnitude);
    let (least, most) = if is_scaled { recipe.magnitude } else { Magnitude::Usual }.bounds();
    let is_few = draw.shape.iter().product::<usize>() <= 16;
    let is_sound = draw.shape.len() <= 3 && draw.shape.last() >= Some(&1000);
    match input.role {
        Role::Free if is_scaled && recipe.magnitude == Magnitude::Faint && is_sound => draw.fading(least..=most),
        Role::Free if input.dtype.is_float() && input.steers_sizes && is_few => draw.uniform(0.5..=1.0),
        Role::Free if input.dtype.is_float() || is_scaled => draw.textured(least..=most),
        Role::Free if input.dtype == DType::U8 && !recipe.cautious => draw.textured(0.0..=255.0),
        Role::Positive if is_scaled => draw.uniform(most / 20.0..=most),
        Role::Free | Role::Index(_) if !input.landmarks.is_empty() && !recipe.cautious => {
            draw.sprinkle(&draw.for_role(&input.role, setting)?, &input.landmarks)
        }
        _ => draw.for_role(&input.role, setting),
    }
}
