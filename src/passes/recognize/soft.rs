//! ```text
//! y = Log(1 + Exp(x))    =>   y = Softplus(x)
//! y = x / (1 + Abs(x))   =>   y = Softsign(x)
//! ```
//!
//! Both are the operators' definitions. ONNX Runtime's Softplus is slower than the three nodes, so the first rule
//! waits for another target.

use super::decomposition::Decomposition;
use super::obstacles::{in_softplus, in_softsign, or_obstacle};
use super::polynomial::{Polynomial, is_arithmetic};
use crate::passes::guards::check_float_kernel;
use crate::passes::near_miss::upstream;
use crate::rewrite::{Answer, Node, OrMiss, Pass, Rule, matching};
use crate::target::Pitfall;

pub const SOFTPLUS: Pass = Pass::rounding(
    "softplus",
    "Fuses a decomposed Softplus",
    &[Rule::on(&["Log"], |log| or_obstacle(softplus(log), || in_softplus(log)))],
);

pub const SOFTSIGN: Pass = Pass::rounding(
    "softsign",
    "Fuses a decomposed Softsign",
    &[Rule::on(&["Abs"], |abs| or_obstacle(softsign(abs), || in_softsign(abs)))],
);

fn softplus(log: Node) -> Answer {
    let exp =
        upstream(log.input(0)?, is_arithmetic).into_iter().find_map(|value| value.made_by("Exp").ok()).or_miss()?;
    let sum = Polynomial::over(log.input(0)?, &[exp.output()?]).or_miss()?;
    matching!(sum.coefficients([&[], &[1]]) == Some([1.0; 2]));
    let whole = Decomposition::new(exp.input(0)?, log.output()?, [exp, log]).with(&sum);
    log.settings().avoid(Pitfall::Softplus)?;
    check_float_kernel("Softplus", whole.x)?;
    whole.replace_by("Softplus")
}

fn softsign(abs: Node) -> Answer {
    let start = Decomposition::new(abs.input(0)?, abs.output()?, [abs]);
    matching!(start.x.dtype()?.is_float());
    let (below, ()) = start.then([&[], &[0, 1]], |terms| (terms == [1.0; 2]).then_some(()).or_miss())?;
    let (whole, ()) = below.then([&[1, -1]], |[factor]| below.expect("the quotient's factor", factor, 1.0))?;
    check_float_kernel("Softsign", whole.x)?;
    whole.replace_by("Softsign")
}
