//! Attention for one query, as when a language model adds one token: dot products, then a sum of rows.

use super::{Attention, Head};
use crate::Normalization;
use crate::rows::Rows;
use crate::simd::{Kernel, MAX_LANES, Vector, lane_sums, prefetch_near, unrolled};
use crate::tiling::pieces;

/// The vectors of a query or of the result that are kept in registers.
const STRIP: usize = 4;
/// How many rows ahead keys and values are fetched. A long cache comes from main memory.
const LOOKAHEAD: usize = 2;
/// The parts of the cache that are read in turns. Memory serves several streams faster than one.
const STREAMS: usize = 8;

/// Queries, keys and values have contiguous rows, and `scores` has room for every key.
#[inline(always)]
pub(super) fn attend<V: Vector>(attention: &Attention, head: &Head, query: usize, y: &mut [f32], scores: &mut [f32]) {
    let keys = attention.visible_keys(query + 1, scores.len());
    let scores = &mut scores[..keys];
    scores.fill(0.0);
    let part = keys / STREAMS;
    let key_at = |turn: usize| if turn < STREAMS * part { turn % STREAMS * part + turn / STREAMS } else { turn };
    for (strip, query) in head.query.row(query).chunks(STRIP * V::LANES).enumerate() {
        let factors = strip_of::<V>(query);
        for turns in pieces(0..keys, V::LANES) {
            let mut products = [V::splat(0.0); MAX_LANES];
            for (turn, sum) in turns.clone().zip(&mut products) {
                let key = &head.key.row(key_at(turn))[strip * STRIP * V::LANES..][..query.len()];
                let key = fetching::<V>(key, head.key.row_stride);
                *sum =
                    factors[0].mul_add(key[0], factors[1] * key[1]) + factors[2].mul_add(key[2], factors[3] * key[3]);
            }
            let sums = (lane_sums(products) * V::splat(attention.scale)).to_array();
            turns.zip(sums).for_each(|(turn, sum)| scores[key_at(turn)] += sum);
        }
    }
    for mask in head.masks.iter().flatten() {
        if mask.column_stride == 1 {
            for (score, addend) in scores.iter_mut().zip(mask.row(query)) {
                *score += addend;
            }
        } else {
            scores.iter_mut().enumerate().for_each(|(key, score)| *score += mask.get(query, key));
        }
    }
    if attention.blind_queries_get_zeros && scores.iter().all(|&score| score == f32::NEG_INFINITY) {
        return y.fill(0.0);
    }
    (Normalization::Softmax, Rows::in_place(scores, keys)).run::<V>();

    for (strip, y) in y.chunks_mut(STRIP * V::LANES).enumerate() {
        let mut sums = [V::splat(0.0); STRIP];
        for key in (0..keys).map(key_at) {
            let values =
                fetching::<V>(&head.value.row(key)[strip * STRIP * V::LANES..][..y.len()], head.value.row_stride);
            unrolled!(4: vector in STRIP => sums[vector] = V::splat(scores[key]).mul_add(values[vector], sums[vector]));
        }
        for (y, sum) in y.chunks_mut(V::LANES).zip(sums) {
            sum.store(y);
        }
    }
}

/// The start of a slice, with zeros beyond its end.
#[inline(always)]
fn strip_of<V: Vector>(values: &[f32]) -> [V; STRIP] {
    let mut strip = [V::splat(0.0); STRIP];
    if values.len() >= STRIP * V::LANES {
        unrolled!(4: vector in STRIP => strip[vector] = V::load(&values[vector * V::LANES..]));
    } else {
        unrolled!(4: vector in STRIP => strip[vector] = V::load(&values[values.len().min(vector * V::LANES)..]));
    }
    strip
}

/// As [`strip_of`], and asks for the same part of a later row.
#[inline(always)]
fn fetching<V: Vector>(row: &[f32], stride: usize) -> [V; STRIP] {
    unrolled!(4: vector in STRIP => prefetch_near(row.as_ptr().wrapping_add(LOOKAHEAD * stride + vector * V::LANES)));
    strip_of(row)
}
