//! Attention for a panel of queries, one in each lane.
//!
//! Everything is transposed: the scores are `K·Qᵀ` and the result `Vᵀ·weights`. Keys and values are then only ever
//! broadcast, so they are read where they lie, and the Softmax runs down the lanes without a single shuffle.

use std::ops::Range;

use super::{Attention, Head, Output};
use crate::Matrix;
use crate::math::exp_non_positive;
use crate::simd::{MAX_LANES, Vector, inlined, transpose, unrolled};

/// The tiles of keys in a block. A block's weights stay in the L1 cache, beside the queries and the sums.
const BLOCK_TILES: usize = 12;
/// The rows of the tallest tile on any instruction set.
const MAX_TILE_ROWS: usize = 8;

pub(super) fn scratch_len<V: Vector>(depth: usize, width: usize) -> usize {
    (depth + BLOCK_TILES * V::TILE_ROWS + width.next_multiple_of(V::TILE_ROWS)) * V::TILE_VECTORS * V::LANES
}

/// Cuts the queries into panels of nearly equal width.
///
/// # Safety
/// The rows of `y` for these queries must be writable.
#[inline(always)]
pub(super) unsafe fn attend<V: Vector>(
    attention: &Attention,
    head: &Head,
    mut queries: Range<usize>,
    y: Output,
    scratch: &mut [f32],
) {
    while !queries.is_empty() {
        let left = queries.len().div_ceil(V::LANES);
        let vectors = left.div_ceil(left.div_ceil(V::TILE_VECTORS));
        let end = queries.end.min(queries.start + vectors * V::LANES);
        let panel = Panel { attention, head, queries: queries.start..end };
        macro_rules! by_width {
            ($($vectors:literal)+) => {
                match vectors {
                    $($vectors => if const { $vectors <= V::TILE_VECTORS } {
                        V::outlined(
                            #[inline(always)]
                            // SAFETY: the caller vouches for `y`.
                            || unsafe { panel.attend::<V, $vectors>(y, scratch) },
                        )
                    },)+
                    _ => unreachable!("a tile is at most four vectors wide"),
                }
            };
        }
        by_width!(1 2 3 4);
        queries.start = end;
    }
}

struct Panel<'a> {
    attention: &'a Attention,
    head: &'a Head<'a>,
    queries: Range<usize>,
}

/// Rows of `N` vectors, with one lane for each query of a panel.
struct Lanes<'a, const N: usize>(&'a mut [f32]);

impl<const N: usize> Lanes<'_, N> {
    #[inline(always)]
    fn get<V: Vector>(&self, row: usize, vector: usize) -> V {
        V::load(&self.0[(row * N + vector) * V::LANES..][..V::LANES])
    }

    #[inline(always)]
    fn set<V: Vector>(&mut self, row: usize, vector: usize, value: V) {
        value.store(&mut self.0[(row * N + vector) * V::LANES..][..V::LANES]);
    }

    /// Calls `update(row, vector, old value)` on the first rows, and stores what it returns.
    #[inline(always)]
    fn update<V: Vector>(&mut self, rows: usize, mut update: impl FnMut(usize, usize, V) -> V) {
        for (row, values) in self.0[..rows * N * V::LANES].chunks_exact_mut(N * V::LANES).enumerate() {
            unrolled!(vector in N => {
                let values = &mut values[vector * V::LANES..][..V::LANES];
                update(row, vector, V::load(values)).store(values);
            });
        }
    }

    /// Adds a matrix that has a row for each query: its column `c` goes to row `c` here.
    #[inline(always)]
    fn add_transposed<V: Vector>(&mut self, matrix: Matrix) {
        if matrix.row_stride == 0 || matrix.rows == 1 {
            return self.update(matrix.columns, inlined!(|column, _, x: V| x + V::splat(matrix.get(0, column))));
        }
        for first in (0..matrix.rows).step_by(V::LANES) {
            for start in (0..matrix.columns).step_by(V::LANES) {
                let block =
                    matrix.block(first..matrix.rows.min(first + V::LANES), start..matrix.columns.min(start + V::LANES));
                for (column, &addend) in columns_of::<V>(block)[..block.columns].iter().enumerate() {
                    let (row, vector) = (start + column, first / V::LANES);
                    self.set(row, vector, self.get::<V>(row, vector) + addend);
                }
            }
        }
    }
}

/// The columns of a block of at most `V::LANES` by `V::LANES`, padded with zeros.
#[inline(always)]
fn columns_of<V: Vector>(block: Matrix) -> [V; MAX_LANES] {
    let mut square = [V::splat(0.0); MAX_LANES];
    for (row, vector) in square[..V::LANES].iter_mut().enumerate() {
        if row < block.rows && block.column_stride == 1 {
            *vector = V::load(block.row(row));
        } else if row < block.rows {
            let mut values = [0.0; MAX_LANES];
            values[..block.columns].iter_mut().enumerate().for_each(|(column, value)| *value = block.get(row, column));
            *vector = V::load(&values);
        }
    }
    transpose(square)
}

impl Panel<'_> {
    /// # Safety
    /// The rows of `y` for the panel's queries must be writable.
    #[inline(always)]
    unsafe fn attend<V: Vector, const N: usize>(&self, y: Output, scratch: &mut [f32]) {
        let Head { query, key, value, masks } = *self.head;
        let (depth, width, block_keys) = (query.columns, value.columns, BLOCK_TILES * V::TILE_ROWS);
        let (queries, rest) = scratch.split_at_mut(depth * N * V::LANES);
        let (weights, sums) = rest.split_at_mut(block_keys * N * V::LANES);
        let sums = &mut sums[..width.next_multiple_of(V::TILE_ROWS) * N * V::LANES];
        queries.fill(0.0);
        sums.fill(0.0);
        let [mut queries, mut weights, mut sums] = [queries, weights, sums].map(Lanes::<N>);
        queries.add_transposed::<V>(query.block(self.queries.clone(), 0..depth));
        queries.update(depth, inlined!(|_, _, x: V| x * V::splat(self.attention.scale)));

        // A finite start keeps a block of nothing but `-inf` from turning into NaN.
        let (mut largest, mut total) = ([V::splat(f32::MIN); N], [V::splat(0.0); N]);
        let visible = self.attention.visible_keys(self.queries.end, key.rows);
        for start in (0..visible).step_by(block_keys) {
            let keys = start..visible.min(start + block_keys);
            multiply::<V, N>(key.block(keys.clone(), 0..depth), &queries, &mut weights, None);
            for mask in masks.iter().flatten() {
                weights.add_transposed::<V>(mask.block(self.queries.clone(), keys.clone()));
            }
            self.hide_later_keys::<V, N>(&mut weights, keys.clone());
            let shrink = weigh::<V, N>(&mut weights, keys.len(), &mut largest, &mut total);
            multiply::<V, N>(value.block(keys, 0..width).transposed(), &weights, &mut sums, Some(shrink));
        }

        // The largest weight is 1, so only a query that sees nothing has a smaller total.
        let least = V::splat(if self.attention.blind_queries_get_zeros { 1.0 } else { 0.0 });
        unrolled!(vector in N => total[vector] = V::splat(1.0) / total[vector].at_least(least));
        sums.update(width, inlined!(|_, vector: usize, x: V| x * total[vector]));
        let results = Matrix::new(sums.0, width, N * V::LANES);
        for first in (0..self.queries.len()).step_by(V::LANES) {
            for start in (0..width).step_by(V::LANES) {
                let block = results.block(start..width.min(start + V::LANES), first..first + V::LANES);
                for (query, result) in self.queries.clone().skip(first).zip(&columns_of::<V>(block)[..V::LANES]) {
                    // SAFETY: the caller vouches for this query's row, within which the block's rows end.
                    unsafe { result.write_first(y.start.add(query * y.stride + start), block.rows) };
                }
            }
        }
    }

    #[inline(always)]
    fn hide_later_keys<V: Vector, const N: usize>(&self, scores: &mut Lanes<N>, keys: Range<usize>) {
        let Some(past) = self.attention.causal.filter(|past| keys.end > self.queries.start + past + 1) else { return };
        let lanes = V::load(&std::array::from_fn::<f32, MAX_LANES, _>(|lane| lane as f32));
        scores.update(
            keys.len(),
            inlined!(|key: usize, vector: usize, score: V| {
                let first_lane_to_see_it =
                    (keys.start + key).saturating_sub(self.queries.start + vector * V::LANES + past);
                V::select(lanes.less_than(V::splat(first_lane_to_see_it as f32)), V::splat(f32::NEG_INFINITY), score)
            }),
        );
    }
}

/// Turns a block of scores into weights relative to the largest score so far, and adds them to the total.
/// Returns the factor by which the earlier weights have shrunk.
#[inline(always)]
fn weigh<V: Vector, const N: usize>(
    scores: &mut Lanes<N>,
    keys: usize,
    largest: &mut [V; N],
    total: &mut [V; N],
) -> [V; N] {
    let (mut new_largest, mut shrink, mut added) = (*largest, *largest, [V::splat(0.0); N]);
    for row in scores.0[..keys * N * V::LANES].chunks_exact(N * V::LANES) {
        unrolled!(vector in N => new_largest[vector] = new_largest[vector].at_least(V::load(&row[vector * V::LANES..])));
    }
    scores.update(
        keys,
        inlined!(|_, vector: usize, score: V| {
            let weight = exp_non_positive(score - new_largest[vector]);
            added[vector] = added[vector] + weight;
            weight
        }),
    );
    unrolled!(vector in N => {
        shrink[vector] = exp_non_positive(largest[vector] - new_largest[vector]);
        total[vector] = total[vector].mul_add(shrink[vector], added[vector]);
    });
    *largest = new_largest;
    shrink
}

/// `y = a·b`, or `y = y * keep + a·b`. Rows of `y` are written in whole tiles; the surplus ones repeat the last.
#[inline(always)]
fn multiply<V: Vector, const N: usize>(a: Matrix, b: &Lanes<N>, y: &mut Lanes<N>, keep: Option<[V; N]>) {
    let (b, row_len) = (&b.0[..a.columns * N * V::LANES], N * V::LANES);
    let tiles = y.0[..a.rows.next_multiple_of(V::TILE_ROWS) * row_len].chunks_exact_mut(V::TILE_ROWS * row_len);
    V::outlined(inlined!(move || for (tile, y) in tiles.enumerate() {
        let mut y = Lanes::<N>(y);
        let offsets: [usize; MAX_TILE_ROWS] =
            std::array::from_fn(|row| (tile * V::TILE_ROWS + row).min(a.rows - 1) * a.row_stride);
        let mut sums = [[V::splat(0.0); N]; MAX_TILE_ROWS];
        if let Some(keep) = &keep {
            unrolled!(row in V::TILE_ROWS => unrolled!(vector in N => sums[row][vector] = y.get::<V>(row, vector) * keep[vector]));
        }
        let mut column = a.data.as_ptr();
        for values in b.chunks_exact(row_len) {
            let mut factors = [V::splat(0.0); N];
            unrolled!(vector in N => factors[vector] = V::load(&values[vector * V::LANES..]));
            unrolled!(row in V::TILE_ROWS => {
                // SAFETY: `b` has a row for each column of `a`, and the offsets are those of rows of `a`.
                let element = V::splat(unsafe { *column.add(offsets[row]) });
                unrolled!(vector in N => sums[row][vector] = element.mul_add(factors[vector], sums[row][vector]));
            });
            column = column.wrapping_add(a.column_stride);
        }
        unrolled!(row in V::TILE_ROWS => unrolled!(vector in N => y.set(row, vector, sums[row][vector])));
    }));
}
