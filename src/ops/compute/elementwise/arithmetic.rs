//! Arithmetic on two or more operands that broadcast.

use std::borrow::Cow;

use super::{binary_op, broadcast_fact, legacy_op, zip_integers};
use crate::ops::Trait::{Exact, ExactOnWholeNumbers, Grows, RoundsOnce, Selects, StaysFinite, Steps, Uncommon};
use crate::ops::compute::support::*;
use crate::ops::{Jump, Role};

const fn variadic_op(name: &'static str) -> Op {
    binary_op(name, 1).inputs(1, usize::MAX)
}

pub(in crate::ops) const OPS: &[Op] = &[
    legacy_op("Add").traits(&[RoundsOnce, ExactOnWholeNumbers]),
    legacy_op("Sub").traits(&[RoundsOnce, ExactOnWholeNumbers]),
    legacy_op("Mul").traits(&[RoundsOnce, ExactOnWholeNumbers]),
    legacy_op("Div").traits(&[RoundsOnce, ExactOnWholeNumbers]).roles(&[Role::Data, Role::Divisor]),
    legacy_op("Pow").traits(&[ExactOnWholeNumbers, Grows]).jump(power_jump),
    binary_op("Add", 7)
        .traits(&[RoundsOnce, ExactOnWholeNumbers, StaysFinite])
        .commutative()
        .infer(|call| infer(call, |a, b| Some(a + b)))
        .evaluate(sum),
    binary_op("Sub", 7)
        .traits(&[RoundsOnce, ExactOnWholeNumbers, StaysFinite])
        .infer(|call| infer(call, |a, b| Some(a - b)))
        .evaluate(|call| fold_inputs(call, |a, b| a - b, i128::checked_sub)),
    binary_op("Mul", 7)
        .traits(&[RoundsOnce, ExactOnWholeNumbers, StaysFinite])
        .commutative()
        .infer(|call| infer(call, |a, b| Some(a * b)))
        .evaluate(|call| fold_inputs(call, |a, b| a * b, |a, b| Some(a.wrapping_mul(b)))),
    binary_op("Div", 7)
        .traits(&[RoundsOnce, ExactOnWholeNumbers])
        .roles(&[Role::Data, Role::Divisor])
        .infer(|call| infer(call, |a, b| truncated_quotient(call, a, b)))
        .evaluate(|call| fold_inputs(call, |a, b| a / b, i128::checked_div)),
    binary_op("Mod", 10)
        .traits(&[RoundsOnce, ExactOnWholeNumbers, Steps])
        .roles(&[Role::Data, Role::Divisor])
        .defaults(&[("fmod", Fallback::Int(0))])
        .infer(infer_mod)
        .evaluate(modulo),
    binary_op("Pow", 7).traits(&[ExactOnWholeNumbers, Grows]).jump(power_jump).infer(infer_pow).evaluate(pow),
    variadic_op("Sum")
        .traits(&[ExactOnWholeNumbers, StaysFinite, Uncommon])
        .commutative()
        .infer(|call| infer(call, |a, b| Some(a + b)))
        .evaluate(sum),
    variadic_op("Mean")
        .traits(&[StaysFinite])
        .commutative()
        .infer(|call| Ok(vec![broadcast_fact(call)?]))
        .evaluate(mean),
    // Not commutative: of 0 and -0, the second wins.
    variadic_op("Max")
        .traits(&[Exact, Selects, StaysFinite])
        .infer(|call| infer(call, |a, b| Some(a.max_with(b))))
        .evaluate(|call| fold_inputs(call, |a, b| if a > b || a.is_nan() { a } else { b }, |a, b| Some(a.max(b)))),
    variadic_op("Min")
        .traits(&[Exact, Selects, StaysFinite])
        .infer(|call| infer(call, |a, b| Some(a.min_with(b))))
        .evaluate(|call| fold_inputs(call, |a, b| if a < b || a.is_nan() { a } else { b }, |a, b| Some(a.min(b)))),
];

fn infer(call: &Call, combine: impl Fn(&Dim, &Dim) -> Option<Dim>) -> Result<Vec<Fact>> {
    let fold = |operands: &[Option<Dim>]| {
        operands[1..].iter().try_fold(operands[0].clone()?, |so_far, next| combine(&so_far, next.as_ref()?))
    };
    Ok(vec![with_symbolic_elements(call, broadcast_fact(call)?, fold)])
}

/// Truncation is flooring, which the algebra has, once the signs are taken out.
fn truncated_quotient(call: &Call, dividend: &Dim, divisor: &Dim) -> Option<Dim> {
    if *divisor == 0 {
        return None;
    }
    // Exporters write a convolution's size as `(height - 1) / 2 + 1`, and only the convolution shows that sign.
    let is_natural = |dim: Dim| dim.is_non_negative() || call.limits().is_at_least(&dim, 0);
    let sign = |dim: &Dim| [1, -1].into_iter().find(|&sign| is_natural(dim * sign));
    dividend.exact_div(divisor).or_else(|| {
        let (above, below) = (sign(dividend)?, sign(divisor)?);
        Some((dividend * above).floor_div(&(divisor * below)) * (above * below))
    })
}

fn infer_mod(call: &Call) -> Result<Vec<Fact>> {
    if call.flag("fmod")? {
        return infer(call, |a, b| Some(a - truncated_quotient(call, a, b)? * b));
    }
    infer(call, |a, b| (*b != 0).then(|| a - a.floor_div(b) * b))
}

fn infer_pow(call: &Call) -> Result<Vec<Fact>> {
    let output = Fact::new(call.input(0)?.dtype, broadcast_inputs(call)?);
    Ok(vec![with_symbolic_elements(call, output, |operands| {
        let exponent = operands[1].as_ref()?.as_usize().filter(|&exponent| exponent <= 3)?;
        Some(std::iter::repeat_n(operands[0].clone()?, exponent).product())
    })])
}

/// Combines the inputs from left to right. `integer` gives `None` where there is no answer.
pub(super) fn fold_inputs(
    call: &Call,
    float: impl Fn(f64, f64) -> f64,
    integer: fn(i128, i128) -> Option<i128>,
) -> Result<Vec<Tensor>> {
    shared_dtype(call, 0..call.inputs.len())?;
    let first = call.tensor(0)?;
    let result = match first.dtype() {
        dtype if dtype.is_integer() => (1..call.inputs.len())
            .try_fold(first.clone(), |so_far, slot| zip_integers(&so_far, call.tensor(slot)?, &integer))?,
        dtype if is_single(dtype) => fold_as(call, |a: f32, b| float(a.into(), b.into()) as f32, None)?,
        _ => fold_as::<f64>(call, &float as &dyn Fn(_, _) -> _, None)?,
    };
    Ok(vec![result])
}

/// Folds in the compute type, applies `finish`, and only then rounds to the element type.
fn fold_as<T: Number>(call: &Call, combine: impl Fn(T, T) -> T, finish: Option<&dyn Fn(T) -> T>) -> Result<Tensor> {
    let first = call.tensor(0)?;
    let (mut values, mut shape) = (T::load(first)?, Shape::from(first.shape()));
    for slot in 1..call.inputs.len() {
        let next = call.tensor(slot)?;
        let common = common_shape(&shape, next.shape())?;
        values = Cow::Owned(zip_broadcast((&values, &shape), (&T::load(next)?, next.shape()), &common, &combine)?);
        shape = common;
    }
    let values =
        finish.map(|finish| values.iter().map(|&x| finish(x)).collect()).unwrap_or_else(|| values.into_owned());
    T::store(first.dtype(), &shape, values)
}

fn sum(call: &Call) -> Result<Vec<Tensor>> {
    fold_inputs(call, |a, b| a + b, i128::checked_add)
}

fn mean(call: &Call) -> Result<Vec<Tensor>> {
    shared_dtype(call, 0..call.inputs.len())?;
    let count = call.inputs.len() as f64;
    Ok(vec![fold_as(call, &f64::plus as &dyn Fn(_, _) -> _, Some(&|total| total / count))?])
}

fn modulo(call: &Call) -> Result<Vec<Tensor>> {
    if call.flag("fmod")? {
        return fold_inputs(call, libm::fmod, i128::checked_rem);
    }
    let float = |a: f64, b: f64| match libm::fmod(a, b) {
        0.0 => 0f64.copysign(b),
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    };
    fold_inputs(call, float, |a, b| Some((a.checked_rem(b)? + b) % b))
}

fn pow(call: &Call) -> Result<Vec<Tensor>> {
    let (base, exponent) = (call.tensor(0)?, call.tensor(1)?);
    if let Some((least, greatest)) = base.dtype().integer_range().filter(|_| exponent.dtype().is_integer()) {
        // Runtimes go through floating point here, so an overflow does not wrap around.
        let checked = |base, exponent| integer_power(base, exponent).filter(|power| (least..=greatest).contains(power));
        return Ok(vec![zip_integers(base, exponent, &checked)?]);
    }
    let shape = common_shape(base.shape(), exponent.shape())?;
    let power = |x: f64, y: f64| if y == 2.0 { x * x } else { libm::pow(x, y) };
    let values = zip_broadcast((&floats(base)?, base.shape()), (&floats(exponent)?, exponent.shape()), &shape, power)?;
    Ok(vec![from_floats(base.dtype(), &shape, values)?])
}

fn integer_power(base: i128, exponent: i128) -> Option<i128> {
    match (base, exponent) {
        (1 | -1, _) => Some(if exponent % 2 == 0 { 1 } else { base }),
        (0, ..0) => None,
        (_, ..0) => Some(0),
        _ => base.checked_pow(exponent.try_into().ok()?),
    }
}

/// A negative exponent makes a pole at 0, and a fraction an edge.
fn power_jump(call: &Call, slot: usize) -> Option<Jump> {
    if slot > 0 {
        return None;
    }
    let exponents = call.optional(1).and_then(|exponent| exponent.constant()?.to_f64s().ok());
    let has = |test: fn(f64) -> bool| exponents.as_ref().is_none_or(|all| all.iter().copied().any(test));
    match has(|exponent| exponent % 2.0 == -1.0) {
        true => Some(Jump::ZeroSign),
        false => has(|exponent| exponent < 0.0 || exponent.fract() != 0.0).then_some(Jump::Edge),
    }
}
