//! ONNX Runtime's products of quantized matrices with a floating-point result.

use smallvec::smallvec;

use crate::dim::Dim;
use crate::error::{Result, unsupported};
use crate::ir::{ValueId, ValueList};
use crate::ops::Trait::Noisy;
use crate::ops::claims::cost;
use crate::ops::compute::linear::product::matmul_shape;
use crate::ops::formula::{self, Formula};
use crate::ops::{Builder, Call, Fact, Op};

const INTEGER: Op = Op::new("com.microsoft.MatMulIntegerToFloat", 1)
    .traits(&[Noisy])
    .flops(cost::product)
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
    check_bias(call, 6, is_single(call.input(2)?) && scales_columns(call, 3)?)?;
    let (factors, scales) = ([0, 1, 4, 5].map(|slot| f.optional(slot)), [f.input(2)?, f.input(3)?]);
    scaled_product(f, factors, scales, 6)
}

/// The inputs are: A in floating point, B, its scale, its zero point, and a bias.
fn dynamic(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let mut f = Formula::new(call, operands, builder);
    f.dtype = f.dtype.or(call.input(2)?.dtype);
    check_bias(call, 4, scales_columns(call, 2)?)?;
    let a = f.input(0)?;
    let a = f.node_with_outputs("DynamicQuantizeLinear", [a], 3);
    let (factors, scales) = ([Some(a[0]), f.optional(1), Some(a[2]), f.optional(3)], [a[1], f.input(2)?]);
    scaled_product(f, factors, scales, 4)
}

fn is_single(scale: &Fact) -> bool {
    scale.rank() <= Some(1) && scale.element_count().is_some_and(|count| count == 1)
}

/// Whether B has one scale in all, or one for each column of each of its matrices.
fn scales_columns(call: &Call, slot: usize) -> Result<bool> {
    let (b, scale) = (call.input(1)?, call.input(slot)?);
    let (Some(b), Some(sizes)) = (&b.shape, &scale.shape) else { return Ok(false) };
    let fits = |(axis, size): (usize, &Dim)| if axis + 2 == b.len() { *size == 1 } else { *size == b[axis] };
    let is_like_b = sizes.len() == b.len() && b.len() >= 2 && sizes.iter().enumerate().all(fits);
    Ok(is_single(scale) || (sizes.len() == 1 && b.len() == 2) || is_like_b)
}

/// ONNX Runtime applies scales of any other shape last, so that they scale the bias too.
fn check_bias(call: &Call, slot: usize, are_scales_usual: bool) -> Result<()> {
    if call.optional(slot).is_some() && !are_scales_usual {
        return Err(unsupported!("a bias is implemented only with one scale for A, and one or one per column for B"));
    }
    Ok(())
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
