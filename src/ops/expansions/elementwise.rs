//! Activations, comparisons and conversions.

use smallvec::smallvec;

use super::{gelu, swish};
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::formula::Formula;
use crate::ops::{Builder, Call, ConstantOfShape};

type Operands<'a> = &'a [Option<ValueId>];

pub(in crate::ops) fn celu(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let (mut f, alpha) = (Formula::new(call, operands, builder), f64::from(call.float("alpha")?));
    ensure!(alpha > 0.0, "`alpha` must be positive");
    let scaled = f.with_number("Div", f.input(0)?, alpha)?;
    let unit = f.node("Elu", [scaled]);
    Ok(smallvec![Some(f.with_number("Mul", unit, alpha)?)])
}

pub(in crate::ops) fn hard_swish(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = f.input(0)?;
    let gate = f.node(Operator::new("HardSigmoid").with("alpha", 1.0 / 6.0).with("beta", 0.5), [x]);
    Ok(smallvec![Some(f.node("Mul", [x, gate]))])
}

pub(in crate::ops) fn mish(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = f.input(0)?;
    let soft = f.node("Softplus", [x]);
    let gate = f.node("Tanh", [soft]);
    Ok(smallvec![Some(f.node("Mul", [x, gate]))])
}

pub(in crate::ops) fn thresholded_relu(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let x = f.input(0)?;
    let inputs = [f.with_number("Greater", x, call.float("alpha")?.into())?, x, f.number(0.0)?];
    Ok(smallvec![Some(f.node("Where", inputs))])
}

/// `GeGLU` and `SwiGLU`.
pub(in crate::ops) fn gated(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let activate = if call.op.name == "GeGLU" { gelu } else { swish };
    let gate = activate(call, &operands[..1], builder)?[0];
    Ok(smallvec![Some(builder.node("Mul", [gate, operands[1]]))])
}

/// `GreaterOrEqual` and `LessOrEqual`. For floats, negating the opposite comparison would get NaN wrong.
pub(in crate::ops) fn or_equal(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let (strict, opposite) = if call.op.name == "LessOrEqual" { ("Less", "Greater") } else { ("Greater", "Less") };
    let is_integer = call.input(0)?.dtype.is_some_and(|dtype| dtype.is_integer());
    let (joint, parts): (_, &[_]) = if is_integer { ("Not", &[opposite]) } else { ("Or", &[strict, "Equal"]) };
    let parts: Vec<_> = parts.iter().map(|&op| builder.node(op, operands.iter().copied())).collect();
    Ok(smallvec![Some(builder.node(joint, parts))])
}

pub(in crate::ops) fn cast_like(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let to = call.input(1)?.dtype.ok_or_else(|| unsupported!("the type of input 1 is unknown"))?;
    let mut cast = Operator::new("Cast");
    cast.attributes = call.attributes.clone();
    Ok(smallvec![Some(builder.node(cast.with("to", i64::from(to.code())), [operands[0]]))])
}

/// `ConstantOfShape`.
pub(in crate::ops) fn filled(call: &Call, operands: Operands, builder: &mut Builder) -> Result<ValueList> {
    let value = ConstantOfShape::of(call)?.value;
    let inputs = [builder.constant(value), operands[0].ok_or_else(|| invalid!("the shape is missing"))?];
    Ok(smallvec![Some(builder.node("Expand", inputs))])
}
