//! Mathematical functions of one operand.

use super::{float_unary, integer_unary, unary_op};
use crate::ops::Role;
use crate::ops::Trait::{
    BearsFloat16, Compares, Exact, Grows, HasEdge, Idempotent, RoundsOnce, SelfInverse, StaysFinite, StaysSmall,
    SteepAtZero, Steps, Unsigned,
};
use crate::ops::compute::support::*;

/// A function from `libm`, whose results are the same on every platform.
macro_rules! function {
    ($name:literal, $since:literal, $function:expr) => {
        unary_op($name, $since).evaluate(|call| float_unary(call, &$function))
    };
}

pub(in crate::ops) const OPS: &[Op] = &[
    unary_op("Abs", 1)
        .traits(&[Exact, Idempotent, StaysFinite, Unsigned])
        .infer(infer_abs)
        .evaluate(|call| signed(call, f64::abs, i128::abs)),
    unary_op("Neg", 1)
        .traits(&[Exact, SelfInverse, StaysFinite])
        .infer(infer_neg)
        .evaluate(|call| signed(call, |x| -x, |x| -x)),
    unary_op("Sign", 9)
        .traits(&[Exact, Compares, Idempotent, StaysFinite])
        .evaluate(|call| signed(call, |x| if x == 0.0 { 0.0 } else { x.signum() }, i128::signum)),
    function!("Acos", 7, libm::acos).traits(&[HasEdge]).roles(&[Role::Fraction]),
    function!("Acosh", 9, libm::acosh).traits(&[HasEdge]),
    function!("Asin", 7, libm::asin).traits(&[HasEdge]).roles(&[Role::Fraction]),
    function!("Asinh", 9, libm::asinh),
    function!("Atan", 7, libm::atan),
    function!("Atanh", 9, libm::atanh).traits(&[HasEdge]).roles(&[Role::Fraction]),
    function!("Ceil", 1, f64::ceil).traits(&[Exact, Steps, Idempotent, StaysFinite]),
    function!("Cos", 7, libm::cos).traits(&[StaysFinite, StaysSmall]).roles(&[Role::Angle]).range(-1.0, 1.0),
    function!("Cosh", 9, libm::cosh).traits(&[Grows]),
    function!("Expm1", 29, libm::expm1).traits(&[Grows]),
    function!("Floor", 1, f64::floor).traits(&[Exact, Steps, Idempotent, StaysFinite]),
    function!("Log", 1, libm::log).traits(&[HasEdge, SteepAtZero, StaysSmall, Grows]).roles(&[Role::Positive]),
    function!("Log1p", 29, libm::log1p).traits(&[HasEdge]),
    function!("Reciprocal", 1, f64::recip).traits(&[RoundsOnce, Grows]).roles(&[Role::Divisor]),
    function!("Round", 11, f64::round_ties_even).traits(&[Exact, Steps, Idempotent, StaysFinite]),
    function!("Sin", 7, libm::sin).traits(&[StaysFinite, StaysSmall]).roles(&[Role::Angle]).range(-1.0, 1.0),
    function!("Sinh", 9, libm::sinh).traits(&[Grows]),
    function!("Sqrt", 1, f64::sqrt).traits(&[RoundsOnce, HasEdge, SteepAtZero]).roles(&[Role::Positive]),
    function!("Tan", 7, libm::tan).traits(&[Grows]).roles(&[Role::Angle]),
    unary_op("IsNaN", 9).traits(&[Exact]).infer(infer_test).evaluate(|call| test(call, &f64::is_nan)),
    unary_op("IsInf", 10)
        .traits(&[Exact])
        // Rounding to float16 makes infinities of large numbers.
        .without(&[BearsFloat16])
        .defaults(&[("detect_negative", Fallback::Int(1)), ("detect_positive", Fallback::Int(1))])
        .infer(infer_test)
        .evaluate(is_inf),
];

fn signed(call: &Call, float: fn(f64) -> f64, integer: fn(i128) -> i128) -> Result<Vec<Tensor>> {
    if call.tensor(0)?.dtype().is_integer() { integer_unary(call, &integer) } else { float_unary(call, &float) }
}

fn infer_abs(call: &Call) -> Result<Vec<Fact>> {
    let magnitude = |x: &[Option<Dim>]| x[0].as_ref().map(|x| x.max_with(&-x));
    Ok(vec![with_symbolic_elements(call, call.input(0)?.without_content(), magnitude)])
}

fn infer_neg(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![with_symbolic_elements(call, call.input(0)?.without_content(), |x| x[0].as_ref().map(|x| -x))])
}

fn infer_test(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(Some(DType::Bool), call.input(0)?.shape.clone())])
}

fn test(call: &Call, holds: &dyn Fn(f64) -> bool) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    Ok(vec![Tensor::new(x.shape(), floats(x)?.into_iter().map(holds).collect())?])
}

fn is_inf(call: &Call) -> Result<Vec<Tensor>> {
    let (negative, positive) = (call.flag("detect_negative")?, call.flag("detect_positive")?);
    test(call, &|x| x.is_infinite() && if x < 0.0 { negative } else { positive })
}
