//! Matrix products and convolutions of quantized integers.

use super::{from_levels, level_of, levels};
use crate::ops::Trait::{Convolves, Noisy};
use crate::ops::claims::{axes, cost};
use crate::ops::compute::linear::product::{matmul_shape, multiply_stacks};
use crate::ops::compute::spatial::conv::{CONV_DEFAULTS, Conv, add_bias, conv_shape, convolve};
use crate::ops::compute::support::*;

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("MatMulInteger", 10)
        .traits(&[Noisy])
        .flops(cost::product)
        .inputs(2, 4)
        .infer(|call| Ok(vec![Fact::new(Some(DType::I32), matmul_shape(call.input(0)?, call.input(1)?)?)]))
        .evaluate(|call| in_int32(call, matmul(call, [0, 2], [1, 3])?)),
    Op::new("QLinearMatMul", 10)
        .traits(&[Noisy])
        .flops(cost::product)
        .inputs(8, 8)
        .infer(|call| Ok(vec![Fact::new(call.input(7)?.dtype, matmul_shape(call.input(0)?, call.input(3)?)?)]))
        .evaluate(quantized_matmul),
    Op::new("ConvInteger", 10)
        .traits(&[Noisy, Convolves])
        .flops(cost::convolution)
        .axes(axes::batch)
        .inputs(2, 4)
        .defaults(CONV_DEFAULTS)
        .infer(|call| Ok(vec![Fact::new(Some(DType::I32), conv_shape(call, 1)?)]))
        .evaluate(|call| in_int32(call, conv(call, [0, 2], [1, 3])?)),
    Op::new("QLinearConv", 10)
        .traits(&[Noisy, Convolves])
        .flops(|sizes| sizes.filtering(sizes.written()?, 3))
        .axes(axes::batch)
        .inputs(8, 9)
        .defaults(CONV_DEFAULTS)
        .infer(|call| Ok(vec![Fact::new(call.input(7)?.dtype, conv_shape(call, 3)?)]))
        .evaluate(quantized_conv),
];

/// The shape under which a scale or a zero point broadcasts, if a vector runs along the axis that `after` axes follow.
fn aligned(parameter: &Tensor, after: usize) -> Shape {
    match parameter.shape() {
        _ if parameter.len() == 1 => Shape::new(),
        &[len] => std::iter::once(len).chain(std::iter::repeat_n(1, after)).collect(),
        shape => shape.into(),
    }
}

/// An operand less its zero point, given the slots of the two.
fn centered(call: &Call, [data, zero_point]: [usize; 2], after: usize) -> Result<Vec<i128>> {
    let data = call.tensor(data)?;
    let Some(zero) = call.optional_tensor(zero_point)? else { return levels(data) };
    zip_broadcast((&levels(data)?, data.shape()), (&levels(zero)?, &aligned(zero, after)), data.shape(), |x, zero| {
        x - zero
    })
}

fn matmul(call: &Call, a: [usize; 2], b: [usize; 2]) -> Result<Vec<i128>> {
    call.output_layout(0)?;
    let (a_shape, b_shape) = (call.tensor(a[0])?.shape(), call.tensor(b[0])?.shape());
    multiply_stacks((&centered(call, a, 1)?, a_shape), (&centered(call, b, 0)?, b_shape))
}

fn conv(call: &Call, x: [usize; 2], w: [usize; 2]) -> Result<Vec<i128>> {
    let ((_, shape), view) = (call.output_layout(0)?, Conv::of(call)?);
    let (x_shape, w_shape) = (call.tensor(x[0])?.shape(), call.tensor(w[0])?.shape());
    let (x, w) = (centered(call, x, shape.len() - 2)?, centered(call, w, shape.len() - 1)?);
    convolve(&view, (&x, x_shape), (&w, w_shape), &shape)
}

fn in_int32(call: &Call, sums: Vec<i128>) -> Result<Vec<Tensor>> {
    Ok(vec![from_integers(DType::I32, &call.output_layout(0)?.1, sums)?])
}

/// Rescales the sums, which wrap in 32 bits. `after` aligns the two operands' scales with the result.
fn requantize(call: &Call, sums: &[i128], after: [usize; 2]) -> Result<Vec<Tensor>> {
    let (dtype, shape) = call.output_layout(0)?;
    let (left, right) = (call.tensor(1)?, call.tensor(4)?);
    let (output_scale, zero) = (float_scalar(call.tensor(6)?)? as f32, int_scalar(call.tensor(7)?)?);
    let factors = zip_broadcast(
        (&f32::load(left)?, &aligned(left, after[0])),
        (&f32::load(right)?, &aligned(right, after[1])),
        &shape,
        |left, right| left * right / output_scale,
    )?;
    let levels = sums.iter().zip(factors).map(|(&sum, factor)| level_of(sum as i32 as f32 * factor, zero.into()));
    Ok(vec![from_levels(dtype, &shape, levels.collect())?])
}

fn quantized_matmul(call: &Call) -> Result<Vec<Tensor>> {
    let columns = usize::from(call.tensor(3)?.rank() > 1);
    requantize(call, &matmul(call, [0, 2], [3, 5])?, [columns, 0])
}

fn quantized_conv(call: &Call) -> Result<Vec<Tensor>> {
    let (mut sums, (_, shape)) = (conv(call, [0, 2], [3, 5])?, call.output_layout(0)?);
    add_bias(&mut sums, &shape, call.optional_tensor(8)?)?;
    ensure!(call.tensor(1)?.len() == 1, "the input must have one scale");
    requantize(call, &sums, [0, shape.len() - 2])
}
