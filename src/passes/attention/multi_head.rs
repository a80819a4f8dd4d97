//! ```text
//! Q, K, V = heads of q, k, v;  K = Concat(past_k, K);  V = Concat(past_v, V)
//! y = joined heads of Softmax(s·Q·Kᵀ + mask)·V
//!   =>   y, K, V = com.microsoft.MultiHeadAttention<num_heads, scale = s>(q, k, v, , , mask, past_k, past_v)
//! ```
//!
//! The mask and the cache are optional. The scale may stand on the query, the key or the scores, and the heads may
//! be split in any way that [`strides`](super::strides) can follow. The mask is passed on as the numbers that the
//! model adds, so every mask keeps its meaning.
//!
//! Where a group of query heads shares one head of keys and values, the group's queries are lined up as one longer
//! sequence. Queries do not affect each other, so that changes nothing, and the cache is no longer copied for each
//! head. `GroupQueryAttention` would not do: it refuses a batch of several new tokens after a past.
//!
//! Softmax must run over the keys alone, and nothing else may read the scores or the weights. The three operands
//! must provably have one batch size, which the mask cannot enlarge.

use super::key_mask::KeyMask;
use super::operand::{Form, Heads, rows_of};
use super::pattern::{Core, Operands, Sequence};
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Builder;
use crate::passes::guards::check_not_empty;
use crate::rewrite::{Answer, Node, Pass, Rule, require};

pub const PASS: Pass = Pass::rounding(
    "attention",
    "Fuses scaled dot-product attention, with its mask and cache, into MultiHeadAttention",
    &[Rule::on(&["MatMul"], fuse)],
)
.for_onnx_runtime();

fn fuse(mix: Node) -> Answer {
    Core::of(mix, "MultiHeadAttention")?.try_each_reading(replace)
}

fn replace(core: &Core, count: &Dim, may_group: bool) -> Answer {
    let operands = core.operands(count, may_group)?;
    let [q, k, v] = &operands.sources;
    let same_size = k.heads.size == v.heads.size;
    require!(same_size || operands.cache.is_none(), "the kernel's cache needs keys and values of one size");
    let groups = q.heads.count / k.heads.count;
    if groups > 1 {
        // The Reshapes that line the groups up cannot work out a size from no elements.
        check_not_empty(&PASS, core.mix, [&q.heads.batch, &q.heads.length])?;
    }
    let mut patch = core.mix.patch();
    patch.absorb(core.scores.nodes.iter().copied());

    let keeps_heads = same_size && operands.cache.is_none() && k.form == Form::Heads && v.form == Form::Heads;
    let [query, key, value] =
        if keeps_heads { [q.as_rows(&mut patch), k.value.id, v.value.id] } else { rows_of([q, k, v], &mut patch) };
    let mut op = Operator::new("com.microsoft.MultiHeadAttention")
        .with("num_heads", k.heads.count as i64)
        .with("scale", operands.scale);
    let (mut key_mask, mut bias) = (None, None);
    if let Some(mask) = as_key_mask(core, &operands) {
        op = op.with("mask_filter_value", mask.penalty);
        key_mask = Some(mask.build(&mut patch));
    } else if !core.scores.masks.is_empty() {
        let keys = if keeps_heads { Sequence::Heads(key) } else { Sequence::Rows(key) };
        bias = Some(core.bias(&mut patch, &operands, groups, Sequence::Rows(query), keys)?);
    }

    let query = if groups > 1 { line_up_groups(&mut patch, query, &k.heads, groups) } else { query };
    let rows = operands.write(&mut patch, op, [Some(query), Some(key), Some(value), None, key_mask, bias])?;
    let rows = if groups > 1 { part_groups(&mut patch, rows, &v.heads, groups) } else { rows };
    core.deliver(patch, rows, &operands)
}

/// The only mask, if it hides whole keys and leaves the shape of the scores as it is.
fn as_key_mask<'a>(core: &Core<'a>, operands: &Operands) -> Option<KeyMask<'a>> {
    let [(mask, scores)] = core.scores.masks[..] else { return None };
    let query = &operands.sources[0].heads;
    let result = core.mix.output_at(0)?.shape().ok()?;
    let keeps_shape = scores.shape().ok()?.starts_with(&query.shape()[..3]) && result.get(2) == Some(&query.length);
    KeyMask::of(mask, &query.batch, &operands.keys).filter(|_| keeps_shape)
}

/// From `[batch, length, shared · groups · size]` to `[batch, groups · length, shared · size]`.
fn line_up_groups(builder: &mut Builder, rows: ValueId, shared: &Heads, groups: usize) -> ValueId {
    let split = builder.reshape(rows, [0, 0, shared.count as i64, groups as i64, shared.size as i64]);
    let by_group = builder.transpose(split, &[0, 3, 1, 2, 4]);
    builder.reshape(by_group, [0, -1, shared.width() as i64])
}

/// The reverse of [`line_up_groups`].
fn part_groups(builder: &mut Builder, rows: ValueId, shared: &Heads, groups: usize) -> ValueId {
    let split = builder.reshape(rows, [0, groups as i64, -1, shared.count as i64, shared.size as i64]);
    let by_position = builder.transpose(split, &[0, 2, 3, 1, 4]);
    builder.reshape(by_position, [0, 0, (shared.width() * groups) as i64])
}
