//! Slice.

use super::copy::{strided, strides};
use super::{distinct_axes, if_known, moved_list, moving, rearranged, shape_of};
use crate::dim::{Atom, Dim, MAX_SIZE, Symbol};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::Trait::Picks;
use crate::ops::claims::{axes, renumber};
use crate::ops::{Call, Dims, Op, Role};
use crate::tensor::{Shape, Tensor};

const SLICE: Op = moving("Slice", 1)
    .traits(&[Picks])
    .roles(&[Role::Moved, Role::Data, Role::Count, Role::Axes, Role::Count])
    .axes(|call, _, axis| axes::unless(Slice::of(call).ok()?.ranges.iter().any(|range| range.axis == axis), axis))
    .renumber(renumber::slice)
    .infer(|call| rearranged(call, sliced_shape(call)))
    .evaluate(evaluate);

pub(in crate::ops) const OPS: &[Op] = &[SLICE, SLICE.since(10).inputs(3, 5)];

/// A Slice along constant axes of an input of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slice {
    /// One range for each sliced axis, in the order written.
    pub ranges: Vec<SliceRange>,
}

/// What a Slice takes from one axis, as written: negative positions count from the end, and all are clamped.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SliceRange {
    /// The axis.
    pub axis: usize,
    /// The first position, if it is known.
    pub start: Option<Dim>,
    /// The position at which it stops, if that is known.
    pub end: Option<Dim>,
    /// The step, never 0, if it is a constant.
    pub step: Option<i64>,
}

impl Slice {
    /// Reads a Slice of any opset.
    pub fn of(call: &Call) -> Result<Slice> {
        let required = |name, slot| moved_list(call, name, 10, slot)?.ok_or_else(|| invalid!("`{name}` is missing"));
        let (starts, ends) = (if_known(required("starts", 1))?, if_known(required("ends", 2))?);
        let axes = moved_list(call, "axes", 10, 3)?;
        let count = [&axes, &starts, &ends].into_iter().find_map(|list| list.as_ref().map(Vec::len));
        let count = count.ok_or_else(|| unsupported!("the number of sliced axes is not known"))?;
        let axes = axes.unwrap_or_else(|| (0..count).map(|axis| Some(axis.into())).collect());
        let steps = if_known(moved_list(call, "steps", 10, 4))?;
        let steps = steps.map(|steps| steps.unwrap_or_else(|| vec![Some(Dim::ONE); count]));
        let [starts, ends, steps] = [starts, ends, steps].map(|list| list.unwrap_or_else(|| vec![None; count]));
        ensure!([&starts, &ends, &steps].iter().all(|list| list.len() == count), "its lists differ in length");
        ensure!(!steps.contains(&Some(Dim::ZERO)), "a step is 0");
        let range = |(index, axis): (usize, usize)| SliceRange {
            axis,
            start: starts[index].clone(),
            end: ends[index].clone(),
            step: steps[index].as_ref().and_then(Dim::as_int),
        };
        let axes = distinct_axes(&axes, shape_of(call, 0)?.len())?;
        Ok(Slice { ranges: axes.into_iter().enumerate().map(range).collect() })
    }
}

/// Where a written position lies on an axis.
enum Place {
    BeforeAll,
    /// This far from the start.
    FromStart(Dim),
    /// This far, at least 1, before the end.
    FromEnd(Dim),
    BeyondAll,
}

impl Place {
    fn of(position: &Dim, size: &Dim) -> Option<Place> {
        let far = size.as_int().unwrap_or(MAX_SIZE).saturating_add(1);
        match position.as_int() {
            Some(position) if position >= far => Some(Place::BeyondAll),
            Some(position) if position <= -far => Some(Place::BeforeAll),
            _ if position == size => Some(Place::BeyondAll),
            None if -position == *size => Some(Place::FromStart(Dim::ZERO)),
            _ if position.known_ge(&Dim::ZERO)? => Some(Place::FromStart(position.clone())),
            _ => Some(Place::FromEnd(-position)),
        }
    }
}

impl SliceRange {
    /// The first position taken from an axis of this size, and how many are taken. The position has no meaning if
    /// none are. `None` if an operand, or the sign of one, is not known.
    pub fn resolve(&self, size: &Dim) -> Option<(Dim, Dim)> {
        let (written_end, step) = (self.end.as_ref()?, self.step?);
        // ONNX Runtime takes the greatest int32 for "all the way", also on an axis that is longer.
        let is_unbounded = *written_end == i64::MAX || *written_end == i64::from(i32::MAX);
        let end = if is_unbounded { Place::BeyondAll } else { Place::of(written_end, size)? };
        let start = Place::of(self.start.as_ref()?, size)?;
        let (first, span) = if step > 0 {
            let first = match start {
                Place::BeforeAll => Dim::ZERO,
                Place::FromStart(distance) => distance,
                Place::FromEnd(distance) => size - distance.min_with(size),
                Place::BeyondAll => size.clone(),
            };
            let stop = match end {
                Place::BeforeAll => Dim::ZERO,
                Place::FromStart(distance) if first == 0 && step == 1 => return Some((first, distance.min_with(size))),
                Place::FromStart(distance) => distance.min_with(size),
                Place::FromEnd(distance) => size - distance,
                Place::BeyondAll => size.clone(),
            };
            (first.clone(), stop - first)
        } else {
            // Going backward to the greatest integer takes nothing in ONNX's definition, and all in ONNX Runtime.
            if is_unbounded {
                return None;
            }
            let last = size - 1;
            let first = match start {
                Place::BeforeAll => last.min_with(&Dim::ZERO),
                Place::FromStart(distance) => last.min_with(&distance),
                Place::FromEnd(distance) => last.min_with(&(size - distance).max_with(&Dim::ZERO)),
                Place::BeyondAll => last,
            };
            let stop = match end {
                Place::BeforeAll => Dim::from(-1),
                Place::FromStart(distance) => distance,
                Place::FromEnd(distance) => (size - distance).max_with(&Dim::from(-1)),
                Place::BeyondAll => size.clone(),
            };
            (first.clone(), first - stop)
        };
        // A size is never negative, even where its expression does not show that.
        let span = if span == *size { span } else { span.max_with(&Dim::ZERO) };
        Some((first, span.ceil_div(&step.saturating_abs().min(1 << 61).into())))
    }

    /// The number of positions taken from the axis of a tensor of this shape.
    ///
    /// That the tensor exists tells something: a size `2*n - 1` shows that `n` is at least 1, and so that a position
    /// `n - 1` counts from the start. Writing `n + 1` for `n` lets the algebra see that.
    pub fn length(&self, shape: &[Dim]) -> Option<Dim> {
        let least: Vec<(&Symbol, i64)> = shape.iter().filter_map(implied_minimum).collect();
        if least.is_empty() {
            return Some(self.resolve(&shape[self.axis])?.1);
        }
        let shift = |dim: &Dim, sign: i64| {
            dim.substitute(&|symbol| {
                let minimum = least.iter().filter(|(of, _)| *of == symbol).map(|(_, minimum)| *minimum).max()?;
                Some(Dim::from(symbol.clone()) + sign * minimum)
            })
        };
        let (start, end) = (Some(shift(self.start.as_ref()?, 1)), Some(shift(self.end.as_ref()?, 1)));
        let (_, length) = SliceRange { start, end, ..*self }.resolve(&shift(&shape[self.axis], 1))?;
        Some(shift(&length, -1))
    }
}

/// For a size `a*n - b`, the least `n` that keeps it from being negative.
fn implied_minimum(size: &Dim) -> Option<(&Symbol, i64)> {
    let [term] = size.terms() else { return None };
    let [Atom::Symbol(symbol)] = term.factors() else { return None };
    let (scale, deficit) = (term.coefficient(), size.constant_term().checked_neg()?);
    (scale > 0 && deficit > 0).then(|| (symbol, (deficit - 1) / scale + 1))
}

fn sliced_shape(call: &Call) -> Result<Dims> {
    let input = shape_of(call, 0)?;
    let Some(Slice { ranges }) = if_known(Slice::of(call))? else {
        return Ok(input.iter().map(|_| call.fresh()).collect());
    };
    let mut shape = input.clone();
    for range in ranges {
        shape[range.axis] = range.length(input).unwrap_or_else(|| call.fresh());
    }
    Ok(shape)
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    let data = call.tensor(0)?;
    let (mut shape, mut steps, mut start) = (Shape::from(data.shape()), strides(data.shape()), 0);
    for range in Slice::of(call)?.ranges {
        let axis = range.axis;
        let resolved = range.resolve(&shape[axis].into()).and_then(|(first, count)| Some((first, count.as_usize()?)));
        let (first, count) = resolved.ok_or_else(|| unsupported!("runtimes disagree on the range of axis {axis}"))?;
        shape[axis] = count;
        if count > 0 {
            start += first.as_usize().unwrap_or(0) * steps[axis] as usize;
        }
        if count > 1 {
            steps[axis] *= range.step.unwrap_or(1) as isize;
        }
    }
    Ok(vec![strided(data, start, &shape, &steps)?])
}
