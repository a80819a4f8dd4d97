//! ```text
//! Mul(x, 1)   Div(x, 1)   Sub(x, 0)   Pow(x, 1)   And(x, true)   Or(x, false)   =>   x
//! ```
//!
//! The operand must be exactly neutral, in every element: an epsilon is not zero. It must not broadcast `x` to a
//! larger shape either.
//!
//! `x * 0` and `x - x` are not constants, since `x` may be NaN or infinite. Adding a float +0 is not quite
//! neutral, and is left to `add-zero`.

use super::is_filled_with;
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Node, Pass, Rule, matching};

pub const PASS: Pass = Pass::exact(
    "neutral-operands",
    "Removes arithmetic and logic with a neutral constant",
    &[
        Rule::on(&["Mul", "Div", "Pow", "And"], |node| bypass_if_filled_with(node, 1.0)),
        Rule::on(&["Sub", "Or", "Xor"], |node| bypass_if_filled_with(node, 0.0)),
        // For integers this is plain 0.
        Rule::on(&["Add"], |node| bypass_if_filled_with(node, -0.0)),
    ],
);

pub(super) fn bypass_if_filled_with(node: Node, neutral: f64) -> Answer {
    node.either(|data, operand| {
        matching!(is_filled_with(operand, neutral));
        check_no_broadcast(data, operand)?;
        node.forward(data)
    })
}
