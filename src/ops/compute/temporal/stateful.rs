//! LinearAttention and CausalConvWithState, which hand a state from one call to the next.

use super::head_size;
use crate::ops::Fallback::{Float, Int, String as Text};
use crate::ops::compute::elementwise::activation::activate;
use crate::ops::compute::support::*;
use graphwright_kernels::Activation;

pub(in crate::ops) const OPS: &[Op] = &[
    Op::new("LinearAttention", 27)
        .inputs(3, 6)
        .defaults(&[
            ("chunk_size", Int(64)),
            ("scale", Float(0.0)),
            ("update_rule", Text("gated_delta")),
            ("v_num_heads", Int(0)),
        ])
        .infer(infer_linear_attention)
        .evaluate(linear_attention),
    Op::new("CausalConvWithState", 27)
        .inputs(2, 4)
        .defaults(&[("activation", Text("none")), ("dilation", Int(1))])
        .infer(infer_causal_conv)
        .evaluate(causal_conv),
];

/// How many heads each operand has. Where it has fewer than its reader, consecutive readers share one.
struct Heads {
    query: usize,
    key: usize,
    value: usize,
    output: usize,
}

impl Heads {
    fn of(call: &Call) -> Result<Heads> {
        let (query, key) = (positive_attribute(call, "q_num_heads")?, positive_attribute(call, "kv_num_heads")?);
        let value = if call.int("v_num_heads")? != 0 { positive_attribute(call, "v_num_heads")? } else { key };
        let fits = query % key == 0 && value % key == 0 && (query == key || value == key);
        ensure!(fits, "{query} query, {key} key and {value} value heads do not fit together");
        Ok(Heads { query, key, value, output: query.max(value) })
    }
}

fn infer_linear_attention(call: &Call) -> Result<Vec<Fact>> {
    let (heads, [batch, tokens, width], [_, _, value_width]) = (Heads::of(call)?, dims_of(call, 0)?, dims_of(call, 2)?);
    let (key_size, value_size) = (head_size(call, &width, heads.query)?, head_size(call, &value_width, heads.value)?);
    let (dtype, state_dtype) = (call.input(0)?.dtype, call.optional(3).unwrap_or(call.input(0)?).dtype);
    let state = [Dim::from(heads.value), key_size, value_size.clone()];
    Ok(vec![
        shaped(dtype, [batch.clone(), tokens.clone(), value_size * Dim::from(heads.output)]),
        shaped(state_dtype, [batch.clone()].into_iter().chain(state.clone())),
        shaped(state_dtype, [batch, tokens].into_iter().chain(state)),
    ])
}

/// A decay or an update rate, with `size` numbers for each head of each token.
fn gate(call: &Call, slot: usize, [batch, tokens, heads, size]: [usize; 4]) -> Result<Option<Vec<f64>>> {
    let Some(gate) = call.optional_tensor(slot)? else { return Ok(None) };
    let [_, _, width] = sizes_of(gate)?;
    let own = if width == 1 { [1, 1] } else { [heads, width / heads] };
    let values = floats_shaped(gate, &[batch, tokens, own[0] * own[1]])?;
    broadcast_to(&values, &[batch, tokens, own[0], own[1]], &[batch, tokens, heads, size]).map(Some)
}

/// `weights · state`, for a state with a row for each weight.
fn read_state(state: &[f64], weights: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; state.len() / weights.len()];
    for (row, weight) in state.chunks(sums.len()).zip(weights) {
        sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += weight * x);
    }
    sums
}

fn linear_attention(call: &Call) -> Result<Vec<Tensor>> {
    let [y_shape, state_shape, history_shape] = static_shapes(infer_linear_attention(call)?)?;
    let (heads, [batch, tokens, _]) = (Heads::of(call)?, sizes_of(call.tensor(0)?)?);
    let (key_size, value_size) = (state_shape[2], state_shape[3]);
    ensure!(key_size > 0 && value_size > 0, "a head has no elements");
    let load = |slot, width| floats_shaped(call.tensor(slot)?, &[batch, tokens, width]);
    let (q, k, v) = (floats(call.tensor(0)?)?, load(1, heads.key * key_size)?, load(2, heads.value * value_size)?);
    let decay = gate(call, 4, [batch, tokens, heads.value, key_size])?;
    let rate = gate(call, 5, [batch, tokens, heads.value, 1])?;
    let rule =
        [["linear", "delta"], ["gated", "gated_delta"]][usize::from(decay.is_some())][usize::from(rate.is_some())];
    ensure!(call.string("update_rule")? == rule, "its inputs fit only the update rule `{rule}`");
    let scale = Some(f64::from(call.float("scale")?)).filter(|&scale| scale != 0.0);
    let scale = scale.unwrap_or((key_size as f64).sqrt().recip());

    let mut states = floats_or(call.optional_tensor(3)?, &state_shape, 0.0)?;
    let mut y = room_for(&y_shape)?;
    spend(&[element_count(&y_shape)?, key_size])?;
    let mut history = if call.outputs > 2 { room_for(&history_shape)? } else { Vec::new() };
    let (state_len, readers) = (key_size * value_size, heads.output / heads.value);
    for token in 0..batch * tokens {
        for head in 0..heads.value {
            let state = &mut states[(token / tokens * heads.value + head) * state_len..][..state_len];
            let at = token * heads.value + head;
            let key = &k[at / (heads.value / heads.key) * key_size..][..key_size];
            let mut value = v[at * value_size..][..value_size].to_vec();
            for (row, decay) in state.chunks_mut(value_size).zip(decay.iter().flat_map(|decay| &decay[at * key_size..]))
            {
                let kept = libm::exp(*decay);
                row.iter_mut().for_each(|x| *x *= kept);
            }
            if let Some(rate) = &rate {
                value.iter_mut().zip(read_state(state, key)).for_each(|(x, known)| *x = rate[at] * (*x - known));
            }
            for (row, key) in state.chunks_mut(value_size).zip(key) {
                row.iter_mut().zip(&value).for_each(|(x, value)| *x += key * value);
            }
            for reader in at * readers..(at + 1) * readers {
                let query = &q[reader / (heads.output / heads.query) * key_size..][..key_size];
                y.extend(read_state(state, query).into_iter().map(|x| x * scale));
            }
            history.extend(state.iter().filter(|_| call.outputs > 2));
        }
    }
    float_outputs(call, [y, states, history])
}

fn infer_causal_conv(call: &Call) -> Result<Vec<Fact>> {
    let (x, [batch, channels, _], [_, _, taps]) = (call.input(0)?, dims_of(call, 0)?, dims_of(call, 1)?);
    ensure!(taps != 0, "the kernel is empty");
    let history = (taps - 1) * Dim::from(positive_attribute(call, "dilation")?);
    Ok(vec![x.without_content(), shaped(x.dtype, [batch, channels, history])])
}

fn causal_conv(call: &Call) -> Result<Vec<Tensor>> {
    let ([_, state_shape], dilation) =
        (static_shapes(infer_causal_conv(call)?)?, positive_attribute(call, "dilation")?);
    let ([batch, channels, len], [_, _, taps]) = (sizes_of(call.tensor(0)?)?, sizes_of(call.tensor(1)?)?);
    let activation = match call.string("activation")? {
        "none" => Activation::Identity,
        "silu" | "swish" => Activation::QuickGelu { alpha: 1.0 },
        other => return Err(invalid!("`{other}` is not an activation of this operator")),
    };
    let (x, weights) = (floats(call.tensor(0)?)?, floats_shaped(call.tensor(1)?, &[channels, 1, taps])?);
    let bias = floats_or(call.optional_tensor(2)?, &[channels], 0.0)?;
    let (past, history) = (floats_or(call.optional_tensor(3)?, &state_shape, 0.0)?, state_shape[2]);
    spend(&[x.len(), taps])?;
    let (mut y, mut present) = (Vec::new(), Vec::new());
    for line in 0..if len + history == 0 { 0 } else { batch * channels } {
        let joined = [&past[line * history..][..history], &x[line * len..][..len]].concat();
        let (weights, bias) = (&weights[line % channels * taps..][..taps], bias[line % channels]);
        y.extend((0..len).map(|start| {
            let sum: f64 = joined[start..].iter().step_by(dilation).zip(weights).map(|(x, w)| x * w).sum();
            activate(activation, sum + bias)
        }));
        present.extend_from_slice(&joined[len..]);
    }
    float_outputs(call, [y, present])
}
