//! ```text
//! y = 0.5·x·(1 + Erf(x/√2))                          =>   y = Gelu(x)
//! y = 0.5·x·(1 + Tanh(√(2/π)·(x + 0.044715·x³)))     =>   y = Gelu<approximate = "tanh">(x)
//! ```
//!
//! These are Gelu's two definitions, in any arrangement of the arithmetic. Before opset 20 they become ONNX
//! Runtime's `Gelu` and `FastGelu`.
//!
//! Each constant must be right to the precision of its type: dividing by 1.414 is another function.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::decomposition::Decomposition;
use super::obstacles::{in_gated, or_obstacle};
use crate::ir::Operator;
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, matching, require};

pub const PASS: Pass = Pass::rounding("gelu", "Fuses a decomposed Gelu", &[Rule::on(ROOTS, standard)]);

pub const FOR_ORT: Pass =
    Pass::rounding("ort-gelu", "Fuses a decomposed Gelu in opsets that lack one", &[Rule::on(ROOTS, for_ort)])
        .for_onnx_runtime();

const ROOTS: &[&str] = &["Erf", "Tanh"];

fn standard(gate: Node) -> Answer {
    let gelu = Operator::new("Gelu").with("approximate", if gate.is("Erf") { "none" } else { "tanh" });
    or_obstacle(find(gate).and_then(|whole| whole.replace_by(gelu)), || {
        if gate.is("Erf") {
            return in_gated(gate, [&[1], &[1]], "0.5·x·(1 + Erf(x/√2))");
        }
        gate.output_at(0)?.readers().find(|reader| reader.is("Add"))?;
        in_gated(gate, [&[1], &[3]], "0.5·x·(1 + Tanh(√(2/π)·(x + 0.044715·x³)))")
    })
}

fn for_ort(gate: Node) -> Answer {
    let whole = find(gate)?;
    if gate.is("Erf") {
        return whole.replace_by("com.microsoft.Gelu");
    }
    require!(whole.x.rank()? > 0, "ONNX Runtime's FastGelu refuses a scalar");
    whole.replace_by("com.microsoft.FastGelu")
}

fn find(gate: Node) -> Match<Decomposition> {
    let (inner, operand) = Decomposition::around(gate)?;
    let [linear, cubic] = operand.coefficients([&[1], &[3]]).or_miss()?;
    matching!((cubic == 0.0) == gate.is("Erf"));
    let (whole, ()) = inner.then([&[1], &[1, 1]], |[alone, gated]| {
        matching!(alone != 0.0 && gated != 0.0);
        inner.expect("the factor of x", alone, 0.5)?;
        inner.expect("the factor of the gated x", gated, 0.5)
    })?;
    if gate.is("Erf") {
        whole.expect("the factor inside Erf", linear, FRAC_1_SQRT_2)?;
    } else {
        whole.expect("the factor inside Tanh", linear, FRAC_2_PI.sqrt())?;
        whole.expect("the factor of the cube", cubic / linear, 0.044715)?;
    }
    check_float_kernel("Gelu", whole.x)?;
    Ok(whole)
}
