//! ONNX Runtime's `GroupQueryAttention`, without soft caps or sinks.
//!
//! Each row of the batch has its own number of keys, which only a run can tell. One step works those out, one writes
//! each new key or value into the cache, and one attends, row by row.

use super::rotary::{Positions, rotate};
use super::*;
use crate::exec::steps::elementwise::convert;
use crate::ops::GroupQueryAttention as View;

pub(super) fn attention<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let view = View::of(&task.call()).ok().filter(|view| view.softcap.is_none() && !view.has_sink)?;
    let (x, y) = (lowering.operand(task.input(0)?.float().filter(|x| x.len() > 0)?), task.output(0)?);
    let (&[batch, new, _], [heads, shared, size]) = (&*x.shape, [view.heads, view.shared_heads, view.head_size]) else {
        return None;
    };
    let mut part = |position: usize, first: usize, count: usize| match view.packed {
        true => Some(x.sliced(2, first * size, count * size, 1)),
        false => {
            Some(lowering.operand(task.input(position)?.float().filter(|x| x.shape() == [batch, new, count * size])?))
        }
    };
    let (mut query, mut key, value) = (part(0, 0, heads)?, part(1, heads, shared)?, part(2, heads + shared, shared)?);
    let &[total] = &task.input(View::TOTAL)?.constant()?.to_i64s().ok()?[..] else { return None };
    let capacity = task.input(View::PAST_KEY).map_or(Some(0), |past| past.shape().get(2).copied())?;
    let fits = |past: Value| past.float().is_some() && past.shape() == [batch, shared, capacity, size];
    require!([View::PAST_KEY, View::PAST_VALUE].into_iter().filter_map(|position| task.input(position)).all(fits));
    let last_keys = task.input(View::LAST_KEYS).filter(|last| last.dtype() == DType::I32 && last.len() == batch)?;
    let present = capacity.max(usize::try_from(total).ok().filter(|&total| total <= capacity + new)?);
    let last_keys = lowering.dense(last_keys);
    let places = places(lowering, &last_keys, total, [new, capacity]);

    if let Some(rotary) = view.rotary {
        let tables = [task.input(View::COSINES)?, task.input(View::SINES)?];
        let given = task.input(View::POSITIONS).map(|given| lowering.dense(given));
        require!(given.as_ref().is_none_or(|given| given.len() > 0));
        let positions = || match given.clone() {
            Some(given) if total == new as i64 => {
                given.reshaped(&[given.len()]).map(|all| Positions::From(all.sliced(0, 0, 1, 1)))
            }
            given => Some(Positions::Given(given.unwrap_or_else(|| places.clone()))),
        };
        query = rotate(lowering, &query, rotary, tables, positions()?)?;
        key = rotate(lowering, &key, rotary, tables, positions()?)?;
    }
    let mut masks = Vec::new();
    if let Some(bias) = task.input(View::BIAS) {
        let columns = *bias.float()?.shape().last().filter(|&&columns| columns >= total as usize)?;
        // A query whose every score is the lowest float counts as blind, as if they were `-inf`.
        let (given, hiding) = (lowering.operand(bias), lowering.allocate_floats(bias.shape()));
        convert(lowering, &hiding, &given, |bias: f32| if bias == f32::MIN { f32::NEG_INFINITY } else { bias });
        masks.push(hiding.broadcast(&[batch, heads, new, columns])?);
    }
    if let Some(window) = view.window {
        masks.push(window_mask(lowering, &places, window, present)?.broadcast(&[batch, heads, new, present])?);
    }
    let mut cache = |position, new: &Operand| {
        write_tokens(lowering, task.input(position), &split_heads(new, shared)?, &places, present)
    };
    let (keys, values) = (cache(View::PAST_KEY, &key)?, cache(View::PAST_VALUE, &value)?);
    let result = attend(lowering, &view, [&split_heads(&query, heads)?, &keys, &values], &masks, [&places, &last_keys]);
    define_all(task, lowering, &[result.reshaped(y.shape())?, keys, values])
}

/// The place in the cache of each new token, as `int64`, batch by length. The step fails on impossible lengths.
fn places(lowering: &mut Lowering, last_keys: &Operand, total: i64, [new, capacity]: [usize; 2]) -> Operand {
    let (places, mut step) = (lowering.allocate(DType::I64, Layout::dense(&[last_keys.len(), new])), Step::new("map"));
    let (last_keys, y) = (step.read(last_keys), step.write(&places));
    lowering.emit(step, move |io| {
        for (row, &last_key) in io.write::<i64>(y).chunks_exact_mut(new).zip(io.read_all::<i32>(&last_keys)) {
            let cached = View::cached_tokens(last_key.into(), total, new, capacity)?;
            row.iter_mut().zip(cached as i64..).for_each(|(place, number)| *place = number);
        }
        Ok(())
    });
    places
}

/// Hides the keys that lie too far before each query.
fn window_mask(lowering: &mut Lowering, places: &Operand, window: usize, keys: usize) -> Option<Operand> {
    let mask = lowering.allocate_floats(&[places.shape[0], 1, places.shape[1], keys]);
    let places = places.reshaped(&[places.shape[0], 1, places.shape[1], 1])?.broadcast(&mask.shape)?;
    penalize(
        lowering,
        &mask,
        &places,
        move |place: i64, key| if place - key < window as i64 { 0.0 } else { f32::NEG_INFINITY },
    )?;
    Some(mask)
}

/// The cache with each row's new keys or values right after its old ones, and zeros after those.
fn write_tokens<'a>(
    lowering: &mut Lowering<'a>,
    past: Option<Value<'a>>,
    new: &Operand,
    places: &Operand,
    present: usize,
) -> Option<Operand> {
    let [batch, heads, length, size] = *new.shape else { return None };
    let new = if new.is_contiguous_along(3) { new.clone() } else { copy(lowering, new, Layout::dense(&new.shape)) };
    let grown = past.and_then(|past| lowering.grow(past, 2, present));
    let mut step = Step::new("append");
    let old = past.filter(|past| grown.is_none() && past.len() > 0).map(|past| step.read(&lowering.dense(past)));
    let cache = grown.unwrap_or_else(|| lowering.allocate_floats(&[batch, heads, present, size]));
    let (new, places, y, layout) = (step.read(&new), step.read(places), step.write(&cache), cache.layout.clone());
    lowering.emit(step, move |io| {
        let y = io.write::<f32>(y);
        for head in 0..batch * heads {
            let cached = io.read::<i64>(&places)[head / heads * length] as usize;
            let (before, after) = y[layout.distance(2, head)..][..present * size].split_at_mut(cached * size);
            if let Some(old) = &old {
                before.copy_from_slice(&io.read(old)[old.distance(2, head)..][..cached * size]);
            }
            let (own, rest) = after.split_at_mut(length * size);
            for (token, own) in own.chunks_exact_mut(size).enumerate() {
                own.copy_from_slice(&io.read(&new)[new.distance(3, head * length + token)..][..size]);
            }
            rest.fill(0.0);
        }
        Ok(())
    });
    Some(cache)
}

/// The result is dense, with the heads side by side.
fn attend(
    lowering: &mut Lowering,
    view: &View,
    factors: [&Operand; 3],
    masks: &[Operand],
    [places, last_keys]: [&Operand; 2],
) -> Operand {
    let ([batch, heads, new, size], View { scale, causal, .. }) =
        (std::array::from_fn(|axis| factors[0].shape[axis]), *view);
    let result = lowering.allocate_floats(&[batch, new, heads * size]);
    let mut step = Step::new("attention").flops(4 * result.len() * factors[1].shape[2]);
    let (factors, places, last_keys) = (factors.map(|x| step.read(x)), step.read(places), step.read(last_keys));
    let (masks, y) = ([0, 1].map(|index| masks.get(index).map(|mask| step.read(mask))), step.write(&result));
    lowering.emit(step, move |io| {
        let factors = factors.each_ref().map(|x| (io.read::<f32>(x), &**x));
        let masks = masks.each_ref().map(|mask| mask.as_ref().map(|x| (io.read::<f32>(x), &**x)));
        for (item, y) in io.write::<f32>(y).chunks_exact_mut(new * heads * size).enumerate() {
            let (cached, keys) =
                (io.read::<i64>(&places)[item * new] as usize, io.read::<i32>(&last_keys)[item] as usize + 1);
            let head = |_, head: usize| Head {
                query: corner(factors[0], [item, head], heads, [new, size]),
                key: corner(factors[1], [item, head], heads, [keys, size]),
                value: corner(factors[2], [item, head], heads, [keys, size]),
                masks: masks.map(|mask| Some(corner(mask?, [item, head], heads, [new, keys]))),
            };
            let causal = causal.then_some(cached);
            Attention { batch: 1, heads, scale, causal, blind_queries_get_zeros: masks[0].is_some() }.run(
                head,
                y,
                io.workspace,
            );
        }
        Ok(())
    });
    result
}

/// The first rows and columns of the matrix that one of so many heads uses.
fn corner<'a>(
    (values, stack): (&'a [f32], &Layout),
    [item, head]: [usize; 2],
    heads: usize,
    shape: [usize; 2],
) -> Matrix<'a> {
    let start = stack.distance(2, (item * heads + head) * stack.shape[1] / heads);
    Matrix::strided(&values[start..], shape, [stack.strides[2], stack.strides[3]])
}
