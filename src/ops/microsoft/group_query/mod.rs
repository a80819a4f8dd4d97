//! ONNX Runtime's `GroupQueryAttention`: a decoder's attention, in which several heads of queries share one head of
//! keys and values.
//!
//! The cache is a buffer of `[batch, shared heads, capacity, size]`, and each row of the batch fills its own part of
//! it. The new keys and values go right after that part, and the rest of the returned buffer is zeros.

mod expansion;

use super::rotary::{MAX_HEAD_SIZE, RotaryEmbedding};
use crate::error::{Result, ensure, unsupported};
use crate::ops::Fallback::{Float, Int};
use crate::ops::Role::{Count, Data, Index, Size};
use crate::ops::Trait::Noisy;
use crate::ops::compute::support::{dims_of, positive_attribute, require_elements, shaped, size_in, sizes_of};
use crate::ops::formula::{self, static_size};
use crate::ops::{Call, Fact, Op, Role, claims::cost};
use crate::tensor::Tensor;

type View = GroupQueryAttention;

const TABLE_ROW: Role = Index(|call| call.size(View::COSINES, 0).into_iter().collect());

pub(in crate::ops) const OPS: &[Op] = &[Op::new("com.microsoft.GroupQueryAttention", 1)
    .traits(&[Noisy])
    .roles(&[Data, Data, Data, Data, Data, Count, Size, Data, Data, TABLE_ROW])
    .flops(flops)
    .nonstandard()
    .inputs(1, 17)
    .defaults(&[
        ("causal", Int(1)),
        ("do_rotary", Int(0)),
        ("local_window_size", Int(-1)),
        ("rotary_interleaved", Int(0)),
        ("scale", Float(0.0)),
        ("smooth_softmax", Int(0)),
        ("softcap", Float(0.0)),
    ])
    .infer(infer)
    .evaluate(evaluate)
    .expand(expansion::expand)];

/// The settings of a `GroupQueryAttention`.
///
/// A score is scaled, capped and biased, in that order. Unless the scores are capped, a query gets zeros if none of
/// its scores is above the lowest `f32`. ONNX Runtime does the same if the node returns its cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct GroupQueryAttention {
    /// The number of heads of the query.
    pub heads: usize,
    /// The number of heads of the key and of the value. Consecutive heads of the query share one.
    pub shared_heads: usize,
    pub head_size: usize,
    /// Whether input 0 holds the query, the key and the value side by side.
    pub packed: bool,
    pub scale: f32,
    /// With a cap `c`, a score `s` becomes `c · tanh(s / c)`.
    pub softcap: Option<f32>,
    /// Whether a query sees no later key.
    pub causal: bool,
    /// How many keys a query sees, counting back from its own.
    pub window: Option<usize>,
    /// Whether Softmax has one more score, whose value is zeros. That score is the head's sink, or else 0.
    pub has_sink: bool,
    /// How the query and the new keys are turned.
    pub rotary: Option<RotaryEmbedding>,
}

impl GroupQueryAttention {
    pub const PAST_KEY: usize = 3;
    pub const PAST_VALUE: usize = 4;
    /// For each row of the batch, the position of its last key.
    pub const LAST_KEYS: usize = 5;
    /// The number of keys in the longest row. If that is the number of new tokens, they are a first prompt.
    pub const TOTAL: usize = 6;
    pub const COSINES: usize = 7;
    pub const SINES: usize = 8;
    /// The rows of the two tables, by default a token's place in the cache. A first prompt counts up from element 0.
    pub const POSITIONS: usize = 9;
    /// `[batch or 1, heads or 1, new tokens, total]`
    pub const BIAS: usize = 10;
    pub const SINKS: usize = 11;

    /// Fails if the widths are not fixed, or for a form that we do not implement.
    pub fn of(call: &Call) -> Result<GroupQueryAttention> {
        check_form(call)?;
        let (heads, shared_heads) = (positive_attribute(call, "num_heads")?, positive_attribute(call, "kv_num_heads")?);
        ensure!(heads % shared_heads == 0, "{heads} heads cannot share {shared_heads}");
        let (packed, width) = (call.optional(1).is_none(), static_size(call, 0, -1)?);
        let parts = if packed { heads + 2 * shared_heads } else { heads };
        let head_size = width / parts;
        ensure!(
            width % parts == 0 && (1..=MAX_HEAD_SIZE).contains(&head_size),
            "{width} elements are not {parts} heads"
        );
        let mut rotary = None;
        if call.flag("do_rotary")? {
            let pairs = static_size(call, View::COSINES, -1)?;
            ensure!((1..=head_size / 2).contains(&pairs), "{pairs} pairs do not fit heads of {head_size}");
            rotary = Some(RotaryEmbedding { head_size, pairs, interleaved: call.flag("rotary_interleaved")? });
        }
        let (scale, causal) = (call.float("scale")?, call.flag("causal")?);
        let window = usize::try_from(call.int("local_window_size")?).ok();
        ensure!(causal || window.is_none(), "a local window needs causal attention");
        Ok(GroupQueryAttention {
            heads,
            shared_heads,
            head_size,
            packed,
            scale: if scale == 0.0 { (head_size as f32).sqrt().recip() } else { scale },
            softcap: Some(call.float("softcap")?).filter(|&cap| cap > 0.0),
            causal,
            window,
            // ONNX Runtime's own model builder writes -1 for "no".
            has_sink: call.int("smooth_softmax")? == 1 || call.optional(View::SINKS).is_some(),
            rotary,
        })
    }

    /// How many tokens of the past buffer come before the `new` ones, in a row with this entry of
    /// [`LAST_KEYS`](Self::LAST_KEYS). A first prompt has none, and may end in padding.
    pub fn cached_tokens(last_key: i64, total: i64, new: usize, capacity: usize) -> Result<usize> {
        ensure!(total <= (capacity + new) as i64, "{new} new tokens and a past of up to {capacity} are not {total}");
        ensure!((0..total).contains(&last_key), "key {last_key} is not among the {total} keys");
        let cached = if total == new as i64 { 0 } else { last_key + 1 - new as i64 };
        ensure!(cached >= 0, "{new} new tokens cannot end at key {last_key}");
        Ok(cached as usize)
    }
}

fn check_form(call: &Call) -> Result<()> {
    for feature in ["qk_output", "sliding_window_cache", "kv_cache_bit_width"] {
        if call.attributes.int(feature)?.is_some_and(|value| value != 0) {
            return Err(unsupported!("attribute `{feature}` is not implemented"));
        }
    }
    if call.outputs > 3 {
        return Err(unsupported!("the output of the scores is not implemented"));
    }
    if call.inputs.iter().skip(View::SINKS + 1).any(Option::is_some) {
        return Err(unsupported!("a quantized cache, normalized heads and padded chunks are not implemented"));
    }
    if call.size(0, 1).zip(call.size(1, 1)).is_some_and(|(queries, keys)| queries.known_eq(&keys) == Some(false)) {
        return Err(unsupported!("new keys of other tokens than the queries are not implemented"));
    }
    for key in [1, View::PAST_KEY] {
        ensure!(call.optional(key).is_some() == call.optional(key + 1).is_some(), "keys and values must come together");
    }
    Ok(())
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let dtype = call.input(0)?.dtype;
    let Ok(view) = View::of(call) else { return Ok(vec![Fact::new(dtype, None)]) };
    let [batch, length, _] = dims_of(call, 0)?;
    let past = call.optional(View::PAST_KEY).map(|_| dims_of::<4>(call, View::PAST_KEY)).transpose()?;
    let total = size_in(call, View::TOTAL)?;
    let capacity = past.map_or(total.clone(), |[_, _, capacity, _]| capacity.max_with(&total));
    let present = shaped(dtype, [batch.clone(), view.shared_heads.into(), capacity, view.head_size.into()]);
    Ok(vec![shaped(dtype, [batch, length, (view.heads * view.head_size).into()]), present.clone(), present])
}

/// The formula gives some result for any lengths, so those that cannot be are refused first.
fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [0])?;
    let [batch, new, _] = sizes_of(call.tensor(0)?)?;
    let past = call.optional_tensor(View::PAST_KEY)?.map(sizes_of::<4>).transpose()?;
    let (last_keys, total) = (call.tensor(View::LAST_KEYS)?.to_i64s()?, call.tensor(View::TOTAL)?.to_i64s()?);
    ensure!(last_keys.len() == batch && total.len() == 1, "it needs one length for each row, and one total");
    for last_key in last_keys {
        View::cached_tokens(last_key, total[0], new, past.map_or(0, |shape| shape[2]))?;
    }
    formula::evaluate(call)
}

/// Each element of the query and of the result meets every key of a cache that grows.
fn flops(sizes: &cost::Sizes) -> Option<f64> {
    let cached = sizes.input(View::PAST_KEY).and_then(|past| past.get(2).copied()).unwrap_or(0.0);
    Some(4.0 * sizes.written()? * (cached + sizes.input(0)?.get(1)?))
}
