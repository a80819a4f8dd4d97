//! ```text
//! y = MultiHeadAttention(x·Wq + bq, x·Wk + bk, x·Wv + bv)   =>   y = com.microsoft.Attention(x, [Wq Wk Wv], [bq bk bv])
//! y = MultiHeadAttention(q + bq, k + bk, v + bv)            =>   y = MultiHeadAttention(q, k, v, [bq bk bv])
//! ```
//!
//! The three projections may also be one, cut by a Split. `Attention` projects straight into heads. Where it does
//! not apply, `MultiHeadAttention` still adds the biases while it splits the heads. A missing bias is zeros.
//!
//! `Attention` needs constant weights and one `x`, and keeps its cache in another form. It also stores all scores at
//! once, so long sequences without a mask stay with `MultiHeadAttention`, which goes through them in blocks.

use super::biased;
use crate::ir::{Operator, ValueId};
use crate::ops::{MultiHeadAttention, Split, concatenate};
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Patch, Rule, Value, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "attention-projections",
    "Moves the projections of query, key and value, or their biases, into the fused attention",
    &[Rule::on(ROOTS, take_weights), Rule::on(ROOTS, take_biases)],
)
.for_onnx_runtime();

const ROOTS: &[&str] = &["com.microsoft.MultiHeadAttention"];

/// From this many keys on, attention in blocks is the faster.
const LONG_SEQUENCE: i64 = 512;

/// One projection, or all three side by side.
struct Projection<'a> {
    /// Its value before the bias.
    product: Value<'a>,
    /// The Add and its constant.
    bias: Option<(Node<'a>, &'a Tensor)>,
    width: usize,
}

/// The projections that an attention reads, and the Split if they are packed into one.
fn projections(attention: Node) -> Match<(Vec<Projection>, Option<Node>)> {
    let operands = [attention.input(0)?, attention.input(1)?, attention.input(2)?];
    matching!(attention.optional(3).is_none() && operands.iter().all(|operand| operand.fact().rank() == Some(3)));
    let widths = MultiHeadAttention::of(&attention.call()?)?.widths();
    if let Ok(split) = operands[0].made_by("Split")
        && split.outputs().eq(operands)
        && Split::of(&split.call()?)?.axis == 2
        && operands.iter().all(|operand| operand.sole_reader().is_some())
    {
        return Ok((vec![Projection::of(split.input(0)?, widths.iter().sum())], Some(split)));
    }
    Ok((operands.into_iter().zip(widths).map(|(operand, width)| Projection::of(operand, width)).collect(), None))
}

impl<'a> Projection<'a> {
    fn of(value: Value<'a>, width: usize) -> Projection<'a> {
        let found = biased(value).ok().filter(|_| value.sole_reader().is_some());
        match found.and_then(|(add, product, bias)| Some((product, (add, bias.fact().constant()?)))) {
            Some((product, bias)) => Projection { product, bias: Some(bias), width },
            None => Projection { product: value, bias: None, width },
        }
    }
}

/// All biases in one constant. The patch takes over their Adds.
fn joined_bias(patch: &mut Patch, projections: &[Projection]) -> Match<ValueId> {
    let mut parts = Vec::new();
    for Projection { product, bias, width } in projections {
        patch.absorb(bias.map(|(add, _)| add));
        parts.push(match bias {
            Some((_, bias)) => (*bias).clone(),
            None => Tensor::from_f64s(product.dtype()?, &[*width], &vec![0.0; *width])?,
        });
    }
    Ok(patch.constant(concatenate(&parts.iter().collect::<Vec<_>>(), 0)?))
}

fn take_weights(attention: Node) -> Answer {
    matching!(attention.outputs().count() == 1 && attention.input_slots().iter().skip(6).all(Option::is_none));
    let (projections, split) = projections(attention)?;
    let products = projections.iter().map(|part| part.product.made_by("MatMul")).collect::<Match<Vec<_>>>()?;
    let x = products[0].input(0)?;
    let mut weights = Vec::new();
    for (product, projection) in products.iter().zip(&projections) {
        let [input, weight] = product.operands()?;
        matching!(input == x && weight.is_stored() && weight.fact().rank() == Some(2));
        require!(projection.product.sole_reader().is_some(), "{product} is also used elsewhere");
        weights.push(weight.constant()?);
    }
    let (key_mask, bias_mask, length) = (attention.optional(4), attention.optional(5), &x.shape()?[1]);
    let is_long = length.as_int().is_some_and(|length| length >= LONG_SEQUENCE);
    require!(!is_long || key_mask.or(bias_mask).is_some(), "MultiHeadAttention is faster on {length} unmasked keys");

    let mut op = Operator::new("com.microsoft.Attention");
    op.attributes = attention.op().attributes.clone();
    let widths = MultiHeadAttention::of(&attention.call()?)?.widths();
    if widths[0] != widths[2] {
        op.attributes.set("qkv_hidden_sizes", &widths[..]);
    }
    let mut patch = attention.patch();
    let weights = if split.is_some() { products[0].input(1)?.id } else { patch.constant(concatenate(&weights, 1)?) };
    let bias = joined_bias(patch.absorb(products).absorb(split), &projections)?;
    let [key_mask, bias_mask] = [key_mask, bias_mask].map(|mask| mask.map(|mask| mask.id));
    let result = patch.node(op, [Some(x.id), Some(weights), Some(bias), key_mask, None, bias_mask]);
    patch.finish(result)
}

fn take_biases(attention: Node) -> Answer {
    let (projections, split) = projections(attention)?;
    matching!(projections.iter().any(|projection| projection.bias.is_some()));
    let mut patch = attention.patch();
    let mut inputs: Vec<ValueId> = projections.iter().map(|projection| projection.product.id).collect();
    if let Some(split) = split {
        let parts = patch.absorb([split]).copy(split, &[(0, inputs[0])]);
        inputs = parts.into_iter().collect::<Option<_>>().or_miss()?;
    }
    inputs.push(joined_bias(&mut patch, &projections)?);
    let outputs = patch.copy(attention, &inputs.into_iter().enumerate().collect::<Vec<_>>());
    patch.replace_outputs(attention, outputs);
    Ok(patch)
}
