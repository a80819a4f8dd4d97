//! The `Reduce` operators, ArgMax and ArgMin.

use super::softmax::log_sum_exp;
use crate::ops::Fallback::Int;
use crate::ops::Role;
use crate::ops::Trait::{
    BearsFloat16, Compares, Exact, ExactOnWholeNumbers, Grows, Noisy, Reduces, SteepAtZero, Unsigned,
};
use crate::ops::claims::{
    axes::{self, Followed},
    renumber,
};
use crate::ops::compute::support::*;

const fn reducing(name: &'static str) -> Op {
    Op::new(name, 1).traits(&[Reduces]).roles(&[Role::Data, Role::Axes]).axes(followed).renumber(renumber::reduction)
}

const fn reduce_op(name: &'static str) -> Op {
    reducing(name).defaults(&[("keepdims", Int(1))]).infer(infer).evaluate(reduce)
}

/// The version that takes its axes as an input.
const fn with_axes_input(op: Op, since: i64) -> Op {
    op.since(since).inputs(1, 2).defaults(&[("keepdims", Int(1)), ("noop_with_empty_axes", Int(0))])
}

const fn arg_op(name: &'static str) -> Op {
    reducing(name)
        .traits(&[Exact, Compares])
        .defaults(&[("axis", Int(0)), ("keepdims", Int(1)), ("select_last_index", Int(0))])
        .infer(|call| Ok(vec![Fact::new(Some(DType::I64), reduced_shape(call)?)]))
        .evaluate(arg_extreme)
}

/// Each line gives the opset from which the axes are an input, and the traits.
macro_rules! reductions {
    ($($name:literal: $axes_input_since:literal $traits:expr),+) => {
        &[
            arg_op("ArgMax"),
            arg_op("ArgMin"),
            $(reduce_op($name).traits(&$traits), with_axes_input(reduce_op($name).traits(&$traits), $axes_input_since)),+
        ]
    };
}

pub(in crate::ops) const OPS: &[Op] = reductions! {
    "ReduceL1": 18 [Grows, Unsigned],
    "ReduceL2": 18 [Grows, Unsigned],
    "ReduceLogSum": 18 [Grows, SteepAtZero],
    "ReduceLogSumExp": 18 [Grows],
    "ReduceMax": 18 [Exact, BearsFloat16],
    "ReduceMean": 18 [Noisy, BearsFloat16],
    "ReduceMin": 18 [Exact, BearsFloat16],
    "ReduceProd": 18 [Grows, ExactOnWholeNumbers],
    "ReduceSum": 13 [Grows, ExactOnWholeNumbers],
    "ReduceSumSquare": 18 [Grows, Unsigned]
};

/// A `Reduce` operator, `ArgMax` or `ArgMin`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reduce {
    /// The reduced axes, ascending. If there are none, steps such as `ReduceL1`'s absolute value still apply.
    pub axes: Vec<usize>,
    /// Whether they remain, with size 1.
    pub keep_dims: bool,
}

impl Reduce {
    /// Fails if the input's rank or the axes are unknown.
    pub fn of(call: &Call) -> Result<Reduce> {
        let rank = call.input(0)?.rank().ok_or_else(|| unsupported!("the input's rank is unknown"))?;
        let listed = listed_axes(call)?.ok_or_else(|| unsupported!("the axes are not constant"))?;
        let keep_dims = call.flag("keepdims")?;
        if listed.is_empty() && !is_noop_without_axes(call)? {
            return Ok(Reduce { axes: (0..rank).collect(), keep_dims });
        }
        let mut axes = listed.iter().map(|&axis| normalize_axis(axis, rank)).collect::<Result<Vec<_>>>()?;
        axes.sort_unstable();
        axes.dedup();
        Ok(Reduce { axes, keep_dims })
    }

    /// One result for each set of elements that is reduced.
    fn apply<T: Clone, R>(&self, values: &[T], shape: &[usize], combine: &dyn Fn(&[T]) -> R) -> Result<Vec<R>> {
        let kept: Vec<usize> = (0..shape.len()).filter(|axis| !self.axes.contains(axis)).collect();
        let size_of = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product::<usize>();
        let (count, len) = (size_of(&kept), size_of(&self.axes));
        let grouped = permuted(values, shape, &[&kept[..], &self.axes].concat())?;
        let mut results = room_for(&[count])?;
        results.extend((0..count).map(|group| combine(&grouped[group * len..][..len])));
        Ok(results)
    }
}

fn followed(call: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    let view = Reduce::of(call).ok()?;
    let source = if view.keep_dims { axis } else { (0..).filter(|source| !view.axes.contains(source)).nth(axis)? };
    axes::unless(view.axes.contains(&source), source)
}

/// The axes as the node gives them, unless only a run can tell.
fn listed_axes(call: &Call) -> Result<Option<Vec<i64>>> {
    Ok(match call.optional(1) {
        _ if call.op.default_of("axis").is_some() => Some(vec![call.int("axis")?]),
        Some(axes) if axes.element_count() == Some(Dim::ZERO) => Some(Vec::new()),
        Some(axes) => axes.ints(),
        None => Some(call.attributes.ints("axes")?.unwrap_or_default().to_vec()),
    })
}

fn is_noop_without_axes(call: &Call) -> Result<bool> {
    Ok(call.op.max_inputs > 1 && call.flag("noop_with_empty_axes")?)
}

fn reduced_shape(call: &Call) -> Result<Option<Dims>> {
    let (listed, keep_dims) = (listed_axes(call)?, call.flag("keepdims")?);
    let Some(shape) = &call.input(0)?.shape else {
        let to_scalar = !keep_dims && listed.is_some_and(|axes| axes.is_empty()) && !is_noop_without_axes(call)?;
        return Ok(to_scalar.then(Dims::new));
    };
    if listed.is_none() {
        if keep_dims {
            return Ok(Some(shape.iter().map(|size| if *size == 1 { Dim::ONE } else { call.fresh() }).collect()));
        }
        let rank = call.input(1)?.element_count().and_then(|count| shape.len().checked_sub(count.as_usize()?));
        return Ok(rank.map(|rank| (0..rank).map(|_| call.fresh()).collect()));
    }
    let axes = Reduce::of(call)?.axes;
    let size = |(axis, size): (usize, &Dim)| match axes.contains(&axis) {
        true => keep_dims.then_some(Dim::ONE),
        false => Some(size.clone()),
    };
    Ok(Some(shape.iter().enumerate().filter_map(size).collect()))
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let output = Fact::new(call.input(0)?.dtype, reduced_shape(call)?);
    Ok(vec![match symbolic_results(call) {
        Some(elements) => with_safe_elements(call, output, elements),
        None => output,
    }])
}

fn symbolic_results(call: &Call) -> Option<Vec<Option<Dim>>> {
    let combine: fn(Dim, Dim) -> Dim = match call.op.name {
        "ReduceSum" => |a, b| a + b,
        "ReduceProd" => |a, b| a * b,
        "ReduceMin" => |a, b| a.min_with(&b),
        "ReduceMax" => |a, b| a.max_with(&b),
        _ => return None,
    };
    let input = call.optional(0)?;
    let elements = input.elements().filter(|elements| !elements.is_empty())?;
    let combine_all = |group: &[Option<Dim>]| group.iter().cloned().reduce(|a, b| Some(combine(a?, b?)))?;
    Reduce::of(call).ok()?.apply(&elements, &input.static_shape()?, &combine_all).ok()
}

fn reduce(call: &Call) -> Result<Vec<Tensor>> {
    let (x, view, (dtype, shape)) = (call.tensor(0)?, Reduce::of(call)?, call.output_layout(0)?);
    if call.op.name == "ReduceMean" && view.axes.iter().any(|&axis| x.shape()[axis] == 0) && !shape.contains(&0) {
        return Err(unsupported!("the mean of no elements is not defined"));
    }
    let range = if dtype == DType::Bool { Some((0, 1)) } else { dtype.integer_range() };
    let Some(((least, greatest), combine)) = range.zip(integer_reduction(call.op.name)) else {
        let results = view.apply(&floats(x)?, x.shape(), &float_reduction(call.op.name))?;
        return Ok(vec![from_floats(dtype, &shape, results)?]);
    };
    // Some runtimes wrap around on overflow and others saturate.
    let checked = |group: &[i128]| combine(group, [least, greatest]).filter(|x| (least..=greatest).contains(x));
    let results: Option<Vec<_>> = view.apply(&integers(x)?, x.shape(), &checked)?.into_iter().collect();
    Ok(vec![from_integers(dtype, &shape, results.ok_or_else(|| unsupported!("the result overflows {dtype}"))?)?])
}

/// Reduces a group, given the least and greatest value of its type. `None` means overflow.
type IntegerReduction = fn(&[i128], [i128; 2]) -> Option<i128>;

fn integer_reduction(name: &str) -> Option<IntegerReduction> {
    Some(match name {
        "ReduceSum" => |x, _| Some(x.iter().sum()),
        "ReduceL1" => |x, _| Some(x.iter().map(|x| x.abs()).sum()),
        "ReduceMean" => |x, _| x.iter().sum::<i128>().checked_div(x.len() as i128),
        "ReduceSumSquare" => |x, _| x.iter().try_fold(0i128, |sum, &x| sum.checked_add(x.checked_mul(x)?)),
        "ReduceProd" => |x, _| x.iter().try_fold(1i128, |product, &x| product.checked_mul(x)),
        "ReduceMax" => |x, [least, _]| x.iter().copied().max().or(Some(least)),
        "ReduceMin" => |x, [_, greatest]| x.iter().copied().min().or(Some(greatest)),
        _ => return None,
    })
}

fn float_reduction(name: &str) -> fn(&[f64]) -> f64 {
    fn total(values: impl Iterator<Item = f64>) -> f64 {
        values.reduce(f64::plus).unwrap_or(0.0)
    }
    match name {
        "ReduceL1" => |x| total(x.iter().map(|x| x.abs())),
        "ReduceL2" => |x| total(x.iter().map(|x| x * x)).sqrt(),
        "ReduceLogSum" => |x| libm::log(x.iter().sum()),
        "ReduceLogSumExp" => log_sum_exp,
        "ReduceMax" => |x| x.get(position_of_best(x, PartialOrd::gt)).copied().unwrap_or(f64::NEG_INFINITY),
        "ReduceMin" => |x| x.get(position_of_best(x, PartialOrd::lt)).copied().unwrap_or(f64::INFINITY),
        "ReduceMean" => |x| x.iter().sum::<f64>() / x.len() as f64,
        "ReduceProd" => |x| x.iter().product(),
        "ReduceSumSquare" => |x| total(x.iter().map(|x| x * x)),
        _ => |x| total(x.iter().copied()),
    }
}

/// Scans from the start, as ONNX Runtime does: a NaN wins only if it comes first.
pub(super) fn position_of_best<T>(values: &[T], beats: fn(&T, &T) -> bool) -> usize {
    (1..values.len()).fold(0, |best, next| if beats(&values[next], &values[best]) { next } else { best })
}

fn arg_extreme(call: &Call) -> Result<Vec<Tensor>> {
    fn positions<T: Number>(call: &Call, x: &Tensor) -> Result<Vec<Option<i64>>> {
        let beats = match (call.op.name, call.flag("select_last_index")?) {
            ("ArgMax", false) => T::gt,
            ("ArgMax", true) => T::ge,
            (_, false) => T::lt,
            (_, true) => T::le,
        };
        let position = |group: &[T]| (!group.is_empty()).then(|| position_of_best(group, beats) as i64);
        Reduce::of(call)?.apply(&T::load(x)?, x.shape(), &position)
    }
    let (x, (_, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let positions: Option<Vec<i64>> = with_number!(x.dtype(), positions(call, x))?.into_iter().collect();
    Ok(vec![Tensor::new(&shape, positions.ok_or_else(|| invalid!("an empty axis has no extreme element"))?)?])
}
