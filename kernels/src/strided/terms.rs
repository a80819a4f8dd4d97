//! The operations of a [`Formula`](super::Formula). They are plain loops, which the compiler vectorizes.

use crate::activation::activate;
use crate::math;
use crate::rows::Rows;
use crate::simd::{Vector, inlined};
use crate::{Activation, Arithmetic, Quantization};

/// One step of a formula. An index names an earlier term.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term {
    /// The source at this position.
    Source(usize),
    Number(f32),
    Unary(Unary, usize),
    Activation(Activation, usize),
    /// Quantizes and dequantizes.
    Round(Quantization, usize),
    Arithmetic(Arithmetic, [usize; 2]),
    Binary(Binary, [usize; 2]),
    /// The second term where the first is not 0, else the third.
    Select([usize; 3]),
}

/// The ONNX operators of these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Abs,
    Ceil,
    Cos,
    Floor,
    IsNaN,
    Log,
    Neg,
    Round,
    Sin,
    Sqrt,
}

/// The ONNX operators of these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Equal,
    Less,
    LessOrEqual,
    NotEqual,
    Max,
    Min,
    Pow,
    PRelu,
}

/// The elements of a term in one piece of the work.
#[derive(Clone, Copy)]
pub(super) enum Values<'a> {
    Same(f32),
    Each(&'a [f32]),
}

impl Term {
    /// Computes any term but a source or a number.
    #[inline(always)]
    pub(super) fn compute<V: Vector>(self, earlier: &[Values<'_>], y: &mut [f32]) {
        macro_rules! map {
            ($x:expr, |$a:ident| $formula:expr) => {
                V::outlined(inlined!(|| map(earlier[$x], y, inlined!(|$a: f32| $formula))))
            };
        }
        macro_rules! zip {
            ($x:expr, |$a:ident, $b:ident| $formula:expr) => {
                V::outlined(inlined!(|| zip($x.map(|x| earlier[x]), y, inlined!(|$a: f32, $b: f32| $formula))))
            };
        }
        match self {
            Term::Source(_) | Term::Number(_) => unreachable!("sources and numbers are read"),
            Term::Unary(Unary::Abs, x) => map!(x, |a| a.abs()),
            Term::Unary(Unary::Ceil, x) => map!(x, |a| a.ceil()),
            Term::Unary(Unary::Cos, x) => map!(x, |a| a.cos()),
            Term::Unary(Unary::Floor, x) => map!(x, |a| a.floor()),
            Term::Unary(Unary::IsNaN, x) => map!(x, |a| truth(a.is_nan())),
            Term::Unary(Unary::Log, x) => map!(x, |a| math::ln(a)),
            Term::Unary(Unary::Neg, x) => map!(x, |a| -a),
            Term::Unary(Unary::Round, x) => map!(x, |a| a.round_ties_even()),
            Term::Unary(Unary::Sin, x) => map!(x, |a| a.sin()),
            Term::Unary(Unary::Sqrt, x) => map!(x, |a| a.sqrt()),
            Term::Round(quantization, x) => map!(x, |a| quantization.steps(a) as f32 * quantization.scale),
            Term::Activation(activation, x) => match earlier[x] {
                Values::Each(values) => activate::<V>(activation, Rows::new(values, y, values.len())),
                Values::Same(value) => {
                    y.fill(value);
                    activate::<V>(activation, Rows::in_place(y, y.len()));
                }
            },
            Term::Arithmetic(Arithmetic::Add, x) => zip!(x, |a, b| a + b),
            Term::Arithmetic(Arithmetic::Sub, x) => zip!(x, |a, b| a - b),
            Term::Arithmetic(Arithmetic::Mul, x) => zip!(x, |a, b| a * b),
            Term::Arithmetic(Arithmetic::Div, x) => zip!(x, |a, b| a / b),
            Term::Binary(Binary::Equal, x) => zip!(x, |a, b| truth(a == b)),
            Term::Binary(Binary::Less, x) => zip!(x, |a, b| truth(a < b)),
            Term::Binary(Binary::LessOrEqual, x) => zip!(x, |a, b| truth(a <= b)),
            Term::Binary(Binary::NotEqual, x) => zip!(x, |a, b| truth(a != b)),
            Term::Binary(Binary::Max, x) => zip!(x, |a, b| if (a > b) | a.is_nan() { a } else { b }),
            Term::Binary(Binary::Min, x) => zip!(x, |a, b| if (a < b) | a.is_nan() { a } else { b }),
            Term::Binary(Binary::Pow, x) => zip!(x, |a, b| a.powf(b)),
            Term::Binary(Binary::PRelu, x) => zip!(x, |a, b| if a < 0.0 { a * b } else { a }),
            Term::Select([condition, chosen, other]) => {
                map!(other, |a| a);
                V::outlined(inlined!(|| overwrite(earlier[condition], earlier[chosen], y)));
            }
        }
    }
}

#[inline(always)]
fn truth(holds: bool) -> f32 {
    if holds { 1.0 } else { 0.0 }
}

#[inline(always)]
fn map(x: Values<'_>, y: &mut [f32], function: impl Fn(f32) -> f32) {
    match x {
        Values::Same(a) => y.fill(function(a)),
        Values::Each(x) => {
            for (y, &a) in y.iter_mut().zip(x) {
                *y = function(a);
            }
        }
    }
}

#[inline(always)]
fn zip(operands: [Values<'_>; 2], y: &mut [f32], function: impl Fn(f32, f32) -> f32) {
    match operands {
        [x, Values::Same(b)] => map(x, y, inlined!(|a| function(a, b))),
        [Values::Same(a), x] => map(x, y, inlined!(|b| function(a, b))),
        [Values::Each(a), Values::Each(b)] => {
            for ((y, &a), &b) in y.iter_mut().zip(a).zip(b) {
                *y = function(a, b);
            }
        }
    }
}

/// Replaces the elements of `y` where the condition is not 0.
#[inline(always)]
fn overwrite(condition: Values<'_>, x: Values<'_>, y: &mut [f32]) {
    match (condition, x) {
        (Values::Same(0.0), _) => {}
        (Values::Same(_), _) => map(x, y, std::convert::identity),
        (Values::Each(conditions), Values::Same(a)) => {
            for (y, &condition) in y.iter_mut().zip(conditions) {
                *y = if condition != 0.0 { a } else { *y };
            }
        }
        (Values::Each(conditions), Values::Each(x)) => {
            for ((y, &condition), &a) in y.iter_mut().zip(conditions).zip(x) {
                *y = if condition != 0.0 { a } else { *y };
            }
        }
    }
}
