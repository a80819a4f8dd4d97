//! Rotary position embeddings.

use crate::ops::Fallback::Int;
use crate::ops::Trait::{BearsFloat16, Uncommon};
use crate::ops::compute::support::*;
use crate::ops::expansions;

pub(in crate::ops) const OPS: &[Op] = &[Op::new("RotaryEmbedding", 23)
    .traits(&[BearsFloat16, Uncommon])
    .inputs(3, 4)
    .defaults(&[("interleaved", Int(0)), ("rotary_embedding_dim", Int(0))])
    .infer(like_input)
    .evaluate(rotate)
    .expand(expansions::rotary_embedding)];

/// The cosines or sines of each token of each sample.
fn per_token(call: &Call, slot: usize, shape: [usize; 3]) -> Result<Vec<f64>> {
    let (cache, [batch, tokens, pairs]) = (call.tensor(slot)?, shape);
    ensure!(cache.shape().last() == Some(&pairs), "input {slot} needs {pairs} angles for each position");
    let values = floats(cache)?;
    let Some(positions) = call.optional_tensor(3)? else { return broadcast_to(&values, cache.shape(), &shape) };
    let [known, _] = sizes_of(cache)?;
    let mut rows = room_for(&shape)?;
    for position in broadcast_to(&positions.to_i64s()?, positions.shape(), &[batch, tokens])? {
        rows.extend_from_slice(&values[position_below(position, known)? * pairs..][..pairs]);
    }
    Ok(rows)
}

fn rotate(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    if x.is_empty() {
        return Ok(vec![x.clone()]);
    }
    // `run` is the number of consecutive heads that belong to one token.
    let (batch, heads, tokens, size, run) = match *x.shape() {
        [batch, heads, tokens, size] => (batch, heads, tokens, size, 1),
        [batch, tokens, width] => {
            let heads = positive_attribute(call, "num_heads")?;
            ensure!(width % heads == 0, "{width} elements do not make {heads} heads");
            (batch, heads, tokens, width / heads, heads)
        }
        _ => return Err(invalid!("the input must have 3 or 4 axes")),
    };
    let rotated =
        if call.int("rotary_embedding_dim")? != 0 { positive_attribute(call, "rotary_embedding_dim")? } else { size };
    ensure!(rotated <= size && rotated % 2 == 0, "{rotated} elements of a head of {size} cannot be rotated");
    let (pairs, interleaved) = (rotated / 2, call.flag("interleaved")?);
    let (cos, sin) = (per_token(call, 1, [batch, tokens, pairs])?, per_token(call, 2, [batch, tokens, pairs])?);
    let mut values = floats(x)?;
    for (index, head) in values.chunks_mut(size).enumerate() {
        let first = (index / (heads * tokens) * tokens + index / run % tokens) * pairs;
        for pair in 0..pairs {
            let (i, j) = if interleaved { (2 * pair, 2 * pair + 1) } else { (pair, pair + pairs) };
            let (cos, sin) = (cos[first + pair], sin[first + pair]);
            (head[i], head[j]) = (cos * head[i] - sin * head[j], sin * head[i] + cos * head[j]);
        }
    }
    float_outputs(call, [values])
}
