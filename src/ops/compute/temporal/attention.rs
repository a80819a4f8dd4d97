//! Scaled dot-product attention.

use super::head_size;
use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{BearsFloat16, Gated, Noisy, Uncommon};
use crate::ops::claims::axes::{self, Followed};
use crate::ops::compute::linear::product::multiply_stacks;
use crate::ops::compute::statistics::softmax::softmax;
use crate::ops::compute::support::*;
use crate::ops::{Role, expansions};

const ATTENTION: Op = Op::new("Attention", 23)
    .traits(&[Noisy, Gated, BearsFloat16, Uncommon])
    .roles(&[Role::Data, Role::Data, Role::Data, Role::Mask])
    .flops(|sizes| sizes.attending(PAST_KEY))
    .axes(followed)
    .inputs(3, 6)
    .defaults(&[
        ("is_causal", Int(0)),
        ("qk_matmul_output_mode", Int(0)),
        ("softcap", Float(0.0)),
        ("left_window_size", Int(-1)),
        ("right_window_size", Int(-1)),
    ])
    .infer(infer)
    .evaluate(attention);

pub(in crate::ops) const OPS: &[Op] = &[
    ATTENTION.expand(expansions::attention),
    ATTENTION.since(24).inputs(3, 7),
    // Without its subgraphs, it is Attention with every default.
    Op { name: "ai.onnx.preview.FlexAttention", axes: None, ..ATTENTION }
        .without(&[Gated, BearsFloat16, Uncommon])
        .since(1)
        .inputs(3, 3),
];

const QUERY: usize = 0;
const KEY: usize = 1;
const VALUE: usize = 2;
const MASK: usize = 3;
const PAST_KEY: usize = 4;
const PAST_VALUE: usize = 5;
const KEY_COUNTS: usize = 6;

/// Swaps heads and tokens.
const SWAP: [usize; 4] = [0, 2, 1, 3];

/// An operand's batch, heads, tokens and head size. One of rank 3 has its heads side by side in the last axis.
fn by_head(call: &Call, slot: usize) -> Result<[Dim; 4]> {
    if call.input(slot)?.rank() != Some(3) {
        return dims_of(call, slot);
    }
    let heads = positive_attribute(call, if slot == QUERY { "q_num_heads" } else { "kv_num_heads" })?;
    let [batch, tokens, width] = dims_of(call, slot)?;
    Ok([batch, heads.into(), tokens, head_size(call, &width, heads)?])
}

/// The samples are independent. So are the queries, unless their position decides which keys they see.
fn followed(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    let sees_all = |side| call.int(side).is_ok_and(|size| size < 0);
    let is_plain = !call.flag("is_causal").ok()? && sees_all("left_window_size") && sees_all("right_window_size");
    let (slots, back_in_mask): (&[usize], _) = match axis {
        0 => (&[QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, KEY_COUNTS], 4),
        _ if axis + 2 == shape.len() && is_plain => (&[QUERY], 2),
        _ => return None,
    };
    let present = slots.iter().filter(|&&slot| call.optional(slot).is_some());
    Some(
        present
            .flat_map(|&slot| axes::of_input(slot, axis))
            .chain(axes::from_end(call, [MASK], back_in_mask)?)
            .collect(),
    )
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let present = |slot, past| -> Result<[Dim; 4]> {
        let mut shape = by_head(call, slot)?;
        if call.optional(past).is_some() {
            shape[2] = &dims_of::<4>(call, past)?[2] + &shape[2];
        }
        Ok(shape)
    };
    let (keys, values) = (present(KEY, PAST_KEY)?, present(VALUE, PAST_VALUE)?);
    let (dtype, [batch, heads, tokens, _]) = (call.input(QUERY)?.dtype, by_head(call, QUERY)?);
    let scores = shaped(dtype, [batch.clone(), heads.clone(), tokens.clone(), keys[2].clone()]);
    let output = match call.input(QUERY)?.rank() {
        None => Fact::new(dtype, None),
        Some(3) => shaped(dtype, [batch, tokens, heads * &values[3]]),
        Some(_) => shaped(dtype, [batch, heads, tokens, values[3].clone()]),
    };
    Ok(vec![output, shaped(dtype, keys), shaped(call.input(VALUE)?.dtype, values), scores])
}

/// An operand laid out by head, after the cached tokens in slot `past`.
fn load(call: &Call, slot: usize, past: Option<usize>) -> Result<(Vec<f64>, [usize; 4])> {
    let tensor = call.tensor(slot)?;
    let [batch, heads, tokens, size] = by_head(call, slot)?.map(|size| size.as_usize().unwrap_or(0));
    let mut values = floats(tensor)?;
    if tensor.rank() == 3 {
        values = permuted(&values, &[batch, tokens, heads, size], &SWAP)?;
    }
    let Some(past) = past.map(|past| call.optional_tensor(past)).transpose()?.flatten() else {
        return Ok((values, [batch, heads, tokens, size]));
    };
    let [_, _, earlier, _] = sizes_of(past)?;
    let past = floats_shaped(past, &[batch, heads, earlier, size])?;
    let joined = values
        .chunks(tokens * size)
        .enumerate()
        .flat_map(|(i, new)| past[i * earlier * size..][..earlier * size].iter().chain(new));
    Ok((joined.copied().collect(), [batch, heads, earlier + tokens, size]))
}

/// The mask as numbers to add to the scores. Keys beyond its end are hidden.
fn mask_bias(mask: &Tensor, shape: &[usize; 4]) -> Result<Vec<f64>> {
    let (&width, outer) = mask.shape().split_last().ok_or_else(|| invalid!("the mask is a scalar"))?;
    ensure!(width <= shape[3], "the mask covers {width} keys, but there are {}", shape[3]);
    let padded_shape = [outer, &[shape[3]]].concat();
    let mut padded = filled(&padded_shape, f64::NEG_INFINITY)?;
    for (row, given) in padded.chunks_mut(shape[3]).zip(floats(mask)?.chunks(width.max(1))) {
        for (bias, &given) in row.iter_mut().zip(given) {
            // The logarithm turns true into 0 and false into minus infinity.
            *bias = if mask.dtype() == DType::Bool { given.ln() } else { given };
        }
    }
    broadcast_to(&padded, &padded_shape, shape)
}

/// What the mask, causality, the window and the count of real keys add to the scores.
fn bias(call: &Call, shape: [usize; 4], cached: usize) -> Result<Vec<f64>> {
    let [batch, heads, queries, keys] = shape;
    let mut bias = call.optional_tensor(MASK)?.map_or_else(|| filled(&shape, 0.0), |mask| mask_bias(mask, &shape))?;
    let counts = call.optional_tensor(KEY_COUNTS)?.map(|counts| floats_shaped(counts, &[batch])).transpose()?;
    ensure!(counts.is_none() || call.optional(PAST_KEY).is_none(), "key counts cannot be combined with a cache");
    let reach = |name| call.int(name).map(|size| if size < 0 { i64::MAX } else { size });
    let behind = reach("left_window_size")?;
    let ahead = if call.flag("is_causal")? { 0 } else { reach("right_window_size")? };
    for (index, row) in bias.chunks_mut(keys).enumerate() {
        let count = counts.as_ref().map(|counts| counts[index / (heads * queries)] as i64);
        let position = (index % queries) as i64 + count.map_or(cached as i64, |count| count - queries as i64);
        for (key, bias) in (0..).zip(row) {
            if position - key > behind || key - position > ahead || count.is_some_and(|count| key >= count) {
                *bias = f64::NEG_INFINITY;
            }
        }
    }
    Ok(bias)
}

fn attention(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [QUERY, KEY, VALUE])?;
    if call.attributes.graphs().next().is_some() {
        return Err(unsupported!("the evaluator does not run subgraphs that modify the scores"));
    }
    let (q, [batch, heads, queries, size]) = load(call, QUERY, None)?;
    let ((k, k_shape), (v, v_shape)) = (load(call, KEY, Some(PAST_KEY))?, load(call, VALUE, Some(PAST_VALUE))?);
    let [_, shared, keys, value_size] = v_shape;
    let fits = k_shape == [batch, shared, keys, size] && v_shape[0] == batch && heads % shared == 0;
    ensure!(fits, "keys {k_shape:?} and values {v_shape:?} do not fit the queries");
    // The query heads that share a key head are consecutive, so their rows form one matrix.
    let (stacks, rows, score_shape) = (batch * shared, heads / shared * queries, [batch, heads, queries, keys]);
    let transposed = permuted(&k, &[stacks, keys, size], &[0, 2, 1])?;
    let mut scores = multiply_stacks((&q, &[stacks, rows, size]), (&transposed, &[stacks, size, keys]))?;

    let scale = call.attributes.float("scale")?.map_or((size as f64).sqrt().recip(), f64::from);
    let (softcap, stage) = (f64::from(call.float("softcap")?), call.int("qk_matmul_output_mode")?);
    if stage == 0 && softcap > 0.0 && call.outputs > 3 {
        return Err(unsupported!("runtimes differ on whether the raw scores are capped"));
    }
    let cached = call.optional_tensor(PAST_KEY)?.map_or(0, |past| past.shape()[2]);
    let mut reported = Vec::new();
    let mut report = |stages: &[i64], row: &[f64]| reported.extend(row.iter().filter(|_| stages.contains(&stage)));
    for (row, bias) in scores.chunks_mut(keys).zip(bias(call, score_shape, cached)?.chunks(keys)) {
        row.iter_mut()
            .for_each(|x| *x = if softcap > 0.0 { softcap * libm::tanh(*x * scale / softcap) } else { *x * scale });
        report(&[0, 1], row);
        row.iter_mut().zip(bias).for_each(|(x, bias)| *x += bias);
        report(&[2], row);
        let all_hidden = |row: &[f64]| row.iter().all(|&x| x == f64::NEG_INFINITY);
        if all_hidden(bias) || all_hidden(row) {
            row.fill(0.0)
        } else {
            softmax(row)
        }
        report(&[3], row);
    }

    let mut y = multiply_stacks((&scores, &[stacks, rows, keys]), (&v, &[stacks, keys, value_size]))?;
    if call.tensor(QUERY)?.rank() == 3 {
        y = permuted(&y, &[batch, heads, queries, value_size], &SWAP)?;
    }
    float_outputs(call, [y, k, v, reported])
}
