//! ```text
//! Add(x, 0.0)   =>   x
//! ```
//!
//! The sum equals `x` for every `x`, but -0 + 0 is +0, so the sign of a zero can differ. That shows only if the
//! model goes on to divide by it, and there the driver declines. It is also why the rule stands apart from
//! `neutral-operands`, and `--exact` leaves it out.

use super::neutral_operands::bypass_if_filled_with;
use crate::rewrite::{Pass, Rule};

pub const PASS: Pass = Pass::rounding(
    "add-zero",
    "Removes the addition of a float zero",
    &[Rule::on(&["Add"], |add| bypass_if_filled_with(add, 0.0))],
);
