//! ```text
//! Q, K, V = heads of q, k, v;  K = Concat(past_k, K);  V = Concat(past_v, V)
//! y = joined heads of Softmax(s·Q·Kᵀ + mask)·V
//!   =>   y, K, V = Attention<q_num_heads, kv_num_heads, scale = s>(q, k, v, mask, past_k, past_v)
//! ```
//!
//! The pattern and its conditions are those of [`multi_head`](super::multi_head); the result is ONNX's own operator,
//! from opset 23 on. It shares heads of keys and values among groups of queries by itself.
//!
//! The operator takes the root of its scale, so that must be positive. A query whose keys are all masked with minus
//! infinity gets zeros, where the decomposed Softmax gives NaN. ONNX Runtime's kernel refuses empty operands.

use super::operand::{Form, rows_of};
use super::pattern::{Core, Operands, Sequence};
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Builder;
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "standard-attention",
    "Fuses scaled dot-product attention, with its mask and cache, into ONNX's Attention",
    &[Rule::on(&["MatMul"], fuse)],
);

fn fuse(mix: Node) -> Answer {
    let core = Core::of(mix, "Attention")?;
    require!(mix.opset() >= 23, "Attention needs opset 23, and the model has {}; try --opset 23", mix.opset());
    core.try_each_reading(replace)
}

fn replace(core: &Core, count: &Dim, may_group: bool) -> Answer {
    let operands = core.operands(count, may_group)?;
    let Operands { sources: [q, k, v], scale, .. } = &operands;
    require!(*scale > 0.0, "the scale is {scale}");
    check_not_empty(&PASS, core.mix, [&q.heads.batch, &q.heads.length, &k.heads.length])?;
    let mut patch = core.mix.patch();
    patch.absorb(core.scores.nodes.iter().copied());

    // The operands are all split into heads, or none is.
    let keeps_heads = [q, k, v].iter().all(|source| source.form == Form::Heads) && core.scores.query.rank()? == 4;
    let mut op = Operator::new("Attention").with("scale", *scale);
    let [query, key, value] = if keeps_heads {
        [q, k, v].map(|source| source.value.id)
    } else {
        op = op.with("q_num_heads", q.heads.count as i64).with("kv_num_heads", k.heads.count as i64);
        rows_of([q, k, v], &mut patch)
    };
    let mut mask = None;
    if !core.scores.masks.is_empty() {
        let sequence = if keeps_heads { Sequence::Heads } else { Sequence::Rows };
        let bias = core.bias(&mut patch, &operands, 1, sequence(query), sequence(key))?;
        mask = Some(above_lowest(&mut patch, bias, core.scores.query.dtype()?)?);
    }

    let result = operands.write(&mut patch, op, [Some(query), Some(key), Some(value), mask])?;
    if keeps_heads { patch.finish(result) } else { core.deliver(patch, result, &operands) }
}

/// Many models mask with the lowest finite number, and a query with no other keys then attends to all of them.
/// ONNX Runtime takes that number for minus infinity and gives zeros, so the next one up stands in for it.
fn above_lowest(builder: &mut Builder, mask: ValueId, dtype: DType) -> Match<ValueId> {
    let numbers = if dtype == DType::F16 { [-65504.0, -65472.0] } else { [f32::MIN, f32::MIN.next_up()] };
    let [lowest, next] = numbers.map(|number| Tensor::from_f64s(dtype, &[], &[number.into()]));
    let (lowest, next) = (builder.constant(lowest?), builder.constant(next?));
    let is_lowest = builder.node("Equal", [mask, lowest]);
    Ok(builder.node("Where", [is_lowest, next, mask]))
}
