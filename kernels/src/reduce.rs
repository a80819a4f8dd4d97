//! Sums, means and extremes over the middle axis of a three-axis array.

use super::rows::Input;
use super::simd::{Isa, Kernel, Vector, across_lanes};

/// The vectors that are summed side by side, to hide the latency of an addition.
const CHAINS: usize = 4;

/// What to keep of the values. As in the evaluator, an extreme passes over any NaN but a first one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    SumOfSquares,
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
        let planes = Planes { input, output, len, inner };
        match self {
            Reduction::Sum => isa.dispatch(Sum::<false>(planes, 1.0)),
            Reduction::Mean => isa.dispatch(Sum::<false>(planes, len as f32)),
            Reduction::SumOfSquares => isa.dispatch(Sum::<true>(planes, 1.0)),
            Reduction::Max => isa.dispatch(Extreme::<true>(planes)),
            Reduction::Min => isa.dispatch(Extreme::<false>(planes)),
        }
    }
}

struct Planes<'a> {
    input: &'a [f32],
    output: &'a mut [f32],
    len: usize,
    inner: usize,
}

struct Extreme<'a, const GREATEST: bool>(Planes<'a>);

impl<const GREATEST: bool> Kernel for Extreme<'_, GREATEST> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Planes { input, output, len, inner } = self.0;
        for (plane, extremes) in input.chunks_exact(len * inner).zip(output.chunks_exact_mut(inner)) {
            if inner == 1 && len >= V::LANES {
                extremes[0] = Input(plane).extreme::<V, GREATEST>(plane[0]);
                continue;
            }
            extremes.copy_from_slice(&plane[..inner]);
            for row in plane.chunks_exact(inner) {
                for (kept, &new) in extremes.iter_mut().zip(row) {
                    let beats = if GREATEST { new > *kept } else { new < *kept };
                    *kept = if beats { new } else { *kept };
                }
            }
        }
    }
}

/// With the number that divides each sum.
struct Sum<'a, const SQUARES: bool>(Planes<'a>, f32);

impl<const SQUARES: bool> Kernel for Sum<'_, SQUARES> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Sum(Planes { input, output, len, inner }, divisor) = self;
        // The parts of complex numbers, which would leave most lanes idle.
        if (len, inner) == (2, 1) {
            for (sum, &[a, b]) in output.iter_mut().zip(input.as_chunks::<2>().0) {
                *sum = if SQUARES { a * a + b * b } else { (a + b) / divisor };
            }
            return;
        }
        for (plane, sums) in input.chunks_exact(len * inner).zip(output.chunks_exact_mut(inner)) {
            if inner == 1 {
                let [a, b, c, d] = add_rows::<V, SQUARES>(plane, CHAINS * V::LANES, 0);
                sums[0] = across_lanes((a + b) + (c + d), V::add).to_array()[0] / divisor;
                continue;
            }
            for (strip, sums) in sums.chunks_mut(CHAINS * V::LANES).enumerate() {
                let totals = add_rows::<V, SQUARES>(plane, inner, strip * CHAINS * V::LANES);
                for (sums, total) in sums.chunks_mut(V::LANES).zip(totals) {
                    (total / V::splat(divisor)).store(sums);
                }
            }
        }
    }
}

/// Sums a strip of columns, from `start` on, over all rows. What lies beyond the end of a row counts as zero.
#[inline(always)]
fn add_rows<V: Vector, const SQUARES: bool>(values: &[f32], row_len: usize, start: usize) -> [V; CHAINS] {
    let mut sums = [V::splat(0.0); CHAINS];
    for row in values.chunks(row_len) {
        for (chain, sum) in sums.iter_mut().enumerate() {
            let values = V::load(&row[row.len().min(start + chain * V::LANES)..]);
            *sum = if SQUARES { values.mul_add(values, *sum) } else { *sum + values };
        }
    }
    sums
}
