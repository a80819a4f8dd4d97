//! ```text
//! y = x·Tanh(Softplus(x))   =>   y = Mish(x)
//! ```
//!
//! This is Mish's definition.

use super::decomposition::Decomposition;
use super::obstacles::{in_mish, or_obstacle};
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Node, Pass, Rule};

pub const PASS: Pass = Pass::rounding(
    "mish",
    "Fuses a decomposed Mish",
    &[Rule::on(&["Tanh"], |tanh| or_obstacle(name(tanh), || in_mish(tanh)))],
);

fn name(tanh: Node) -> Answer {
    let softplus = tanh.input(0)?.made_by("Softplus")?;
    let whole = Decomposition::new(softplus.input(0)?, tanh.output()?, [softplus, tanh]).times_x()?;
    check_float_kernel("Mish", whole.x)?;
    whole.replace_by("Mish")
}
