//! `GroupQueryAttention` in standard operators, of opset 12 or later.

use smallvec::smallvec;

use super::View;
use crate::error::{Result, unsupported};
use crate::ir::{Operator, ValueId, ValueList};
use crate::ops::formula::Formula;
use crate::ops::{Builder, Call};
use crate::tensor::{DType, Tensor};

/// Swaps the axis of the heads with that of the tokens.
const SWAP: &[usize] = &[0, 2, 1, 3];

/// Where the tokens stand in the cache. All values are int64, but for the flag.
struct Places {
    /// The number of new tokens, as a scalar.
    new: ValueId,
    /// The size of the past buffer, likewise.
    capacity: ValueId,
    /// The size of the present buffer, likewise.
    present: ValueId,
    is_prompt: ValueId,
    /// `[batch, 1]`: the number of past tokens.
    cached: ValueId,
    /// `[batch, 1]`: the place of the last key.
    last: ValueId,
    /// `[new]`: 0, 1, 2 and so on.
    steps: ValueId,
    /// `[batch, new]`: the place of each new token.
    tokens: ValueId,
    /// `[present]`: every place.
    all: ValueId,
}

pub(super) fn expand(call: &Call, operands: &[Option<ValueId>], builder: &mut Builder) -> Result<ValueList> {
    let (mut f, view) = (Formula::new(call, operands, builder), View::of(call)?);
    if f.opset() < 12 {
        return Err(unsupported!("its formula needs opset 12"));
    }
    let places = Places::of(&mut f)?;
    let [heads, shared, size] = [view.heads, view.shared_heads, view.head_size].map(|number| number as i64);
    let input = f.input(0)?;
    let rows = match view.packed {
        true => f.split(input, 2, [heads * size, shared * size, shared * size]),
        false => vec![input, f.input(1)?, f.input(2)?],
    };
    let [mut query, mut key, value] =
        [(0, heads), (1, shared), (2, shared)].map(|(part, count)| f.reshape(rows[part], [0, 0, count, size]));
    if let Some(rotary) = view.rotary {
        let angles = places.angles(&mut f)?;
        [query, key] = [query, key].map(|heads| rotary.turn_heads(&mut f, heads, angles));
    }
    let sources = places.sources(&mut f);
    let [keys, values] = [(View::PAST_KEY, key), (View::PAST_VALUE, value)].map(|(past, new)| {
        let past = f.optional(past).map(|past| f.transpose(past, SWAP));
        let joined = past.map_or(new, |past| f.concat([past, new], 1));
        let inputs = [joined, f.ints([0, 0, 0, 0, 0, 1, 0, 0])];
        let with_zeros = f.node("Pad", inputs);
        let picked = f.node(Operator::new("GatherND").with("batch_dims", 1), [with_zeros, sources]);
        f.transpose(picked, SWAP)
    });

    // The queries of a group form one matrix, so no key or value is repeated.
    let by_head = f.transpose(query, SWAP);
    let factors = [f.reshape(by_head, [0, shared, -1, size]), f.transpose(keys, &[0, 1, 3, 2])];
    let weights = f.in_single_precision(|f, widen| {
        let factors = factors.map(|factor| widen(f, factor));
        let product = f.node("MatMul", factors);
        let product = f.reshape(product, [0, heads, -1, 0]);
        let [bias, sinks] = [View::BIAS, View::SINKS].map(|slot| f.optional(slot).map(|x| widen(f, x)));
        let scores = scores(f, &view, &places, product, bias)?;
        weights(f, &view, scores, sinks)
    })?;
    let by_group = f.reshape(weights, [0, shared, -1, 0]);
    let mixed = f.node("MatMul", [by_group, values]);
    let mixed = f.reshape(mixed, [0, heads, -1, size]);
    let by_token = f.transpose(mixed, SWAP);
    Ok(smallvec![Some(f.reshape(by_token, [0, 0, heads * size])), Some(keys), Some(values)])
}

impl Places {
    fn of(f: &mut Formula) -> Result<Places> {
        let (query, last, total) = (f.input(0)?, f.input(View::LAST_KEYS)?, f.input(View::TOTAL)?);
        let [zero, one] = [0i64, 1].map(|number| f.constant(Tensor::scalar(number)));
        let [last, total] = [last, total].map(|length| f.cast(length, DType::I64));
        let (last, total) = (f.reshape(last, [-1, 1]), f.reshape(total, []));
        let (new, capacity) = (f.size(query, 1), f.optional(View::PAST_KEY).map_or(zero, |past| f.size(past, 2)));
        let (is_prompt, present) = (f.node("Equal", [new, total]), f.node("Max", [capacity, total]));
        let count = f.node("Add", [last, one]);
        let earlier = f.node("Sub", [count, new]);
        let cached = f.node("Where", [is_prompt, zero, earlier]);
        let (steps, all) = (f.count_to(new), f.count_to(present));
        let tokens = f.node("Add", [cached, steps]);
        Ok(Places { new, capacity, present, is_prompt, cached, last, steps, tokens, all })
    }

    /// The cosines and sines of the new tokens, as `[batch, new, 1, pairs]`.
    fn angles(&self, f: &mut Formula) -> Result<[ValueId; 2]> {
        let mut positions = self.tokens;
        if let Some(given) = f.optional(View::POSITIONS) {
            let first = f.slice(given, &[[0, 0, 1], [1, 0, 1]]);
            let run = f.node("Add", [first, self.steps]);
            positions = f.node("Where", [self.is_prompt, run, given]);
        }
        let positions = f.unsqueeze(positions, [2]);
        Ok([f.input(View::COSINES)?, f.input(View::SINES)?].map(|table| f.node("Gather", [table, positions])))
    }

    /// For each place, what fills it among the past buffer, the new tokens and one token of zeros, in that order.
    fn sources(&self, f: &mut Formula) -> ValueId {
        let (is_past, offset) = (f.node("Less", [self.all, self.cached]), f.node("Sub", [self.all, self.cached]));
        let among_new = f.node("Min", [offset, self.new]);
        let after_past = f.node("Add", [among_new, self.capacity]);
        let sources = f.node("Where", [is_past, self.all, after_past]);
        f.unsqueeze(sources, [2])
    }

    /// The keys that each query cannot see, as `[batch, 1, new or 1, present]`.
    fn hidden(&self, f: &mut Formula, view: &View) -> ValueId {
        let reach = if view.causal { f.node("Min", [self.tokens, self.last]) } else { self.last };
        let reach = f.unsqueeze(reach, [1, 3]);
        let is_later = f.node("Greater", [self.all, reach]);
        let Some(window) = view.window else { return is_later };
        let inputs = [f.unsqueeze(self.tokens, [1, 3]), f.constant(Tensor::scalar(window as i64))];
        let before_window = f.node("Sub", inputs);
        let is_earlier = f.node("LessOrEqual", [self.all, before_window]);
        f.node("Or", [is_later, is_earlier])
    }
}

fn scores(f: &mut Formula, view: &View, places: &Places, product: ValueId, bias: Option<ValueId>) -> Result<ValueId> {
    let mut scores = f.with_number("Mul", product, view.scale.into())?;
    if let Some(cap) = view.softcap {
        let ratio = f.with_number("Div", scores, cap.into())?;
        let bounded = f.node("Tanh", [ratio]);
        scores = f.with_number("Mul", bounded, cap.into())?;
    }
    if let Some(bias) = bias {
        let sizes = [places.present, f.size(bias, 3)];
        let missing = f.node("Sub", sizes);
        let amounts = [f.ints([0; 7]), f.unsqueeze(missing, [0])];
        let inputs = [bias, f.concat(amounts, 0)];
        let padded = f.node("Pad", inputs);
        scores = f.node("Add", [scores, padded]);
    }
    let choices = [places.hidden(f, view), f.number(f64::NEG_INFINITY)?, scores];
    Ok(f.node("Where", choices))
}

fn weights(f: &mut Formula, view: &View, scores: ValueId, sinks: Option<ValueId>) -> Result<ValueId> {
    let softmax = Operator::new("Softmax").with("axis", 3);
    if view.has_sink {
        let sinks = sinks.map(|sinks| f.reshape(sinks, [-1, 1, 1]));
        let column = f.slice(scores, &[[3, 0, 1]]);
        let inputs = [sinks.map_or_else(|| f.number(0.0), Ok)?, f.node("Shape", [column])];
        let parts = [scores, f.node("Expand", inputs)];
        let with_sink = f.concat(parts, 3);
        let weights = f.node(softmax, [with_sink]);
        return Ok(f.slice(weights, &[[3, 0, -1]]));
    }
    let weights = f.node(softmax, [scores]);
    let may_be_blind = view.window == Some(0) || (view.softcap.is_none() && f.optional(View::BIAS).is_some());
    if !may_be_blind && (view.softcap.is_some() || view.window.is_none()) {
        return Ok(weights);
    }
    let lowest = if f.dtype == Some(DType::F32) { f32::MIN.into() } else { f64::NEG_INFINITY };
    let best = f.reduce("ReduceMax", scores, [3], true);
    let choices = [f.with_number("LessOrEqual", best, lowest)?, f.number(0.0)?, weights];
    Ok(f.node("Where", choices))
}
