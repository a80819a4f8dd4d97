//! ONNX Runtime's Gelu and its relatives.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Trait::StaysFinite;
use crate::ops::claims::axes;
use crate::ops::compute::support::like_input;
use crate::ops::formula::{self, Formula};
use crate::ops::{Builder, Call, Class, Fallback, Op};
use graphwright_kernels::Activation;

const fn activation_op(name: &'static str) -> Op {
    Op::new(name, 1).nonstandard().traits(&[StaysFinite]).infer(like_input).evaluate(formula::evaluate).expand(gelu)
}

pub(in crate::ops) const OPS: &[Op] = &[
    activation_op("com.microsoft.Gelu").class(Class::Unary).activation(|_| Some(Activation::Gelu)),
    activation_op("com.microsoft.BiasGelu").inputs(2, 2).axes(axes::broadcast).activation(|_| Some(Activation::Gelu)),
    activation_op("com.microsoft.FastGelu")
        .inputs(1, 2)
        .axes(axes::broadcast)
        .activation(|_| Some(Activation::GeluTanh)),
    activation_op("com.microsoft.QuickGelu")
        .class(Class::Unary)
        .defaults(&[("alpha", Fallback::Float(1.702))])
        .activation(|call| Some(Activation::QuickGelu { alpha: call.float("alpha").ok()? }))
        .expand(quick_gelu),
];

pub(in crate::ops) fn gelu(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = f.add_optional(f.input(0)?, f.optional(1));
    let approximate =
        call.op.name == "com.microsoft.FastGelu" || call.attributes.string("approximate")? == Some("tanh");
    if f.opset() >= 20 {
        let op = Operator::new("Gelu").with("approximate", if approximate { "tanh" } else { "none" });
        return Ok(smallvec![Some(f.node(op, [x]))]);
    }
    let gate = if approximate {
        let cube = f.with_number("Pow", x, 3.0)?;
        let correction = f.with_number("Mul", cube, 0.044715)?;
        let sum = f.node("Add", [x, correction]);
        let argument = f.with_number("Mul", sum, FRAC_2_PI.sqrt())?;
        f.node("Tanh", [argument])
    } else {
        let argument = f.with_number("Div", x, SQRT_2)?;
        f.node("Erf", [argument])
    };
    let factors = [f.with_number("Mul", x, 0.5)?, f.with_number("Add", gate, 1.0)?];
    Ok(smallvec![Some(f.node("Mul", factors))])
}

pub(in crate::ops) fn quick_gelu(
    call: &Call,
    operands: &[Option<ValueId>],
    builder: &mut Builder,
) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let (x, alpha) = (f.input(0)?, call.float("alpha")?);
    let argument = if alpha == 1.0 { x } else { f.with_number("Mul", x, alpha.into())? };
    let gate = f.node("Sigmoid", [argument]);
    Ok(smallvec![Some(f.node("Mul", [x, gate]))])
}
