//! The micro-kernel: a few rows of levels times one panel of weights, summed in registers.

use super::QUAD;
use crate::simd::{Integers, inlined, prefetch, unrolled};

/// A prefetch that moves on by `pace` bytes with each step of the sums.
#[derive(Clone, Copy)]
pub(super) struct Fetch {
    pub next: *const f32,
    pub pace: usize,
}

pub(super) struct Tile<'a> {
    pub a: &'a [u8],
    pub stride: usize,
    pub panel: &'a [i32],
    /// A row as wide as a full tile for each row of `a`.
    pub sums: &'a mut [i32],
}

impl Tile<'_> {
    #[inline(always)]
    pub fn run<I: Integers>(self, vectors: usize, upcoming: Fetch) -> Fetch {
        // The constant condition keeps sizes that `I` never needs from being compiled.
        macro_rules! kernel {
            ($rows:literal, $vectors:literal) => {
                if const { $rows <= I::TILE_ROWS && $vectors <= I::TILE_VECTORS } {
                    I::outlined(inlined!(move || self.multiply::<I, $rows, $vectors>(upcoming)))
                } else {
                    unreachable!("a tile is larger than the registers")
                }
            };
        }
        macro_rules! by_size {
            ($($rows:literal)+) => {
                match (self.sums.len() / (I::TILE_VECTORS * I::LANES), vectors) {
                    $(($rows, 1) => kernel!($rows, 1),
                    ($rows, 2) => kernel!($rows, 2),
                    ($rows, 3) => kernel!($rows, 3),
                    ($rows, 4) => kernel!($rows, 4),)+
                    _ => unreachable!("a tile is larger than the registers"),
                }
            };
        }
        by_size!(1 2 3 4 5 6)
    }

    #[inline(always)]
    fn multiply<I: Integers, const ROWS: usize, const VECTORS: usize>(self, mut upcoming: Fetch) -> Fetch {
        let (steps, width) = (self.panel.chunks_exact(VECTORS * I::LANES), I::TILE_VECTORS * I::LANES);
        assert!(self.a.len() >= (ROWS - 1) * self.stride + steps.len() * QUAD && self.sums.len() >= ROWS * width);
        let (mut sums, mut a) = ([[I::splat(0); VECTORS]; ROWS], self.a.as_ptr());
        // Hidden from the compiler, which would otherwise go from row to row with an addition for each.
        let offsets: [usize; ROWS] = std::hint::black_box(std::array::from_fn(|row| row * self.stride));
        for step in steps {
            let mut weights = [I::splat(0).signed(); VECTORS];
            // SAFETY: a step has this many vectors.
            unrolled!(4: vector in VECTORS => weights[vector] = unsafe { I::read(step.as_ptr().add(vector * I::LANES)) }.signed());
            unrolled!(row in ROWS => {
                // SAFETY: each row has a quad for each step, as was asserted.
                let quad = I::splat(unsafe { a.add(offsets[row]).cast::<i32>().read_unaligned() }).unsigned();
                unrolled!(4: vector in VECTORS => sums[row][vector] = sums[row][vector].dot(quad, weights[vector]));
            });
            prefetch(upcoming.next);
            (a, upcoming.next) = (a.wrapping_add(QUAD), upcoming.next.wrapping_byte_add(upcoming.pace));
        }
        unrolled!(row in ROWS => unrolled!(4: vector in VECTORS => {
            // SAFETY: `sums` has a full row for each row, as was asserted.
            unsafe { sums[row][vector].write(self.sums.as_mut_ptr().add(row * width + vector * I::LANES)) }
        }));
        upcoming
    }
}
