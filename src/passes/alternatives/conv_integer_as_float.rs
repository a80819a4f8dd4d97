//! ```text
//! y = ConvInteger(x, w, x0, w0)   =>   y = Cast(Conv(Sub(Cast(x), Cast(x0)), w - w0))
//! ```
//!
//! Dynamic quantization writes ConvInteger, which runtimes have tuned far less than Conv. float32 holds every integer
//! up to 2²⁴, so the result is the same to the bit if no partial sum can pass that. The weights take four times the
//! bytes.

use crate::ir::Operator;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, matching, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::exact(
    "conv-integer-as-float",
    "Computes ConvInteger as a float32 Conv, where that is exact",
    &[Rule::on(&["ConvInteger"], rewrite)],
)
.offering_alternatives();

/// The largest difference between an 8-bit input and its zero point.
const LARGEST_INPUT: f64 = 255.0;

fn rewrite(conv: Node) -> Answer {
    let (x, stored) = (conv.input(0)?, conv.input(1)?.constant()?);
    matching!(stored.rank() > 2 && !stored.is_empty());
    let features = stored.shape()[0];
    let zero_points = conv.optional(3).map_or(Ok(vec![0.0]), |zero| Match::Ok(zero.constant()?.to_f64s()?))?;
    matching!(zero_points.len() == 1 || zero_points.len() == features);
    if let Some(zero) = conv.optional(2) {
        require!(zero.fact().element_count().is_some_and(|count| count == 1), "{zero} is not one number");
    }

    let (mut weights, filter) = (stored.to_f64s()?, stored.len() / features);
    for (filter, zero) in weights.chunks_mut(filter).zip(zero_points.iter().cycle()) {
        filter.iter_mut().for_each(|weight| *weight -= zero);
        let reach = LARGEST_INPUT * filter.iter().map(|weight| weight.abs()).sum::<f64>();
        require!(reach <= f64::from(1 << f32::MANTISSA_DIGITS), "a sum can reach {reach}, which float32 would round");
    }
    conv.offer(&PASS, "float", true)?;

    let mut patch = conv.patch();
    patch.exempt_from_budget();
    let mut input = patch.cast(x.id, DType::F32);
    if let Some(zero) = conv.optional(2) {
        let zero = patch.cast(zero.id, DType::F32);
        input = patch.node("Sub", [input, zero]);
    }
    let weights = patch.constant(Tensor::from_f64s(DType::F32, stored.shape(), &weights)?);
    let mut op = Operator::new("Conv");
    op.attributes.extend(&conv.op().attributes);
    let sums = patch.node(op, [input, weights]);
    let result = patch.cast(sums, DType::I32);
    patch.finish(result)
}
