//! ```text
//! Mul(Div(1, a), b)   Mul(Reciprocal(a), b)   =>   Div(b, a)
//! ```
//!
//! This rounds once where there were two roundings. It is for floats only: in integers, `1 / a` is mostly 0.

use super::is_filled_with;
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Node, Pass, Rule, matching, require};

pub const PASS: Pass =
    Pass::rounding("reciprocals", "Turns a product with a reciprocal into a division", &[Rule::on(&["Mul"], divide)]);

fn divide(mul: Node) -> Answer {
    mul.either(|factor, numerator| {
        let reciprocal = factor.made_by("Reciprocal").or_else(|_| factor.made_by("Div"))?;
        let denominator = reciprocal.optional(1).unwrap_or(reciprocal.input(0)?);
        if reciprocal.is("Div") {
            matching!(is_filled_with(reciprocal.input(0)?, 1.0));
            check_no_broadcast(denominator, reciprocal.input(0)?)?;
        }
        require!(factor.dtype()?.is_float(), "{reciprocal} truncates in {}", factor.dtype()?);

        let mut patch = mul.patch();
        let quotient = patch.absorb([reciprocal]).node("Div", [numerator, denominator]);
        patch.finish(quotient)
    })
}
