//! Sums, means and extremes over the middle axis of a three-axis array.

use super::simd::{Isa, Kernel, Vector, across_lanes};

/// The vectors that are summed side by side, to hide the latency of an addition.
const CHAINS: usize = 4;

/// What to keep of the values. As in the evaluator, an extreme passes over any NaN but a first one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Max,
    Min,
}

impl Reduction {
    /// Reduces `[outer, len, inner]` to `[outer, inner]`. Panics if the sizes disagree, or `len` or `inner` is 0.
    pub fn apply(self, input: &[f32], output: &mut [f32], [len, inner]: [usize; 2], isa: Isa) {
        assert!(
            input.len() == output.len() * len && output.len().is_multiple_of(inner),
            "a reduction's sizes disagree"
        );
        let divisor = match self {
            Reduction::Sum => 1.0,
            Reduction::Mean => len as f32,
            Reduction::Max => return keep(input, output, [len, inner], |new, kept| new > kept),
            Reduction::Min => return keep(input, output, [len, inner], |new, kept| new < kept),
        };
        isa.dispatch(Sum { input, output, len, inner, divisor });
    }
}

fn keep(input: &[f32], output: &mut [f32], [len, inner]: [usize; 2], beats: impl Fn(f32, f32) -> bool) {
    for (plane, extremes) in input.chunks_exact(len * inner).zip(output.chunks_exact_mut(inner)) {
        extremes.copy_from_slice(&plane[..inner]);
        for row in plane.chunks_exact(inner) {
            for (kept, &new) in extremes.iter_mut().zip(row) {
                *kept = if beats(new, *kept) { new } else { *kept };
            }
        }
    }
}

struct Sum<'a> {
    input: &'a [f32],
    output: &'a mut [f32],
    len: usize,
    inner: usize,
    divisor: f32,
}

impl Kernel for Sum<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Sum { input, output, len, inner, divisor } = self;
        for (plane, sums) in input.chunks_exact(len * inner).zip(output.chunks_exact_mut(inner)) {
            if inner == 1 {
                let [a, b, c, d] = add_rows::<V>(plane, CHAINS * V::LANES, 0);
                sums[0] = across_lanes((a + b) + (c + d), V::add).to_array()[0] / divisor;
                continue;
            }
            for (strip, sums) in sums.chunks_mut(CHAINS * V::LANES).enumerate() {
                let totals = add_rows::<V>(plane, inner, strip * CHAINS * V::LANES);
                for (sums, total) in sums.chunks_mut(V::LANES).zip(totals) {
                    (total / V::splat(divisor)).store(sums);
                }
            }
        }
    }
}

/// Sums a strip of columns, from `start` on, over all rows. What lies beyond the end of a row counts as zero.
#[inline(always)]
fn add_rows<V: Vector>(values: &[f32], row_len: usize, start: usize) -> [V; CHAINS] {
    let mut sums = [V::splat(0.0); CHAINS];
    for row in values.chunks(row_len) {
        for (chain, sum) in sums.iter_mut().enumerate() {
            *sum = *sum + V::load(&row[row.len().min(start + chain * V::LANES)..]);
        }
    }
    sums
}
