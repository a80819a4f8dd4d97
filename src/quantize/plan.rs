//! Deciding all that is to be written: each layer's format, its integers and its scales.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::equalize::equalize;
use super::layers::{Kind, Layer};
use super::options::{Recipe, Scheme};
use super::ranges::Ranges;
use super::rounding::positive_median;
use super::survey::Survey;
use super::unit::{Format, Rounder, Unit};
use super::walk::Walk;
use super::{Calibration, SkippedLayer, fitting};
use crate::error::Result;
use crate::infer::Facts;
use crate::inputs::Samples;
use crate::ir::{Model, NodeId, ValueId};
use crate::kernels::{ThreadPool, Workspace};
use crate::runtimes::SessionOptions;

/// An int8 layer whose error has more than this share of its result's energy is of no use.
const HOPELESS: f32 = 0.1;

/// The share of 4-bit weights that may get 8 bits, if their layers' errors are this many times the usual.
const WIDENED_SHARE: f32 = 0.05;
const WIDENED_FROM: f32 = 1.5;

/// A float model, and what it takes to write any of its units.
#[derive(Debug)]
pub(super) struct Plan {
    /// It may have been equalized.
    pub model: Model,
    pub recipe: Recipe,
    pub ranges: Ranges,
    pub units: Vec<Unit>,
    pub skipped: Vec<SkippedLayer>,
}

impl Plan {
    /// Chooses each layer's format, and rounds nothing yet.
    pub fn new(
        model: Model,
        facts: &Facts,
        recipe: Recipe,
        calibration: &Calibration,
        excluded: &FxHashSet<NodeId>,
    ) -> Result<Plan> {
        let is_static = recipe.scheme == Scheme::Static;
        let ranges = if is_static { Ranges::of(&model, facts, calibration, &recipe) } else { Ranges::default() };
        let (survey, mut chosen, mut skipped) = (Survey::new(&model, facts, &recipe, &ranges), Vec::new(), Vec::new());
        for layer in Layer::all(&model, facts) {
            match if excluded.contains(&layer.node) { Err("it is excluded".into()) } else { survey.format(&layer) } {
                Ok(format) => chosen.push((layer, format)),
                Err(reason) => skipped.push(SkippedLayer::new(&model, layer.node, &reason)),
            }
        }
        let units = Unit::group(chosen, &model, &recipe)?;
        let mut plan = Plan { model, recipe, ranges, units, skipped };
        plan.equalize(facts)?;
        Ok(plan)
    }

    fn equalize(&mut self, facts: &Facts) -> Result<()> {
        let is_static_conv = |unit: &Unit, model: &Model| {
            unit.format == Format::Static && !unit.weights().is_empty() && model[unit.layers[0].node].op().is("Conv")
        };
        let units = self.units.iter().filter(|unit| is_static_conv(unit, &self.model));
        let convolutions: FxHashSet<NodeId> = units.flat_map(|unit| &unit.layers).map(|layer| layer.node).collect();
        equalize(&mut self.model, facts, &mut self.ranges, &convolutions)?;

        let rounds_output = !self.recipe.is_for_tensorrt();
        let is_lopsided = |&node: &NodeId| {
            let mut rounded =
                self.model[node].input(0).into_iter().chain(self.model[node].output(0).filter(|_| rounds_output));
            rounded.any(|value| self.ranges.is_lopsided(value))
        };
        let lopsided: FxHashSet<NodeId> = convolutions.into_iter().filter(is_lopsided).collect();
        let reason = "a few channels of its input or result are so large that most others would round to zero";
        self.skip(reason, |unit| unit.layers.iter().any(|layer| lopsided.contains(&layer.node)));
        Ok(())
    }

    fn skip(&mut self, reason: &str, is_skipped: impl Fn(&Unit) -> bool) {
        for unit in self.units.extract_if(.., |unit| is_skipped(unit)) {
            self.skipped.extend(unit.layers.iter().map(|layer| SkippedLayer::new(&self.model, layer.node, reason)));
        }
    }

    /// Rounds every weight, by what the samples show if there are any.
    pub fn round(
        &mut self,
        facts: &Facts,
        samples: &Samples,
        options: &SessionOptions,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<()> {
        let Plan { model, recipe, ranges, units, .. } = self;
        let threads = options.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let workspace = Workspace::new().with_pool(Arc::new(ThreadPool::new(threads)));
        let options = &SessionOptions { threads: Some(threads), ..options.clone() };
        let mut rounder = Rounder { model, recipe, ranges, workspace };
        let (mut done, total) = (0, units.len());
        progress(done, total);

        let mut readers = FxHashMap::<ValueId, Vec<&mut Unit>>::default();
        for unit in units.iter_mut() {
            let layer = unit.sole_layer().filter(|layer| model[layer.node].graph() == model.main());
            if let Some(input) = layer.filter(|layer| layer.is_plain(model)).and_then(|of| model[of.node].input(0)) {
                readers.entry(input).or_default().push(unit);
            }
        }
        if !samples.is_empty() && !readers.is_empty() {
            let wanted = readers.keys().copied().collect();
            Walk { model, facts, options }.run(samples, &wanted, |value, input| {
                let units = readers.remove(&value).unwrap_or_default();
                done += units.len();
                fitting::fit(units, input, facts, &mut rounder)?;
                progress(done, total);
                Ok(())
            })?;
        }
        for unit in units.iter_mut().filter(|unit| unit.codes.is_empty()) {
            unit.round(&mut rounder, 1, |_, _| Ok(None))?;
            done = total.min(done + 1);
            progress(done, total);
        }
        widen_the_worst(units, &mut rounder)?;
        self.skip("rounding would lose more than 30% of its result", |unit| {
            !matches!(unit.format, Format::Blocks { .. }) && unit.error.is_some_and(|error| error > HOPELESS)
        });
        Ok(())
    }

    pub fn rounder(&self) -> Rounder<'_> {
        Rounder { model: &self.model, recipe: &self.recipe, ranges: &self.ranges, workspace: Workspace::new() }
    }
}

/// Gives 8 bits to the few 4-bit layers that lose most.
fn widen_the_worst(units: &mut [Unit], rounder: &mut Rounder) -> Result<()> {
    let is_narrow =
        |unit: &&mut Unit| unit.format == Format::Blocks { bits: 4 } && unit.layers[0].kind == Kind::Product;
    let mut narrow: Vec<&mut Unit> = units.iter_mut().filter(is_narrow).collect();
    let Some(usual) = positive_median(narrow.iter().filter_map(|unit| unit.error)) else { return Ok(()) };
    let mut room = (WIDENED_SHARE * narrow.iter().map(|unit| unit.size() as f32).sum::<f32>()) as usize;
    narrow.retain(|unit| unit.error > Some(WIDENED_FROM * usual));
    narrow.sort_by(|a, b| b.error.unwrap_or_default().total_cmp(&a.error.unwrap_or_default()));
    for unit in narrow {
        if unit.size() <= room || unit.error > Some(HOPELESS) {
            room = room.saturating_sub(unit.size());
            *unit = unit.in_format(Format::Blocks { bits: 8 }, rounder)?;
        }
    }
    Ok(())
}
