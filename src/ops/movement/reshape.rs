//! Operators that keep the elements in order: Identity, Reshape, Flatten, Squeeze and Unsqueeze.

use super::{distinct_axes, if_known, list, moved_list, moving, shape_of};
use crate::dim::{Dim, Limits};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ops::Trait::NeverFails;
use crate::ops::{Call, Class, Content, Dims, Fact, Fallback, Op, Role};
use crate::tensor::Tensor;

const fn reshaping(name: &'static str, since: i64) -> Op {
    moving(name, since).class(Class::Reshaping).evaluate(evaluate)
}

const RESHAPE: Op =
    reshaping("Reshape", 1).roles(&[Role::Moved, Role::Target]).infer(|call| reshaped(call, reshape(call)));
const SQUEEZE: Op =
    reshaping("Squeeze", 1).roles(&[Role::Moved, Role::Axes]).infer(|call| reshaped(call, squeeze(call)));
const UNSQUEEZE: Op = reshaping("Unsqueeze", 1)
    .traits(&[NeverFails])
    .roles(&[Role::Moved, Role::Axes])
    .infer(|call| reshaped(call, unsqueeze(call)));

pub(in crate::ops) const OPS: &[Op] = &[
    reshaping("Identity", 1)
        .infer(|call| Ok(vec![call.input(0)?.clone()]))
        .evaluate(|call| Ok(vec![call.tensor(0)?.clone()])),
    RESHAPE,
    RESHAPE.since(5).inputs(2, 2),
    RESHAPE.since(14).inputs(2, 2).defaults(&[("allowzero", Fallback::Int(0))]),
    reshaping("Flatten", 1)
        .traits(&[NeverFails])
        .defaults(&[("axis", Fallback::Int(1))])
        .infer(|call| reshaped(call, flatten(call))),
    SQUEEZE,
    SQUEEZE.since(13).inputs(1, 2),
    UNSQUEEZE,
    UNSQUEEZE.since(13).inputs(2, 2),
];

/// A Reshape whose target has a known length.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reshape {
    /// The target as written, where it is known: -1 infers a size, and 0 copies one unless `allow_zero` is set.
    pub target: Vec<Option<Dim>>,
    /// Whether a 0 in the target is a size.
    pub allow_zero: bool,
}

impl Reshape {
    /// Reads a Reshape of any opset.
    pub fn of(call: &Call) -> Result<Reshape> {
        let target = moved_list(call, "shape", 5, 1)?.ok_or_else(|| invalid!("the target shape is missing"))?;
        Ok(Reshape { target, allow_zero: call.opset >= 14 && call.flag("allowzero")? })
    }

    /// The sizes of the result that would make the call fail if they were 0: those beside a -1, and those that would
    /// copy an axis which the input lacks.
    pub(crate) fn positive_sizes(&self, call: &Call, result: &[Dim]) -> Vec<Dim> {
        let rank = call.optional(0).and_then(Fact::rank).filter(|_| !self.allow_zero);
        let is_positive = |axis: usize| match self.inferred_axis() {
            Some(inferred) => axis != inferred,
            None => {
                rank.is_some_and(|rank| axis >= rank)
                    && self.target.get(axis).is_some_and(|entry| entry.as_ref() == Some(&result[axis]))
            }
        };
        (0..result.len()).filter(|&axis| is_positive(axis)).map(|axis| result[axis].clone()).collect()
    }

    fn inferred_axis(&self) -> Option<usize> {
        self.target.iter().position(is_inferred)
    }

    /// Whether a computed entry is the size of its axis in every run that succeeds. It is not in a run in which it
    /// comes out as -1, or as a 0 that copies another size.
    fn is_size(&self, entry: &Dim, axis: usize, input: Option<&Dims>, limits: &Limits) -> bool {
        let Some(input) = input else { return limits.is_at_least(entry, (!self.allow_zero).into()) };
        let is_natural = |entry: &Dim| limits.is_at_least(entry, 0) || is_made_of(entry, input);
        let Some(copied) = input.get(axis).filter(|_| !self.allow_zero) else { return is_natural(entry) };
        // An empty input needs an empty result. Where only the copy can make it so, the copy is 0 as well.
        let leaves_it_to_the_copy = |(other, entry): (usize, &Option<Dim>)| {
            let size = entry.as_ref().and_then(|entry| if *entry == 0 { input.get(other) } else { Some(entry) });
            other == axis || size.is_some_and(|size| is_natural(size) && limits.is_zero_only_with(size, copied))
        };
        let must_copy_zero = || {
            self.target.iter().enumerate().all(leaves_it_to_the_copy)
                && limits.is_zero_only_with(entry, &input.iter().product())
        };
        is_natural(entry) && (limits.is_zero_only_with(entry, copied) || must_copy_zero())
    }
}

/// A Flatten of an input of known rank.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Flatten {
    /// The number of axes that make up the rows, from 0 to the rank.
    pub axis: usize,
}

impl Flatten {
    /// Reads a Flatten of any opset.
    pub fn of(call: &Call) -> Result<Flatten> {
        let (axis, rank) = (call.int("axis")?, shape_of(call, 0)?.len() as i64);
        ensure!((-rank..=rank).contains(&axis), "axis {axis} is outside rank {rank}");
        Ok(Flatten { axis: (if axis < 0 { axis + rank } else { axis }) as usize })
    }
}

/// A Squeeze that drops the same axes in every run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Squeeze {
    /// The input's axes that are dropped, ascending.
    pub axes: Vec<usize>,
}

impl Squeeze {
    /// Reads a Squeeze of any opset. Without axes it drops every size 1, so each size must be known to be 1 or not.
    pub fn of(call: &Call) -> Result<Squeeze> {
        let shape = shape_of(call, 0)?;
        let listed = moved_list(call, "axes", 13, 1)?;
        if let Some(listed) = listed.as_ref().filter(|listed| !listed.is_empty()) {
            let mut axes = distinct_axes(listed, shape.len())?;
            axes.sort_unstable();
            return Ok(Squeeze { axes });
        }
        let mut axes = Vec::new();
        for (axis, size) in shape.iter().enumerate() {
            if size.known_eq(&Dim::ONE).ok_or_else(|| unsupported!("size {size} may or may not be 1"))? {
                axes.push(axis);
            }
        }
        if listed.is_some() && !axes.is_empty() {
            return Err(unsupported!("runtimes disagree on whether an empty list of axes drops none or all"));
        }
        Ok(Squeeze { axes })
    }
}

/// An Unsqueeze with constant axes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unsqueeze {
    /// The output's axes that are new, ascending.
    pub axes: Vec<usize>,
}

impl Unsqueeze {
    /// Reads an Unsqueeze of any opset.
    pub fn of(call: &Call) -> Result<Unsqueeze> {
        let listed = moved_list(call, "axes", 13, 1)?.ok_or_else(|| invalid!("the axes are missing"))?;
        let mut axes = distinct_axes(&listed, shape_of(call, 0)?.len() + listed.len())?;
        axes.sort_unstable();
        Ok(Unsqueeze { axes })
    }
}

fn reshaped(call: &Call, shape: Result<Dims>) -> Result<Vec<Fact>> {
    let data = call.input(0)?;
    let fact = Fact::new(data.dtype, if_known(shape)?);
    Ok(vec![match &data.content {
        Content::Symbolic(elements) => fact.with_elements(elements.iter().cloned()),
        _ => fact,
    }])
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    Ok(vec![call.tensor(0)?.reshape(&call.output_layout(0)?.1)?])
}

fn reshape(call: &Call) -> Result<Dims> {
    let (view, limits) = (Reshape::of(call)?, call.limits());
    let (target, allow_zero, input) = (&view.target, view.allow_zero, call.input(0)?.shape.as_ref());
    ensure!(target.iter().filter(|entry| is_inferred(entry)).count() <= 1, "the target has more than one -1");
    let mut sizes = Vec::new();
    for (axis, entry) in target.iter().enumerate() {
        sizes.push(match (entry.as_ref().and_then(Dim::as_int), input) {
            (Some(..=-2), _) => return Err(invalid!("the target has a size below -1")),
            (Some(0), Some(input)) if !allow_zero => {
                Some(input.get(axis).ok_or_else(|| invalid!("the target copies axis {axis}, which is absent"))?.clone())
            }
            (Some(0), None) if !allow_zero => None,
            (Some(0..), _) => entry.clone(),
            (Some(_), _) => None,
            (None, _) => entry.clone().filter(|entry| view.is_size(entry, axis, input, limits)),
        });
    }
    let open: Vec<usize> = (0..sizes.len()).filter(|&axis| sizes[axis].is_none()).collect();
    let known = || sizes.iter().flatten();
    match (input, open.as_slice()) {
        (Some(input), []) => {
            let (had, has): (Dim, Dim) = (input.iter().product(), known().product());
            let one_is_empty = (had == 0 && limits.is_positive(&has)) || (has == 0 && limits.is_positive(&had));
            let differ = one_is_empty || had.as_int().zip(has.as_int()).is_some_and(|(had, has)| had != has);
            ensure!(!differ, "cannot reshape {input:?} to {:?}", known().collect::<Vec<_>>());
        }
        // Beside a size 0, an entry that is not known could be anything.
        (Some(input), &[axis]) if is_inferred(&target[axis]) || known().all(|size| limits.is_positive(size)) => {
            sizes[axis] = Some(remaining_size(input, known())?);
        }
        _ => {}
    }
    Ok(sizes.into_iter().map(|size| size.unwrap_or_else(|| call.fresh())).collect())
}

fn is_inferred(entry: &Option<Dim>) -> bool {
    entry.as_ref().is_some_and(|entry| *entry == -1)
}

/// Whether `entry` is a product of these sizes and a number above 0, or a whole part of one size. It is then not
/// negative, even where its expression does not show that.
fn is_made_of(entry: &Dim, sizes: &[Dim]) -> bool {
    let open = || sizes.iter().filter(|size| size.as_int().is_none());
    let rest = open().fold(entry.clone(), |rest, size| rest.exact_div(size).unwrap_or(rest));
    rest.as_int() > Some(0) || open().any(|size| size.exact_div(entry).and_then(|parts| parts.as_int()) > Some(0))
}

/// The size that the other sizes of a target leave for its -1.
fn remaining_size<'a>(input: &[Dim], others: impl Iterator<Item = &'a Dim>) -> Result<Dim> {
    let mut remaining = input.to_vec();
    let mut divisor = Dim::ONE;
    for size in others {
        ensure!(*size != 0, "a -1 beside a size 0 has no one value");
        // Cancelling whole sizes first keeps products of sums from being multiplied out.
        match remaining.iter().position(|candidate| candidate == size) {
            Some(axis) => drop(remaining.swap_remove(axis)),
            None => divisor = divisor * size,
        }
    }
    let count: Dim = remaining.iter().product();
    if let Some(quotient) = count.exact_div(&divisor) {
        return Ok(quotient);
    }
    ensure!(
        count.as_int().is_none() || divisor.as_int().is_none(),
        "{input:?} does not divide into parts of {divisor}"
    );
    Ok(count.floor_div(&divisor))
}

fn flatten(call: &Call) -> Result<Dims> {
    let Some(shape) = &call.input(0)?.shape else {
        let rows = if call.int("axis")? == 0 { Dim::ONE } else { call.fresh() };
        return Ok([rows, call.fresh()].into_iter().collect());
    };
    let (rows, columns) = shape.split_at(Flatten::of(call)?.axis);
    Ok([rows, columns].into_iter().map(|sizes| sizes.iter().product()).collect())
}

fn squeeze(call: &Call) -> Result<Dims> {
    let mut shape = shape_of(call, 0)?.clone();
    for axis in Squeeze::of(call)?.axes.into_iter().rev() {
        let size = shape.remove(axis);
        ensure!(size.as_int().is_none_or(|size| size == 1), "cannot squeeze axis {axis} of size {size}");
    }
    Ok(shape)
}

fn unsqueeze(call: &Call) -> Result<Dims> {
    let mut shape = shape_of(call, 0)?.clone();
    let Some(Unsqueeze { axes }) = if_known(Unsqueeze::of(call))? else {
        return Ok((0..shape.len() + list(call, 1)?.len()).map(|_| call.fresh()).collect());
    };
    axes.into_iter().for_each(|axis| shape.insert(axis, Dim::ONE));
    Ok(shape)
}
