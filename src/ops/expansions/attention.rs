//! `Attention` as it is in opset 23: products, masks and a Softmax.

use smallvec::smallvec;

use crate::error::{Result, ensure, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::compute::support::positive_attribute;
use crate::ops::formula::{Formula, rank_of, static_size};
use crate::ops::{Builder, Call};
use crate::tensor::DType;

const MASK: usize = 3;
const PAST_KEY: usize = 4;

/// Keeps a malformed model from asking for a huge constant.
const MAX_HEADS: i64 = 1 << 16;

/// Swaps heads and tokens.
const SWAP: &[usize] = &[0, 2, 1, 3];

/// The query, the key or the value as `[batch, count, tokens, size]`, after any cached tokens.
struct Heads {
    value: ValueId,
    count: i64,
    size: i64,
}

impl Heads {
    fn of(call: &Call, f: &mut Formula, slot: usize) -> Result<Heads> {
        let (mut value, width) = (f.input(slot)?, static_size(call, slot, -1)? as i64);
        let (count, size) = if rank_of(call, slot)? == 3 {
            let count = positive_attribute(call, if slot == 0 { "q_num_heads" } else { "kv_num_heads" })? as i64;
            let split = f.reshape(value, [0, 0, count, width / count]);
            value = f.transpose(split, SWAP);
            (count, width / count)
        } else {
            (static_size(call, slot, 1)? as i64, width)
        };
        if let Some(past) = f.optional(MASK + slot).filter(|_| slot > 0) {
            value = f.concat([past, value], 2);
        }
        Ok(Heads { value, count, size })
    }

    /// Repeats each head for the query heads that share it.
    fn repeated(&self, f: &mut Formula, count: i64) -> Result<ValueId> {
        ensure!(self.count > 0 && count % self.count == 0, "{count} heads cannot share {}", self.count);
        if self.count == count {
            return Ok(self.value);
        }
        ensure!(count <= MAX_HEADS, "{count} heads are too many");
        let shared = f.ints((0..count).map(|head| head / (count / self.count)).collect::<Vec<_>>());
        Ok(f.node(Operator::new("Gather").with("axis", 1), [self.value, shared]))
    }
}

pub(in crate::ops) fn attention(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (softcap, stage) = (f64::from(call.float("softcap")?), call.int("qk_matmul_output_mode")?);
    if stage == 0 && softcap > 0.0 && call.outputs > 3 {
        return Err(unsupported!("runtimes differ on whether the raw scores are capped"));
    }
    let f = &mut Formula::new(call, operands, builder);
    let (q, k, v) = (Heads::of(call, f, 0)?, Heads::of(call, f, 1)?, Heads::of(call, f, 2)?);
    let scale = call.attributes.float("scale")?.map_or((q.size as f64).sqrt().recip(), f64::from);
    let keys = k.repeated(f, q.count)?;
    let factors = [f.with_number("Mul", q.value, scale)?, f.transpose(keys, &[0, 1, 3, 2])];
    let mut scores = f.node("MatMul", factors);
    if softcap > 0.0 {
        let scaled = f.with_number("Div", scores, softcap)?;
        let squashed = f.node("Tanh", [scaled]);
        scores = f.with_number("Mul", squashed, softcap)?;
    }
    let bias = bias(call, f, &q, &k)?;
    let masked = f.add_optional(scores, bias);
    let mut weights = softmax(call, f, masked)?;
    if let Some(bias) = bias.filter(|_| f.optional(MASK).is_some()) {
        // A query that sees no key gets zeros.
        let best = f.reduce("ReduceMax", bias, [-1], true);
        let inputs = [f.with_number("Equal", best, f64::NEG_INFINITY)?, f.number(0.0)?, weights];
        weights = f.node("Where", inputs);
    }

    if call.input(2)?.dtype != f.dtype {
        return Err(unsupported!("the values may have another type than the queries"));
    }
    let values = v.repeated(f, q.count)?;
    let mut y = f.node("MatMul", [weights, values]);
    if rank_of(call, 0)? == 3 {
        let by_token = f.transpose(y, SWAP);
        y = f.reshape(by_token, [0, 0, q.count * v.size]);
    }
    let reported = usize::try_from(stage).ok().and_then(|stage| [scores, scores, masked, weights].get(stage).copied());
    Ok(smallvec![Some(y), Some(k.value), Some(v.value), reported])
}

/// What the mask and causality add to the scores.
fn bias(call: &Call, f: &mut Formula, q: &Heads, k: &Heads) -> Result<Option<ValueId>> {
    let mut bias = f.optional(MASK);
    if let Some(mask) = bias {
        match call.input(MASK)?.dtype {
            Some(DType::Bool) => {
                let inputs = [mask, f.number(0.0)?, f.number(f64::NEG_INFINITY)?];
                bias = Some(f.node("Where", inputs));
            }
            dtype if dtype == f.dtype => {}
            _ => return Err(unsupported!("the mask is neither boolean nor of the queries' type")),
        }
    }
    if !call.flag("is_causal")? {
        return Ok(bias);
    }
    let [queries, keys] = [q, k].map(|heads| {
        let length = f.size(heads.value, 2);
        f.count_to(length)
    });
    let cached = f.optional(PAST_KEY).map(|past| f.size(past, 2));
    let positions = f.add_optional(queries, cached);
    let positions = f.unsqueeze(positions, [1]);
    let is_ahead = f.node("Greater", [keys, positions]);
    let inputs = [is_ahead, f.number(f64::NEG_INFINITY)?, bias.map_or_else(|| f.number(0.0), Ok)?];
    Ok(Some(f.node("Where", inputs)))
}

fn softmax(call: &Call, f: &mut Formula, scores: ValueId) -> Result<ValueId> {
    let (op, given) = (Operator::new("Softmax").with("axis", 3), f.known_dtype()?);
    let precision = call.attributes.int("softmax_precision")?.map_or(given, |code| DType::from_code(code as i32));
    if precision == given {
        return Ok(f.node(op, [scores]));
    }
    let converted = f.cast(scores, precision);
    let weights = f.node(op, [converted]);
    Ok(f.cast(weights, given))
}
