//! ```text
//! y = LayerNormalization((x + bias) + skip, g, b)   =>   y = com.microsoft.SkipLayerNormalization(x, skip, g, b, bias)
//! ```
//!
//! The bias is optional, and may be on either side. Both addends must have the same three axes, and the last alone
//! is normalized.
//!
//! ONNX Runtime's CPU kernel is slow on wide rows, so [`residual_sum`](super::residual_sum) goes first and takes
//! those out of reach. For the same reason a sum that is read again, as in a pre-norm block, stays as it is, and so
//! does one before an RMS normalization: ONNX Runtime fuses neither by itself.

use super::biased;
use crate::ir::Operator;
use crate::ops::LayerNormalization;
use crate::passes::guards::check_float_kernel;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, Value, matching, require};

pub const PASS: Pass = Pass::rounding(
    "skip-layer-norm",
    "Fuses a residual sum and the LayerNormalization after it into SkipLayerNormalization",
    &[Rule::on(&["LayerNormalization"], fuse)],
)
.for_onnx_runtime();

fn fuse(norm: Node) -> Answer {
    let sum = norm.input(0)?;
    let add = sum.made_by("Add")?;
    let [a, b] = add.operands()?;
    matching!(!a.is_stored() && !b.is_stored());
    let epsilon = check_plain(norm)?;
    require!(a.has_shape_of(b), "{a}, a {}, and {b}, a {}, may differ in shape", a.fact(), b.fact());
    check_float_kernel("SkipLayerNormalization", sum)?;

    let mut patch = norm.patch();
    let with_bias = add.either(|biased_sum, skip| {
        let (bias_add, x, bias) = biased(biased_sum)?;
        matching!(biased_sum.sole_reader().is_some() && bias_add.shares_graph(add));
        Ok((x, skip, Some(bias), Some(bias_add)))
    });
    let (x, skip, bias, bias_add) = with_bias.unwrap_or((a, b, None, None));
    let inputs = [Some(x), Some(skip), norm.optional(1), norm.optional(2), bias].map(|input| input.map(|v| v.id));
    let op = Operator::new("com.microsoft.SkipLayerNormalization").with("epsilon", epsilon);
    let result = patch.absorb([add]).absorb(bias_add).node(op, inputs);
    patch.finish(result)
}

/// The epsilon of a normalization over the last of three axes, with plain vectors for parameters.
pub(super) fn check_plain(norm: Node) -> Match<f32> {
    let (x, view) = (norm.input(0)?, LayerNormalization::of(&norm.call()?)?);
    let shape = x.shape()?;
    require!(shape.len() == 3 && view.axis == 2, "{norm} is not over the last of three axes");
    let is_plain = |parameter: Value| parameter.shape() == Ok(&shape[2..]) && parameter.fact().dtype == x.fact().dtype;
    require!(norm.inputs().skip(1).all(is_plain), "the scale and the shift of {norm} are not vectors like its rows");
    require!(view.epsilon >= 0.0, "the fused kernels refuse a negative epsilon");
    Ok(view.epsilon)
}
