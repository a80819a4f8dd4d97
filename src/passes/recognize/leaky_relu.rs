//! ```text
//! y = Max(x, a·x)   or   Where(x > 0, x, a·x)   or   PRelu(x, a)   =>   y = LeakyRelu<alpha = a>(x)
//! ```
//!
//! Each keeps a positive `x` and scales a negative one. Unlike them, LeakyRelu fuses into Conv and Gemm.
//!
//! The slope must be one number. `Max` picks the scaled side for negative `x` only if the slope is at most 1.

use super::decomposition::Decomposition;
use super::obstacles::{in_leaky_relu, or_obstacle};
use super::polynomial::Polynomial;
use super::sign_choice::by_sign;
use crate::ir::Operator;
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching, require};

pub const PASS: Pass = Pass::rounding(
    "leaky-relu",
    "Fuses a decomposed LeakyRelu",
    &[
        Rule::on(&["Max"], |max| or_obstacle(from_max(max), || in_leaky_relu(max))),
        Rule::on(&["Where"], from_where),
        Rule::on(&["PRelu"], from_prelu),
    ],
);

fn from_max(max: Node) -> Answer {
    let ([a, b], result) = (max.operands()?, max.output()?);
    let start = |x| Decomposition::new(x, result, [max]);
    let (whole, alpha) = with_slope(start(a), b).or_else(|_| with_slope(start(b), a))?;
    require!(alpha > 0.0 && alpha <= 1.0, "the slope {alpha} is not between 0 and 1");
    replace(&whole, alpha)
}

fn from_where(choice: Node) -> Answer {
    let (start, scaled, threshold) = by_sign(choice)?;
    let (whole, alpha) = with_slope(start, scaled)?;
    whole.expect("the threshold", threshold, 0.0)?;
    replace(&whole, alpha)
}

fn from_prelu(prelu: Node) -> Answer {
    let [x, slope] = prelu.operands()?;
    let (alpha, number) = slope.scalar().zip(Polynomial::over(slope, &[])).or_miss()?;
    replace(&Decomposition::new(x, prelu.output()?, [prelu]).with(&number), alpha)
}

/// Takes in `scaled`, which must be a multiple of `x`.
fn with_slope<'a>(start: Decomposition<'a>, scaled: Value<'a>) -> Match<(Decomposition<'a>, f64)> {
    matching!(start.x.fact().dtype.is_some_and(|dtype| dtype.is_float()));
    let multiple = Polynomial::over(scaled, &[start.x]).or_miss()?;
    let [alpha] = multiple.coefficients([&[1]]).or_miss()?;
    Ok((start.with(&multiple), alpha))
}

fn replace(whole: &Decomposition, alpha: f64) -> Answer {
    check_float_kernel("LeakyRelu", whole.x)?;
    whole.replace_by(Operator::new("LeakyRelu").with("alpha", alpha as f32))
}
