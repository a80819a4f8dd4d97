//! Fitting the layers that read one tensor to what the samples put in it.

use std::sync::Arc;

use super::layers::Kind;
use super::patches::Patches;
use super::ranges::Grid;
use super::rounding::{Estimate, Feedback, InputRounding, Probe, scattered};
use super::unit::{Format, Rounder, Unit};
use crate::error::Result;
use crate::infer::Facts;
use crate::ops::Conv;
use crate::tensor::Tensor;

/// The weight of the plain error of a layer's weights, which guards against inputs unlike the samples.
const EVENNESS: f32 = 0.01;

/// The same for a weight that is tied to a table, whose rows are also read as they are.
const TABLE_EVENNESS: f32 = 0.3;

/// More nodes take time, so they must leave less than this share of the error's energy. In static quantization they
/// also break a chain of integer operators.
const WORTH: f32 = 0.85;
const STATIC_WORTH: f32 = 0.33;

/// A scale for each row takes several nodes, so it must also save this much of the energy of a result.
const ROW_WORTHY_GAIN: f32 = 2.5e-4;

/// Rounds the weights of units whose sole layers read `input`. A unit of which it tells nothing is left unrounded.
pub(super) fn fit(units: Vec<&mut Unit>, input: &[&Tensor], facts: &Facts, rounder: &mut Rounder) -> Result<()> {
    let values: Vec<_> = input.iter().map(|tensor| tensor.values::<f32>()).collect::<Result<_>>()?;
    if !values.iter().all(|run| run.iter().all(|value| value.is_finite())) {
        return Ok(());
    }
    let (convolutions, mut others): (Vec<_>, Vec<_>) =
        units.into_iter().partition(|unit| unit.layers[0].kind == Kind::Convolution);
    let runs: Vec<_> = values.iter().zip(input).map(|(values, tensor)| (&values[..], tensor.shape())).collect();
    convolutions.into_iter().try_for_each(|unit| fit_convolution(unit, &runs, facts, rounder))?;
    others.retain(|unit| runs.iter().all(|(_, shape)| shape.last() == Some(&unit.weights()[0].depth())));
    fit_products(others, &Vec::from_iter(runs.iter().map(|run| run.0)), rounder)
}

/// How many rows are enough to tell how a unit's inputs vary together. At 8 bits, less depends on it.
fn enough_rows(unit: &Unit) -> usize {
    let per_input = if unit.format == (Format::Blocks { bits: 4 }) { 16 } else { 4 };
    (per_input * unit.weights()[0].depth()).clamp(2048, 16384)
}

fn fit_convolution(unit: &mut Unit, runs: &[(&[f32], &[usize])], facts: &Facts, rounder: &mut Rounder) -> Result<()> {
    let call = facts.call(rounder.model, unit.layers[0].node).filter(|call| call.op.name == "Conv");
    let Some(Conv { window, group: groups, .. }) = call.and_then(|call| Conv::of(&call).ok()) else { return Ok(()) };
    let (weight, depth) = (&unit.weights()[0], unit.weights()[0].depth());
    let inputs = weight.shape[1];
    if !weight.channels().is_multiple_of(groups) || runs.iter().any(|run| run.1.get(1) != Some(&(inputs * groups))) {
        return Ok(());
    }
    let patches = Patches::pick(runs, &window, enough_rows(unit));
    unit.uses = patches.per_run;
    unit.round(rounder, groups, |group, workspace| {
        Ok(Feedback::of(patches.rows(group * inputs, inputs), depth, EVENNESS, workspace)?.map(Arc::new))
    })
}

fn fit_products(mut units: Vec<&mut Unit>, runs: &[&[f32]], rounder: &mut Rounder) -> Result<()> {
    let Some(depth) = units.first().map(|unit| unit.weights()[0].depth()) else { return Ok(()) };
    let all: Vec<&[f32]> = runs.iter().flat_map(|run| run.chunks(depth)).collect();
    let rows = Vec::from_iter(scattered(all.len(), enough_rows(units[0])).map(|at| all[at])).concat();
    let evenness = if units.iter().any(|unit| unit.has_table()) { TABLE_EVENNESS } else { EVENNESS };
    let Some(feedback) = Feedback::of(rows, depth, evenness, &mut rounder.workspace)?.map(Arc::new) else {
        return Ok(());
    };

    let probe = Probe::of(runs, depth);
    let kind = |unit: &Unit| (unit.layers[0].kind, std::mem::discriminant(&unit.format));
    for alike in units.chunk_by_mut(|a, b| kind(a) == kind(b)).filter(|alike| alike[0].layers[0].kind == Kind::Product)
    {
        smooth(alike, &probe, &feedback, runs, rounder)?;
    }
    units.into_iter().try_for_each(|unit| {
        unit.uses = all.len() as f32 / runs.len() as f32;
        unit.round(rounder, 1, |_, _| Ok(Some(feedback.clone())))
    })
}

/// Chooses the multipliers that some products share, and whether each row of their input gets a scale.
fn smooth(
    units: &mut [&mut Unit],
    probe: &Probe,
    feedback: &Feedback,
    runs: &[&[f32]],
    rounder: &mut Rounder,
) -> Result<()> {
    let Rounder { model, recipe, workspace, .. } = rounder;
    let lattice = |unit: &Unit| unit.lattice(&unit.weights()[0], model, recipe);
    let mut readers = Vec::new();
    for unit in units.iter() {
        let weight = &unit.weights()[0];
        readers.push(probe.reader(weight.rows(&weight.values(model)?), lattice(unit), workspace));
    }
    let best = |rounding, worth| probe.smooth(&readers, feedback, rounding, worth);
    let (Estimate { multipliers, errors, input_errors }, per_row) = match units[0].format {
        Format::Stored => return Ok(()),
        Format::Static => (best(InputRounding::Static, STATIC_WORTH), false),
        Format::Blocks { .. } => (best(InputRounding::PerGroup(lattice(units[0]).group), WORTH), false),
        Format::Dynamic { .. } => {
            let [whole, by_row] = [InputRounding::PerRun, InputRounding::PerRow].map(|rounding| best(rounding, WORTH));
            let [before, after] =
                [&whole, &by_row].map(|of| of.input_errors.iter().sum::<f32>() / readers.len() as f32);
            let per_row = after < (WORTH * before).min(before - ROW_WORTHY_GAIN);
            (if per_row { by_row } else { whole }, per_row)
        }
    };
    let multipliers: Option<Arc<[f32]>> = multipliers.map(Arc::from);
    let smoothed = multipliers.as_ref().filter(|_| units[0].format == Format::Static).map(|by| {
        let values = runs.iter().flat_map(|run| run.iter().zip(by.iter().cycle()).map(|(value, by)| value * by));
        Grid::of_values(&Vec::from_iter(values), recipe)
    });
    let errors = if matches!(units[0].format, Format::Blocks { .. }) { errors } else { input_errors };
    for (unit, error) in units.iter_mut().zip(errors) {
        (unit.multipliers, unit.smoothed, unit.error) = (multipliers.clone(), smoothed, Some(error));
        if let Format::Dynamic { .. } = unit.format {
            unit.format = Format::Dynamic { per_row };
        }
    }
    Ok(())
}
