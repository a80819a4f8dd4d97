//! ```text
//! y = Pow(x, 2)   =>   y = Mul(x, x)
//! ```
//!
//! Some runtimes call a general power function for each element. Others look for the Pow in a normalization.

use super::check_float32;
use crate::passes::guards::check_no_broadcast;
use crate::rewrite::{Answer, Node, Pass, Rule, matching};

pub const PASS: Pass =
    Pass::rounding("square-as-product", "Computes a square as a product", &[Rule::on(&["Pow"], rewrite)])
        .offering_alternatives();

fn rewrite(pow: Node) -> Answer {
    let [x, exponent] = pow.operands()?;
    matching!(exponent.scalar() == Some(2.0));
    check_float32(x)?;
    check_no_broadcast(x, exponent)?;
    pow.offer(&PASS, "product", true)?;

    let mut patch = pow.patch();
    let square = patch.node("Mul", [x, x]);
    patch.finish(square)
}
