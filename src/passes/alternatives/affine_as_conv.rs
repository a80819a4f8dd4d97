//! ```text
//! y = Add(Mul(x, scale), shift)   =>   y = Conv<group = channels>(x, scale, shift)
//! ```
//!
//! A scale and a shift for each channel are a depthwise 1x1 convolution. That is one pass over the image in place of
//! two, and between other convolutions it lets a runtime keep its own layout.
//!
//! An Add takes an empty axis anywhere, and a Conv only as its batch.

use super::check_float32;
use crate::ir::Operator;
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "affine-as-conv",
    "Computes a scale and a shift for each channel as a depthwise convolution",
    &[Rule::on(&["Add"], rewrite)],
)
.offering_alternatives();

fn rewrite(add: Node) -> Answer {
    add.either(|product, shift| {
        let mul = product.made_by("Mul")?;
        mul.either(|x, scale| {
            matching!(scale.is_stored() && shift.is_stored() && x.fact().rank() == Some(4));
            check_float32(x)?;
            let channels = x.shape()?[1].as_usize().filter(|&channels| channels > 0).or_miss()?;
            let (scale, shift) = (by_channel(scale, channels)?, by_channel(shift, channels)?);
            product.private_to(add)?;
            check_not_empty(&PASS, add, &x.shape()?[2..])?;
            add.offer(&PASS, "conv", true)?;

            let mut patch = add.patch();
            let inputs = [x.id, patch.constant(scale.reshape(&[channels, 1, 1, 1])?), patch.constant(shift)];
            let conv = Operator::new("Conv").with("group", channels as i64).with("kernel_shape", vec![1i64, 1]);
            let result = patch.absorb([mul]).node(conv, inputs);
            patch.finish(result)
        })
    })
}

fn by_channel(operand: Value, channels: usize) -> Match<Tensor> {
    let tensor = operand.constant()?;
    let is_per_channel = tensor.len() == channels && matches!(tensor.shape(), [_, 1, 1] | [1, _, 1, 1]);
    require!(
        is_per_channel || (tensor.len() == 1 && tensor.rank() <= 4),
        "{operand} is not one number for each channel"
    );
    Ok(Tensor::vector(tensor.values::<f32>()?.repeat(channels / tensor.len())))
}
