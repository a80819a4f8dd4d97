//! The precisions that quantized layers and float16 nodes can move through.

use super::search::Rung;
use super::{Budget, BudgetSearch, Ladders};
use crate::convert::{HalfOptions, halved_nodes, to_half, with_interface_of};
use crate::error::{Result, unsupported};
use crate::ir::{Model, NodeId};
use crate::passes::{self, Level};
use crate::quantize::layers::Kind;
use crate::quantize::plan::Plan;
use crate::quantize::unit::{Format, Unit};
use crate::quantize::{Quantized, SkippedLayer, write};

const FLOAT: &str = "float32";

/// Gives more precision to as few layers as keep a quantized model within a budget, and to the cheapest.
///
/// There is no model if only float32 throughout would do. `progress` is told how many mixes have been tried, and
/// about how many may be.
pub fn quantize_within(
    quantized: &Quantized,
    budget: &Budget,
    progress: impl FnMut(usize, usize),
) -> Result<(Option<Quantized>, BudgetSearch)> {
    let (plan, mut rounder, mut units) = (&quantized.plan, quantized.plan.rounder(), Vec::new());
    for unit in &quantized.units {
        let finer = unit.finer_format().map(|format| unit.in_format(format, &mut rounder)).transpose()?;
        units.push([unit.clone()].into_iter().chain(finer).collect());
    }
    let ladders = Units { plan, units };
    let (mix, search) = budget.search(&plan.model, &ladders, progress)?;
    let Some(mix) = mix else { return Ok((None, search)) };

    let mut skipped = quantized.skipped.clone();
    for (formats, _) in ladders.units.iter().zip(&mix).filter(|&(formats, &rung)| rung == formats.len()) {
        let skip = |node| SkippedLayer::new(&plan.model, node, "the limit on the loss needs it in float32");
        skipped.extend(formats[0].layers.iter().map(|layer| skip(layer.node)));
    }
    Ok((Some(Quantized::assemble(plan.clone(), ladders.chosen(&mix).cloned().collect(), skipped)?), search))
}

/// Each unit in each of its formats, after which comes float32.
struct Units<'a> {
    plan: &'a Plan,
    units: Vec<Vec<Unit>>,
}

impl Units<'_> {
    fn chosen(&self, mix: &[usize]) -> impl Iterator<Item = &Unit> {
        self.units.iter().zip(mix).filter_map(|(formats, &rung)| formats.get(rung))
    }
}

impl Ladders for Units<'_> {
    fn rungs(&self) -> Vec<Vec<Rung>> {
        let ladder = |formats: &Vec<Unit>| {
            let products = formats[0].layers.iter().filter(|layer| layer.kind != Kind::Lookup).count() as f64;
            // Even a weight that takes no time takes room.
            let work = (formats[0].size().max(1) as f64) * (products * f64::from(formats[0].uses)).max(0.1);
            let rung = |(at, unit): (usize, &Unit)| {
                let (time, noise) = match unit.format {
                    Format::Static | Format::Dynamic { per_row: false } | Format::Blocks { bits: 4 } => (0.3, 1.0),
                    Format::Dynamic { per_row: true } => (0.36, 0.5),
                    Format::Blocks { .. } => (0.4, 0.05),
                    Format::Stored => (0.9, 1.0),
                };
                Rung { time: time * work, noise: if at == 0 { 1.0 } else { noise } }
            };
            formats.iter().enumerate().map(rung).chain([Rung { time: work, noise: 0.0 }]).collect()
        };
        self.units.iter().map(ladder).collect()
    }

    fn build(&self, mix: &[usize]) -> Result<Model> {
        write::assemble(self.plan, &Vec::from_iter(self.chosen(mix)))
    }

    fn describe(&self, item: usize, rung: usize) -> (Vec<&str>, &'static str) {
        let formats = &self.units[item];
        let layers = formats[0].layers.iter().map(|layer| self.plan.model.label(layer.node));
        (layers.collect(), formats.get(rung).map_or(FLOAT, |unit| unit.format.name()))
    }
}

/// Adds to `half.keep` as few nodes as keep [`optimize_to_half`](crate::convert::optimize_to_half) within a budget.
///
/// There are no options if only float32 throughout would do. `progress` is as for [`quantize_within`].
pub fn half_within(
    model: &Model,
    passes: &passes::Options,
    half: &HalfOptions,
    budget: &Budget,
    progress: impl FnMut(usize, usize),
) -> Result<(Option<HalfOptions>, BudgetSearch)> {
    let (mut float, passes) = (model.clone(), &passes::Options { prove: false, ..passes.clone() });
    passes::optimize(&mut float, &passes::Options { level: passes.level.min(Level::Basic), ..passes.clone() })?;
    let ladders = Halves { nodes: halved_nodes(&float, half)?, float: &float, passes, half };
    if ladders.nodes.is_empty() {
        return Err(unsupported!("no node can compute in float16"));
    }
    let (mix, search) = budget.search(model, &ladders, progress)?;
    Ok((mix.map(|mix| ladders.options(&mix)), search))
}

/// The nodes that would compute in float16.
struct Halves<'a> {
    float: &'a Model,
    passes: &'a passes::Options,
    half: &'a HalfOptions,
    nodes: Vec<NodeId>,
}

impl Halves<'_> {
    fn options(&self, mix: &[usize]) -> HalfOptions {
        let mut options = self.half.clone();
        let kept = self.nodes.iter().zip(mix).filter(|&(_, &rung)| rung > 0);
        options.keep.extend(kept.map(|(&node, _)| self.float.label(node).to_owned()));
        options
    }
}

impl Ladders for Halves<'_> {
    fn rungs(&self) -> Vec<Vec<Rung>> {
        // What a node without weights is taken to cost, in weights.
        const LEAST_WORK: usize = 1024;
        let ladder = |&node: &NodeId| {
            let weights = self.float[node].inputs().iter().flatten().filter_map(|&input| self.float[input].constant());
            let work = (LEAST_WORK + weights.map(|weight| weight.len()).sum::<usize>()) as f64;
            vec![Rung { time: work / 2.0, noise: 1.0 }, Rung { time: work, noise: 0.0 }]
        };
        self.nodes.iter().map(ladder).collect()
    }

    fn build(&self, mix: &[usize]) -> Result<Model> {
        let mut model = self.float.clone();
        to_half(&mut model, &self.options(mix))?;
        if self.passes.level > Level::Basic {
            passes::optimize(&mut model, self.passes)?;
        }
        with_interface_of(self.float, &model)
    }

    fn describe(&self, item: usize, _: usize) -> (Vec<&str>, &'static str) {
        (vec![self.float.label(self.nodes[item])], FLOAT)
    }
}
