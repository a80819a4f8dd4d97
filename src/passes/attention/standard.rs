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

use super::cache::Operands;
use super::multi_head;
use super::operand::{Form, Sequence, rows_of};
use super::pattern::Core;
use super::product::PRODUCTS;
use super::weights::zero_nan;
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Builder;
use crate::passes::guards::check_not_empty;
use crate::passes::near_miss::stop_unless;
use crate::rewrite::{Answer, Match, Miss, Node, Pass, Rule, decline, require, shows_width};
use crate::target::Target;
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "standard-attention",
    "Fuses scaled dot-product attention, with its mask and cache, into ONNX's Attention",
    &[Rule::on(PRODUCTS, fuse)],
);

const FIRST_OPSET: i64 = 23;

fn fuse(mix: Node) -> Answer {
    let (settings, target) = (mix.settings(), mix.target());
    let takes_contrib = target.is_onnx_runtime() || matches!(target, Target::Any | Target::Native);
    let core = match Core::of(mix, "Attention") {
        // The other pass has given the same reason.
        Err(Miss::Declined(_)) if takes_contrib && !settings.is_basic() && !settings.names_passes => Err(Miss::NoMatch),
        core => core,
    }?;
    let fuses_higher = || {
        target.has_operator(&"com.microsoft.MultiHeadAttention".into())
            && multi_head::fuse(mix).is_ok_and(|patch| mix.check_unneeded(&patch).is_ok())
    };
    core.try_each_reading(replace).map_err(|miss| match miss {
        Miss::Declined(reason) if takes_contrib && settings.is_basic() && fuses_higher() => {
            decline!("{reason}; --level extended fuses it for ONNX Runtime")
        }
        miss => miss,
    })
}

fn replace(core: &Core, count: &Dim, may_group: bool) -> Answer {
    let (mix, operands) = (core.mix.node, core.operands(count, may_group)?);
    let Operands { sources: [q, k, v], scale, .. } = &operands;
    stop_unless!(*scale > 0.0, core.scores.product, "a positive scale, but the scale is {scale}");
    let mut patch = core.patch();

    // The operands are all split into heads, or none is.
    let keeps_heads = [q, k, v].iter().all(|source| source.form == Form::Heads) && core.mix.order.len() == 4;
    let sequence = if keeps_heads { Sequence::Heads } else { Sequence::Rows };
    let mut op = Operator::new("Attention").with("scale", *scale);
    let [query, key, value] = if keeps_heads {
        [q, k, v].map(|source| source.value.id)
    } else {
        op = op.with("q_num_heads", q.heads.count as i64).with("kv_num_heads", k.heads.count as i64);
        let [query, key, mut value] = rows_of([q, k, v], &mut patch);
        if !shows_width(mix.model(), &patch, value) {
            // Otherwise ONNX's inference may give the result a width of 0.
            value = patch.reshape(value, [0, 0, v.heads.width() as i64]);
        }
        [query, key, value]
    };
    let mut mask = None;
    if !core.scores.masks.is_empty() {
        let bias = core.bias(&mut patch, &operands, 1, sequence(query), sequence(key))?;
        mask = Some(above_lowest(&mut patch, bias, core.dtype)?);
    }

    let (mut result, cached) = operands.write(&mut patch, op, [Some(query), Some(key), Some(value), mask])?;
    if core.weights.zeroes_nan {
        let (values, groups) = (cached.unwrap_or(sequence(value)), q.heads.count / v.heads.count);
        result = zero_nan(&mut patch, sequence(result), values, (&v.heads, groups), core.dtype)?;
    }
    let patch = core.deliver(patch, sequence(result), &operands)?;

    // What a flag can mend comes last, so that no flag is named in vain.
    mix.check_unneeded(&patch)?;
    let target = mix.target();
    require!(
        mix.opset() >= FIRST_OPSET || target.has_operator(&"Attention".into()),
        "{} has no Attention",
        target.runtime()
    );
    let sizes = [&q.heads.batch, &q.heads.length, &k.heads.length];
    let filled = check_not_empty(&PASS, mix, sizes);
    if sizes.iter().all(|size| mix.is_zero_only_for_empty_input(size)) {
        let (opset, promise) = (mix.opset(), if filled.is_err() { " --nonempty-inputs" } else { "" });
        require!(
            opset >= FIRST_OPSET,
            "Attention needs opset {FIRST_OPSET}, and the model has {opset}; try --opset {FIRST_OPSET}{promise}"
        );
    }
    filled.map(|()| patch)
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
