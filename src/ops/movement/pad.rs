//! Pad, CenterCropPad and Trilu, which surround or replace elements with a filler.

use std::ops::Range;

use super::copy::{Filler, reserve, zero};
use super::with_moved_elements;
use super::{distinct_axes, if_known, list, moved_list, moving, rearranged, requested_size, same_type, shape_of};
use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::Trait::{Exact, Fills};
use crate::ops::claims::{
    axes::{self, Followed},
    renumber,
};
use crate::ops::{Call, Dims, Fact, Fallback, Op};
use crate::ops::{Role, expansions};
use crate::tensor::Tensor;

const MODE: (&str, Fallback) = ("mode", Fallback::String("constant"));
const PAD: Op = moving("Pad", 1)
    .traits(&[Fills])
    .roles(&[Role::Moved, Role::Size, Role::Data, Role::Axes])
    .axes(followed)
    .renumber(renumber::pad)
    .defaults(&[MODE])
    .infer(infer_pad)
    .evaluate(evaluate_pad);

pub(in crate::ops) const OPS: &[Op] = &[
    moving("Pad", 1).traits(&[Fills]),
    PAD.since(2).defaults(&[MODE, ("value", Fallback::Float(0.0))]),
    PAD.since(11).inputs(2, 3),
    PAD.since(18).inputs(2, 4),
    Op::new("CenterCropPad", 18)
        .traits(&[Exact])
        .roles(&[Role::Data, Role::Size])
        .inputs(2, 2)
        .infer(|call| rearranged(call, centered_shape(call)))
        .evaluate(evaluate_centered),
    moving("Trilu", 14)
        .traits(&[Fills])
        .axes(|_, shape, axis| axes::unless(axis + 2 >= shape.len(), axis))
        .inputs(1, 2)
        .defaults(&[("upper", Fallback::Int(1))])
        .infer(|call| rearranged(call, shape_of(call, 0).cloned()))
        .evaluate(evaluate_triangle)
        .expand(expansions::triangle),
];

/// Where a Pad takes its new elements from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PadMode {
    /// One given value.
    Constant,
    /// The mirror image, without repeating the edge.
    Reflect,
    /// The nearest edge.
    Edge,
    /// The opposite end.
    Wrap,
}

/// A Pad along constant axes of an input of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pad {
    /// Where new elements come from.
    pub mode: PadMode,
    /// For every axis, how much is added before and after it, where that is known. A negative amount crops.
    pub amounts: Vec<(Option<Dim>, Option<Dim>)>,
    /// The scalar that [`PadMode::Constant`] adds, if it is known.
    pub fill: Option<Tensor>,
}

impl Pad {
    /// Reads a Pad of any opset from 2 on.
    pub fn of(call: &Call) -> Result<Pad> {
        let mode = match call.string("mode")? {
            "constant" => PadMode::Constant,
            "reflect" => PadMode::Reflect,
            "edge" => PadMode::Edge,
            "wrap" => PadMode::Wrap,
            other => return Err(invalid!("`{other}` is not a mode")),
        };
        let rank = shape_of(call, 0)?.len();
        let axes = match call.optional(3) {
            Some(_) => distinct_axes(&list(call, 3)?, rank)?,
            None => (0..rank).collect(),
        };
        let pads = if_known(moved_list(call, "pads", 11, 1))?.unwrap_or_else(|| Some(vec![None; 2 * axes.len()]));
        let pads = pads.ok_or_else(|| invalid!("`pads` is missing"))?;
        ensure!(pads.len() == 2 * axes.len(), "{} axes need twice as many pads, not {}", axes.len(), pads.len());
        let mut amounts = vec![(Some(Dim::ZERO), Some(Dim::ZERO)); rank];
        for (index, &axis) in axes.iter().enumerate() {
            amounts[axis] = (pads[index].clone(), pads[axes.len() + index].clone());
        }
        let fill = match (call.optional(2), call.input(0)?.dtype) {
            (Some(given), _) => given.constant().and_then(|given| given.reshape(&[]).ok()),
            (None, Some(dtype)) if call.opset < 11 => {
                Tensor::from_f64s(dtype, &[], &[call.float("value")?.into()]).ok()
            }
            (None, dtype) => dtype.and_then(|dtype| zero(dtype).ok()),
        };
        Ok(Pad { mode, amounts, fill })
    }

    /// The amounts, if all are constants.
    pub fn constant_amounts(&self) -> Option<Vec<(i64, i64)>> {
        self.amounts.iter().map(|(before, after)| before.as_ref()?.as_int().zip(after.as_ref()?.as_int())).collect()
    }

    /// Whether every new element is a zero (and not a negative one).
    pub fn fills_with_zero(&self) -> bool {
        self.mode == PadMode::Constant
            && self.fill.as_ref().is_some_and(|fill| zero(fill.dtype()).is_ok_and(|z| z == *fill))
    }
}

fn padded_shape(call: &Call) -> Result<Dims> {
    let shape = shape_of(call, 0)?;
    let Some(pad) = if_known(Pad::of(call))? else { return Ok(shape.iter().map(|_| call.fresh()).collect()) };
    let padded = |(size, (before, after)): (&Dim, (Option<Dim>, Option<Dim>))| {
        requested_size(call, before.zip(after).map(|(before, after)| size + before + after))
    };
    shape.iter().zip(pad.amounts).map(padded).collect()
}

fn infer_pad(call: &Call) -> Result<Vec<Fact>> {
    let outputs = vec![Fact::new(call.input(0)?.dtype, if_known(padded_shape(call))?)];
    // Before opset 11 the filler is an attribute, which cannot be traced.
    Ok(if call.opset < 11 { outputs } else { with_moved_elements(call, |slot| slot == 0 || slot == 2, outputs) })
}

fn evaluate_pad(call: &Call) -> Result<Vec<Tensor>> {
    let (pad, (_, shape)) = (Pad::of(call)?, call.output_layout(0)?);
    let amounts = pad.constant_amounts().ok_or_else(|| unsupported!("the pads are not constant"))?;
    let fill = pad.fill.ok_or_else(|| unsupported!("the constant value must be one element"))?;
    Ok(vec![padded(call.tensor(0)?, &shape, &amounts, pad.mode, &fill)?])
}

fn padded(data: &Tensor, shape: &[usize], amounts: &[(i64, i64)], mode: PadMode, fill: &Tensor) -> Result<Tensor> {
    same_type(data, fill)?;
    let Some(last) = amounts.iter().rposition(|&amount| amount != (0, 0)) else { return Ok(data.clone()) };
    Filler::build(data.dtype(), shape, |out| {
        let sources = (0..=last).map(|axis| sources(data.shape()[axis], 0..shape[axis], amounts[axis], mode));
        let sources: Vec<_> = sources.collect::<Result<_>>()?;
        // The axes after the last padded one are copied as blocks.
        let block: usize = shape[last + 1..].iter().product();
        let mut rows = vec![Some(0)];
        for (sources, size) in sources[..last].iter().zip(data.shape()) {
            let mut longer = reserve(rows.len() * sources.len())?;
            longer.extend(rows.iter().flat_map(|&row| sources.iter().map(move |&at| Some(row? * size + at?))));
            rows = longer;
        }
        let mut runs = reserve(shape[last])?;
        runs.extend(sources[last].chunk_by(|a, b| a.map(|a| a + 1) == *b));
        for row in rows {
            for run in &runs {
                match row.zip(run[0]) {
                    Some((row, at)) => out.copy(data, (row * data.shape()[last] + at) * block, run.len() * block),
                    None => out.repeat(fill, run.len() * block),
                }
            }
        }
        Ok(())
    })
}

/// For some positions of a padded axis, the position of the input that each repeats, or `None` for the filler.
pub(crate) fn sources(
    size: usize,
    positions: Range<usize>,
    (before, after): (i64, i64),
    mode: PadMode,
) -> Result<Vec<Option<usize>>> {
    // Cropping comes first, so a mirror never shows what was cut off.
    let (before, after) = (i128::from(before), i128::from(after));
    let (first, kept) = ((-before).max(0), size as i128 + before.min(0) + after.min(0));
    ensure!(mode == PadMode::Constant || kept > 0, "an empty axis has no edge to pad from");
    let source = |at: i128| match mode {
        PadMode::Constant => (0..kept).contains(&at).then_some(at),
        PadMode::Edge => Some(at.clamp(0, kept - 1)),
        PadMode::Wrap => Some(at.rem_euclid(kept)),
        PadMode::Reflect => {
            let period = (2 * (kept - 1)).max(1);
            Some(at.rem_euclid(period).min((-at).rem_euclid(period)))
        }
    };
    let mut sources = reserve(positions.len())?;
    sources.extend(positions.map(|at| source(at as i128 - before.max(0)).map(|at| (first + at) as usize)));
    Ok(sources)
}

fn centered_shape(call: &Call) -> Result<Dims> {
    let mut shape = shape_of(call, 0)?.clone();
    let axes = match call.attributes.ints("axes")? {
        Some(axes) => distinct_axes(&axes.iter().map(|&axis| Some(axis.into())).collect::<Vec<_>>(), shape.len())?,
        None => (0..shape.len()).collect(),
    };
    let sizes = if_known(list(call, 1))?.unwrap_or_else(|| vec![None; axes.len()]);
    ensure!(sizes.len() == axes.len(), "{} axes need as many sizes, not {}", axes.len(), sizes.len());
    for (axis, size) in axes.into_iter().zip(sizes) {
        shape[axis] = requested_size(call, size)?;
    }
    Ok(shape)
}

fn evaluate_centered(call: &Call) -> Result<Vec<Tensor>> {
    let (data, (dtype, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let growth = shape.iter().zip(data.shape()).map(|(&wanted, &size)| wanted as i64 - size as i64);
    let amounts: Vec<_> = growth.map(|growth| (growth / 2, growth - growth / 2)).collect();
    Ok(vec![padded(data, &shape, &amounts, PadMode::Constant, &zero(dtype)?)?])
}

fn evaluate_triangle(call: &Call) -> Result<Vec<Tensor>> {
    let (data, is_upper) = (call.tensor(0)?, call.flag("upper")?);
    let diagonal = call.optional_tensor(1)?.map_or(Ok(vec![0]), |k| k.reshape(&[])?.to_i64s())?[0];
    let &[.., rows, columns] = data.shape() else { return Err(invalid!("the input must have at least two axes")) };
    let fill = |out: &mut Filler| {
        let zero = zero(data.dtype())?;
        for row in 0..data.len() / columns {
            let edge = diagonal.saturating_add((row % rows) as i64 + i64::from(!is_upper)).clamp(0, columns as i64);
            let kept = if is_upper { edge as usize..columns } else { 0..edge as usize };
            out.repeat(&zero, kept.start);
            out.copy(data, row * columns + kept.start, kept.len());
            out.repeat(&zero, columns - kept.end);
        }
        Ok(())
    };
    Ok(vec![Filler::build(data.dtype(), data.shape(), fill)?])
}

fn followed(call: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    axes::unless(*Pad::of(call).ok()?.constant_amounts()?.get(axis)? != (0, 0), axis)
}
