//! ONNX Runtime's `Attention` and `MultiHeadAttention`.
//!
//! Both compute `Softmax(scale · Q·Kᵀ + masks) · V` for each head. Activations are `[batch, length, heads · size]`,
//! and cached keys and values `[batch, heads, length, size]`.

use smallvec::smallvec;

use crate::dim::Dim;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::Noisy;
use crate::ops::claims::axes::{self, Followed};
use crate::ops::claims::cost;
use crate::ops::compute::support::{dims_of, positive_attribute, shaped};
use crate::ops::formula::{self, Formula, rank_of, static_size};
use crate::ops::{Builder, Call, Fact, Op, Role};
use crate::tensor::{DType, Tensor};

const PROJECTING: Op = Op::new("com.microsoft.Attention", 1)
    .traits(&[Noisy])
    .roles(&[Role::Data, Role::Data, Role::Data, Role::Mask])
    .flops(projecting_flops)
    .nonstandard()
    .inputs(2, 7)
    .defaults(&[("unidirectional", Int(0)), ("mask_filter_value", Float(-10000.0)), ("scale", Float(0.0))])
    .infer(infer_projecting)
    .evaluate(formula::evaluate)
    .expand(projecting);

pub(in crate::ops) const OPS: &[Op] = &[
    PROJECTING,
    Op { name: "com.microsoft.MultiHeadAttention", ..PROJECTING }
        .roles(&[Role::Data, Role::Data, Role::Data, Role::Data, Role::Mask])
        .flops(|sizes| sizes.attending(6))
        .axes(query_axes)
        .inputs(1, 10)
        .infer(infer_multi_head)
        .expand(multi_head),
];

/// What `Attention` and `MultiHeadAttention` have in common.
///
/// | Slot | `Attention` | `MultiHeadAttention` |
/// |---|---|---|
/// | 0 | input | query |
/// | 1 | weights of query, key and value, side by side | key, which may be split into heads already |
/// | 2 | their biases | value, likewise |
/// | 3 | key mask | the three biases |
/// | 4 | past keys and values, stacked | key mask |
/// | 5 | bias of the scores | bias of the scores |
/// | 6, 7 | | past keys, past values |
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct MultiHeadAttention {
    /// The number of heads.
    pub heads: usize,
    /// The size of one head of the query and of the key.
    pub head_size: usize,
    /// The size of one head of the value.
    pub value_head_size: usize,
    /// Multiplies the scores.
    pub scale: f32,
    /// Added to the score of a key whose mask is not positive.
    pub mask_filter: f32,
    /// Whether a query sees no later key.
    pub causal: bool,
}

impl MultiHeadAttention {
    /// Reads either operator. Fails if the widths are not fixed, or for a form that we do not implement.
    pub fn of(call: &Call) -> Result<MultiHeadAttention> {
        let heads = positive_attribute(call, "num_heads")?;
        for feature in ["do_rotary", "past_present_share_buffer"] {
            if call.attributes.int(feature)?.is_some_and(|value| value != 0) {
                return Err(unsupported!("attribute `{feature}` is not implemented"));
            }
        }
        let [width, value_width] = if call.op.name == PROJECTING.name {
            projected_widths(call)?
        } else if rank_of(call, 0)? != 3 || call.optional(2).is_none() {
            return Err(unsupported!("packed queries, keys and values are not implemented"));
        } else if call.inputs.iter().skip(8).any(Option::is_some) {
            return Err(unsupported!("a cache of fixed size is not implemented"));
        } else if (call.optional(6).is_some() || call.optional(7).is_some()) && !extends_cache(call)? {
            return Err(unsupported!("past keys and values count only with new ones of 3 axes and all three outputs"));
        } else {
            let parts = if rank_of(call, 2)? == 4 { heads } else { 1 };
            [static_size(call, 0, -1)?, static_size(call, 2, -1)?.saturating_mul(parts)]
        };
        ensure!(width % heads == 0 && value_width % heads == 0, "{heads} heads do not divide the widths");
        let (head_size, scale) = (width / heads, call.float("scale")?);
        Ok(MultiHeadAttention {
            heads,
            head_size,
            value_head_size: value_width / heads,
            scale: if scale == 0.0 { (head_size as f32).sqrt().recip() } else { scale },
            mask_filter: call.float("mask_filter_value")?,
            causal: call.flag("unidirectional")?,
        })
    }

    /// The widths of the query, the key and the value.
    pub fn widths(&self) -> [usize; 3] {
        [self.head_size, self.head_size, self.value_head_size].map(|size| size * self.heads)
    }
}

/// In any other form, ONNX Runtime does not join the past to the new keys and values.
fn extends_cache(call: &Call) -> Result<bool> {
    Ok(call.optional(6).is_some() && call.optional(7).is_some() && call.outputs >= 3 && rank_of(call, 1)? == 3)
}

/// The width of the query and of the key, and that of the value.
fn projected_widths(call: &Call) -> Result<[usize; 2]> {
    match call.attributes.ints("qkv_hidden_sizes")? {
        None | Some([]) => Ok([static_size(call, 1, 1)? / 3; 2]),
        Some(&[query, key, value]) if query == key && query > 0 && value > 0 => Ok([query as usize, value as usize]),
        Some(sizes) => Err(invalid!("{sizes:?} are not the widths of a query, a key and a value")),
    }
}

fn infer_projecting(call: &Call) -> Result<Vec<Fact>> {
    let dtype = call.input(0)?.dtype;
    let Ok(view) = MultiHeadAttention::of(call) else { return Ok(vec![Fact::new(dtype, None); 2]) };
    let [batch, length, _] = dims_of(call, 0)?;
    let past = if call.optional(4).is_some() { dims_of::<5>(call, 4)?[3].clone() } else { Dim::ZERO };
    let present = [2.into(), batch.clone(), view.heads.into(), past + &length, view.head_size.into()];
    Ok(vec![shaped(dtype, [batch, length, view.widths()[2].into()]), shaped(dtype, present)])
}

fn infer_multi_head(call: &Call) -> Result<Vec<Fact>> {
    let dtype = call.input(0)?.dtype;
    let Ok(view) = MultiHeadAttention::of(call) else { return Ok(vec![Fact::new(dtype, None); 4]) };
    let [batch, length, _] = dims_of(call, 0)?;
    let new =
        if rank_of(call, 2)? == 4 { dims_of::<4>(call, 2)?[2].clone() } else { dims_of::<3>(call, 2)?[1].clone() };
    let total = if call.optional(6).is_some() { new + &dims_of::<4>(call, 6)?[2] } else { new };
    let present = |size: usize| shaped(dtype, [batch.clone(), view.heads.into(), total.clone(), size.into()]);
    let result = shaped(dtype, [batch.clone(), length, view.widths()[2].into()]);
    Ok(vec![result, present(view.head_size), present(view.value_head_size)])
}

fn projecting(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (mut f, view) = (Formula::new(call, operands, builder), MultiHeadAttention::of(call)?);
    let factors = [f.input(0)?, f.input(1)?];
    let product = f.node("MatMul", factors);
    let packed = f.add_optional(product, f.optional(2));
    let parts = f.split(packed, 2, view.widths().map(|width| width as i64));
    let mut heads = [0, 1, 2].map(|part| split_heads(&mut f, &view, parts[part], part));
    if let Some(past) = f.optional(4) {
        for (index, new) in (0i64..).zip(&mut heads[1..]) {
            let index = f.constant(Tensor::scalar(index));
            let old = f.node("Gather", [past, index]);
            *new = f.concat([old, *new], 2);
        }
    }
    let mut outputs: ValueList = smallvec![Some(attend(call, &mut f, &view, heads, 3)?)];
    if call.outputs > 1 {
        let stacked = [heads[1], heads[2]].map(|cached| f.unsqueeze(cached, [0]));
        outputs.push(Some(f.concat(stacked, 0)));
    }
    Ok(outputs)
}

fn multi_head(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (mut f, view) = (Formula::new(call, operands, builder), MultiHeadAttention::of(call)?);
    if call.outputs > 3 {
        return Err(unsupported!("the output of the scores is not implemented"));
    }
    let biases = f.optional(3).map(|bias| f.split(bias, 0, view.widths().map(|width| width as i64)));
    let mut heads = [f.input(0)?, f.input(1)?, f.input(2)?];
    for (part, value) in heads.iter_mut().enumerate() {
        if rank_of(call, part)? == 4 {
            continue;
        }
        let biased = f.add_optional(*value, biases.as_ref().map(|biases| biases[part]));
        *value = split_heads(&mut f, &view, biased, part);
        if let Some(past) = f.optional(5 + part).filter(|_| part > 0) {
            *value = f.concat([past, *value], 2);
        }
    }
    Ok(smallvec![Some(attend(call, &mut f, &view, heads, 4)?), Some(heads[1]), Some(heads[2])])
}

fn split_heads(f: &mut Formula, view: &MultiHeadAttention, x: ValueId, part: usize) -> ValueId {
    let split = f.reshape(x, [0, 0, view.heads as i64, (view.widths()[part] / view.heads) as i64]);
    f.transpose(split, &[0, 2, 1, 3])
}

/// Attention on operands that are split into heads, whose results are joined again.
fn attend(
    call: &Call,
    f: &mut Formula,
    view: &MultiHeadAttention,
    [query, key, value]: [ValueId; 3],
    mask_slot: usize,
) -> Result<ValueId> {
    let transposed = f.transpose(key, &[0, 1, 3, 2]);
    let weights = f.in_single_precision(|f, widen| {
        let factors = [query, transposed].map(|factor| widen(f, factor));
        let product = f.node("MatMul", factors);
        let scaled = f.with_number("Mul", product, view.scale.into())?;
        let mut penalty = None;
        if f.optional(mask_slot).is_some() {
            let choices = [visible_keys(call, f, mask_slot, key)?, f.number(0.0)?, f.number(view.mask_filter.into())?];
            penalty = Some(f.node("Where", choices));
        }
        if view.causal {
            // A query whose earlier keys are all hidden as firmly gets a share of the later ones.
            let lowest = if f.dtype == Some(DType::F32) { f32::MIN.into() } else { f64::NEG_INFINITY };
            let is_later = later_keys(call, f, query, key);
            let choices = [is_later, f.number(lowest)?, penalty.map_or_else(|| f.number(0.0), Ok)?];
            penalty = Some(f.node("Where", choices));
        }
        let bias = f.optional(5).map(|bias| widen(f, bias));
        let biased = f.add_optional(scaled, bias);
        let scores = f.add_optional(biased, penalty);
        Ok(f.node(Operator::new("Softmax").with("axis", 3), [scores]))
    })?;
    let mixed = f.node("MatMul", [weights, value]);
    let by_position = f.transpose(mixed, &[0, 2, 1, 3]);
    Ok(f.reshape(by_position, [0, 0, view.widths()[2] as i64]))
}

/// The key mask as booleans that broadcast to the scores. A vector holds the number of keys in each row.
fn visible_keys(call: &Call, f: &mut Formula, slot: usize, key: ValueId) -> Result<ValueId> {
    let mask = f.input(slot)?;
    let (mask, floor) = match rank_of(call, slot)? {
        1 if dims_of::<1>(call, slot)?[0] == dims_of::<3>(call, 0)?[0] => {
            let total = f.size(key, 2);
            let positions = f.count_to(total);
            (f.unsqueeze(mask, [1, 2, 3]), f.cast(positions, DType::I32))
        }
        2 => (f.unsqueeze(mask, [1, 2]), f.constant(Tensor::scalar(0i32))),
        3 => (f.unsqueeze(mask, [1]), f.constant(Tensor::scalar(0i32))),
        _ => return Err(unsupported!("a mask of {} is not implemented", call.input(slot)?)),
    };
    Ok(f.node("Greater", [mask, floor]))
}

/// For each query, the keys after it. The first query stands at the first new key, and the last one sees all keys.
fn later_keys(call: &Call, f: &mut Formula, query: ValueId, key: ValueId) -> ValueId {
    let is_projecting = call.op.name == PROJECTING.name;
    let (length, total) = (f.size(query, 2), f.size(key, 2));
    let (queries, keys) = (f.count_to(length), f.count_to(total));
    let past = if is_projecting {
        f.optional(4).map(|past| f.size(past, 3))
    } else {
        f.optional(6).map(|past| f.size(past, 2))
    };
    let mut reach = f.add_optional(queries, past);
    let tokens = |slot| call.optional(slot)?.shape.as_ref()?.iter().rev().nth(1);
    if !is_projecting && (tokens(0).is_none() || tokens(0) != tokens(1)) {
        let bounds = [length, f.constant(Tensor::scalar(1i64))];
        let last = f.node("Sub", bounds);
        let is_last = f.node("Equal", [queries, last]);
        reach = f.node("Where", [is_last, total, reach]);
    }
    let column = f.unsqueeze(reach, [1]);
    f.node("Greater", [keys, column])
}

/// Each token meets all the weights. Its query and its result, a third of the columns each, meet every key.
fn projecting_flops(sizes: &cost::Sizes) -> Option<f64> {
    let (&[batch, length, _], &[_, columns]) = (&sizes.input(0)?[..], &sizes.input(1)?[..]) else { return None };
    Some(2.0 * batch * length * (sizes.read(1)? + length * columns * 2.0 / 3.0))
}

/// The queries of a MultiHeadAttention are independent, unless their position decides which keys they see.
fn query_axes(call: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    let is_packed = call.optional(0)?.rank() != Some(3) || call.optional(1).is_none();
    // A mask of two axes has one row for each sample. The other forms say something of each query.
    let masks_queries = call.optional(4).is_some_and(|mask| mask.rank() != Some(2));
    let query = axes::unless(axis != 1 || is_packed || masks_queries || call.flag("unidirectional").ok()?, axis)?;
    Some(query.into_iter().chain(axes::from_end(call, [5], 2)?).collect())
}
