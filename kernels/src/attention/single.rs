//! Attention for one query, as when a language model adds one token: dot products, then a sum of rows.

use super::{Attention, Head};
use crate::Normalization;
use crate::rows::Rows;
use crate::simd::{Kernel, Vector, lane_sum};

/// The vectors of the result that are summed at once.
const STRIP: usize = 4;

/// Queries, keys and values have contiguous rows, and `scores` has room for every key.
#[inline(always)]
pub(super) fn attend<V: Vector>(attention: &Attention, head: &Head, query: usize, y: &mut [f32], scores: &mut [f32]) {
    let keys = attention.visible_keys(query + 1, scores.len());
    let (scores, q) = (&mut scores[..keys], head.query.row(query));
    for (key, score) in scores.iter_mut().enumerate() {
        let mut products = V::splat(0.0);
        for (q, k) in q.chunks(V::LANES).zip(head.key.row(key).chunks(V::LANES)) {
            products = V::load(q).mul_add(V::load(k), products);
        }
        *score = lane_sum(products) * attention.scale;
    }
    for mask in head.masks.iter().flatten() {
        scores.iter_mut().enumerate().for_each(|(key, score)| *score += mask.get(query, key));
    }
    if attention.blind_queries_get_zeros && scores.iter().all(|&score| score == f32::NEG_INFINITY) {
        return y.fill(0.0);
    }
    (Normalization::Softmax, Rows::in_place(scores, keys)).run::<V>();

    for (strip, y) in y.chunks_mut(STRIP * V::LANES).enumerate() {
        let mut sums = [V::splat(0.0); STRIP];
        for (key, &weight) in scores.iter().enumerate() {
            let values = &head.value.row(key)[strip * STRIP * V::LANES..];
            for (vector, sum) in sums.iter_mut().enumerate() {
                *sum = V::splat(weight).mul_add(V::load(&values[values.len().min(vector * V::LANES)..]), *sum);
            }
        }
        for (y, sum) in y.chunks_mut(V::LANES).zip(sums) {
            sum.store(y);
        }
    }
}
