//! ```text
//! y = Where(x > 0, x, a·(Exp(x) - 1))   =>   y = Elu<alpha = a>(x)
//! ```
//!
//! This is Elu's definition. Both sides give 0 at 0, so it does not matter which of them the comparison picks there.

use super::obstacles::{in_elu, or_obstacle};
use super::polynomial::{Polynomial, is_arithmetic};
use super::sign_choice::by_sign;
use crate::ir::Operator;
use crate::passes::guards::check_float_kernel;
use crate::passes::near_miss::downstream;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule, matching, require};

pub const PASS: Pass = Pass::rounding(
    "elu",
    "Fuses a decomposed Elu",
    &[Rule::on(&["Exp"], |exp| or_obstacle(name(exp), || in_elu(exp)))],
);

fn name(exp: Node) -> Answer {
    let (x, power) = (exp.input(0)?, exp.output()?);
    let mut readers = downstream(power, is_arithmetic).into_iter().filter_map(|value| value.sole_reader());
    let choice = readers.find(|reader| reader.is("Where")).or_miss()?;
    let (start, negative, threshold) = by_sign(choice)?;
    matching!(start.x == x);
    let below = Polynomial::over(negative, &[power]).or_miss()?;
    let [alpha, offset] = below.coefficients([&[1], &[]]).or_miss()?;
    let whole = start.with(&below).and(exp);
    whole.expect("the threshold", threshold, 0.0)?;
    whole.expect("the offset after Exp", offset, -alpha)?;
    require!(alpha > 0.0, "the factor {alpha} is not positive");
    check_float_kernel("Elu", x)?;
    whole.replace_by(Operator::new("Elu").with("alpha", alpha as f32))
}
