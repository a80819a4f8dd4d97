//! ONNX Runtime's products of quantized matrices with a floating-point result.

use smallvec::smallvec;

use crate::error::Result;
use crate::ir::{ValueId, ValueList};
use crate::ops::compute::linear::product::matmul_shape;
use crate::ops::formula::{self, Formula};
use crate::ops::{Builder, Call, Fact, Op};

const INTEGER: Op = Op::new("com.microsoft.MatMulIntegerToFloat", 1)
    .nonstandard()
    .inputs(4, 7)
    .infer(|call| Ok(vec![Fact::new(call.input(2)?.dtype, matmul_shape(call.input(0)?, call.input(1)?)?)]))
    .evaluate(formula::evaluate)
    .expand(integer);

pub(in crate::ops) const OPS: &[Op] =
    &[INTEGER, Op { name: "com.microsoft.DynamicQuantizeMatMul", ..INTEGER }.inputs(3, 5).expand(dynamic)];

/// The inputs are: A, B, their scales, their zero points, and a bias.
fn integer(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    f.dtype = call.input(2)?.dtype;
    let (factors, scales) = ([0, 1, 4, 5].map(|slot| f.optional(slot)), [f.input(2)?, f.input(3)?]);
    scaled_product(f, factors, scales, 6)
}

/// The inputs are: A in floating point, B, its scale, its zero point, and a bias.
fn dynamic(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    let a = f.input(0)?;
    let a = f.node_with_outputs("DynamicQuantizeLinear", [a], 3);
    let (factors, scales) = ([Some(a[0]), f.optional(1), Some(a[2]), f.optional(3)], [a[1], f.input(2)?]);
    scaled_product(f, factors, scales, 4)
}

fn scaled_product(
    mut f: Formula,
    factors: [Option<ValueId>; 4],
    scales: [ValueId; 2],
    bias_slot: usize,
) -> Result<ValueList> {
    let (dtype, bias) = (f.known_dtype()?, f.optional(bias_slot));
    let sums = f.node("MatMulInteger", factors);
    let factors = [f.cast(sums, dtype), f.node("Mul", scales)];
    let scaled = f.node("Mul", factors);
    Ok(smallvec![Some(f.add_optional(scaled, bias))])
}
