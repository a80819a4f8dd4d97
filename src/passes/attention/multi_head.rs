//! ```text
//! Q, K, V = heads of q, k, v;  K = Concat(past_k, K);  V = Concat(past_v, V)
//! y = joined heads of Softmax(s·Q·Kᵀ + mask)·V
//!   =>   y, K, V = com.microsoft.MultiHeadAttention<num_heads, scale = s>(q, k, v, , , mask, past_k, past_v)
//! ```
//!
//! The mask and the cache are optional. The scale may stand on the query, the key or the scores, either product may
//! be an Einsum, and the heads may be split in any way that [`strides`](super::strides) can follow. The mask is passed
//! on as the numbers that the model adds, so every mask keeps its meaning.
//!
//! Where a group of query heads shares one head of keys and values, the group's queries are lined up as one longer
//! sequence. Queries do not affect each other, so that changes nothing, and the cache is no longer copied for each
//! head. `GroupQueryAttention` would not do: it is slower, refuses a batch of several new tokens after a past, and
//! gives zeros to a query that is all padding.
//!
//! Softmax must run over the keys alone, and nothing else may read the scores or the weights. The three operands
//! must provably have one batch size, which the mask cannot enlarge.

use super::cache::Operands;
use super::key_mask::KeyMask;
use super::operand::{Form, Heads, Sequence, rows_of};
use super::pattern::Core;
use super::product::PRODUCTS;
use super::weights::zero_nan;
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Builder;
use crate::passes::guards::check_not_empty;
use crate::passes::near_miss::stop_unless;
use crate::rewrite::{Answer, Node, Pass, Rule};

pub const PASS: Pass = Pass::rounding(
    "attention",
    "Fuses scaled dot-product attention, with its mask and cache, into MultiHeadAttention",
    &[Rule::on(PRODUCTS, fuse)],
)
.for_onnx_runtime();

pub(super) fn fuse(mix: Node) -> Answer {
    Core::of(mix, "MultiHeadAttention")?.try_each_reading(replace)
}

fn replace(core: &Core, count: &Dim, may_group: bool) -> Answer {
    let operands = core.operands(count, may_group)?;
    let [q, k, v] = &operands.sources;
    let same_size = k.heads.size == v.heads.size;
    stop_unless!(same_size || operands.cache.is_none(), core.mix.node, "cached keys and values of one size");
    let groups = q.heads.count / k.heads.count;
    if groups > 1 {
        // The Reshapes that line the groups up cannot work out a size from no elements.
        check_not_empty(&PASS, core.mix.node, [&q.heads.batch, &q.heads.length])?;
    }
    let mut patch = core.patch();

    let keeps_heads = same_size && operands.cache.is_none() && k.form == Form::Heads && v.form == Form::Heads;
    let [query, key, value] =
        if keeps_heads { [q.as_rows(&mut patch), k.value.id, v.value.id] } else { rows_of([q, k, v], &mut patch) };
    let sequence = if keeps_heads { Sequence::Heads } else { Sequence::Rows };
    let mut op = Operator::new("com.microsoft.MultiHeadAttention")
        .with("num_heads", k.heads.count as i64)
        .with("scale", operands.scale);
    let (mut key_mask, mut bias) = (None, None);
    if let Some(mask) = as_key_mask(core, &operands) {
        op = op.with("mask_filter_value", mask.penalty);
        key_mask = Some(mask.build(&mut patch));
    } else if !core.scores.masks.is_empty() {
        bias = Some(core.bias(&mut patch, &operands, groups, Sequence::Rows(query), sequence(key))?);
    }

    let query = if groups > 1 { line_up_groups(&mut patch, query, &k.heads, groups) } else { query };
    let inputs = [Some(query), Some(key), Some(value), None, key_mask, bias];
    let (mut rows, cached) = operands.write(&mut patch, op, inputs)?;
    if core.weights.zeroes_nan {
        let values = cached.unwrap_or(sequence(value));
        rows = zero_nan(&mut patch, Sequence::Rows(rows), values, (&v.heads, 1), core.dtype)?;
    }
    let rows = if groups > 1 { part_groups(&mut patch, rows, &v.heads, groups) } else { rows };
    core.deliver(patch, Sequence::Rows(rows), &operands)
}

/// The only mask, if it hides whole keys and leaves the shape of the scores as it is.
fn as_key_mask<'a>(core: &Core<'a>, operands: &Operands) -> Option<KeyMask<'a>> {
    let [(mask, _, scores)] = core.scores.masks[..] else { return None };
    let query = &operands.sources[0].heads;
    let queries = core.mix.factors[0].value.shape().ok()?.iter().rev().nth(1);
    let keeps_shape = scores.shape().ok()?.starts_with(&query.shape()[..3]) && queries == Some(&query.length);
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
