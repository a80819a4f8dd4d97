//! ```text
//! y = x·Sigmoid(k·x)      =>   y = Swish<alpha = k>(x)
//! y = 1 / (1 + Exp(-x))   =>   y = Sigmoid(x)
//! ```
//!
//! Both are the operators' definitions. With `k = 1` Swish is SiLU, and with `k = 1.702` an approximation of
//! Gelu. ONNX Runtime runs Swish at opset 24 only; at any other it becomes `QuickGelu`, which is the same function.
//!
//! The gate must be computed from the very value that it multiplies. Runtimes compute Sigmoid to within 1e-7 or so,
//! where the quotient keeps all its digits however small it gets. So that rule needs `x` to be provably not far below 0.

use super::decomposition::Decomposition;
use super::obstacles::{in_gated, in_sigmoid, or_obstacle};
use super::polynomial::Polynomial;
use crate::ir::Operator;
use crate::passes::bounds::bounds;
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Miss, Node, OrMiss, Pass, Rule, matching, require};
use crate::target::Target;

pub const PASS: Pass = Pass::rounding(
    "swish",
    "Fuses a decomposed Swish, SiLU or Sigmoid",
    &[
        Rule::on(&["Sigmoid"], |gate| {
            or_obstacle(swish(gate, "Swish"), || in_gated(gate, [&[1], &[]], "x·Sigmoid(k·x)"))
        }),
        Rule::on(&["Exp"], |exp| or_obstacle(sigmoid(exp), || in_sigmoid(exp))),
    ],
);

pub const FOR_ORT: Pass = Pass::rounding(
    "quick-gelu",
    "Turns a decomposed Swish or SiLU into QuickGelu",
    &[Rule::on(&["Sigmoid"], |gate| swish(gate, "com.microsoft.QuickGelu"))],
)
.for_onnx_runtime();

/// Sigmoid is 0.018 here, so an absolute error of 1e-7 is still a small relative one.
const LEAST_ARGUMENT: f64 = -4.0;

fn swish(gate: Node, name: &str) -> Answer {
    let (inner, [alpha, offset]) = Decomposition::around_affine(gate)?;
    let whole = inner.times_x()?;
    whole.expect("the offset inside Sigmoid", offset, 0.0)?;
    let operator = Operator::new(name).with("alpha", alpha as f32);
    check_float_kernel(&operator.op_type, whole.x)?;
    if let Some(last) = Target::OrtCpu.last_opset_of(&operator).filter(|_| gate.target() == Target::Any) {
        require!(gate.opset() <= last, "ONNX Runtime runs {name} at opset {last} only, not at {}", gate.opset());
    }
    whole.replace_by(operator)
}

fn sigmoid(exp: Node) -> Answer {
    let (inner, operand) = Decomposition::around_affine(exp)?;
    matching!(operand == [-1.0, 0.0]);
    let (below, ()) = inner.then([&[], &[0, 1]], |terms| (terms == [1.0; 2]).then_some(()).or_miss())?;
    check_float_kernel("Sigmoid", below.x)?;
    below.onward(|result| {
        let quotient = Polynomial::over(result, &[below.x, below.result]).or_miss()?;
        let whole = below.up_to(result, &quotient);
        let times_x = match quotient.coefficients([&[0, -1], &[1, -1]]) {
            Some([1.0, 0.0]) => false,
            Some([0.0, 1.0]) => true,
            _ => return Err(Miss::NoMatch),
        };
        let x = whole.x;
        require!(
            *bounds(x).start() >= LEAST_ARGUMENT,
            "{x} may be far below 0, where Sigmoid kernels lose their digits"
        );
        let mut patch = whole.patch()?;
        let gate = patch.node("Sigmoid", [x]);
        let result = if times_x { patch.node("Mul", [x.id, gate]) } else { gate };
        patch.finish(result)
    })
}
