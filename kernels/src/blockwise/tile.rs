//! The micro-kernel: a few prepared rows times one panel of block-quantized weights, or one row times a few panels.

use super::VECTORS;
use super::pack::{PanelLayout, Zeros};
use crate::simd::{Integers, NEAR, Vector, inlined, prefetch_near, unrolled};

/// The rows or panels of the largest tile on any instruction set.
const MAX_HEIGHT: usize = 4;

/// The sums of each row or panel, and zeros for those that the tile lacks.
type Sums<V> = [[V; VECTORS]; MAX_HEIGHT];

/// The rows or panels of a full tile. It keeps two sums for each of its vectors, and unpacked weights beside them.
pub(super) const fn height<I: Integers>() -> usize {
    (I::TILE_ROWS * I::TILE_VECTORS).div_ceil(3 * VECTORS)
}

/// The words of a prepared row: floats, or for each block its scale, the sum of its levels, and the levels.
#[inline(always)]
pub(super) fn row_len(layout: &PanelLayout, rounds: bool) -> usize {
    layout.blocks * if rounds { 2 + layout.block / 4 } else { layout.block }
}

pub(super) struct Tile<'a> {
    /// Prepared rows, at most [`height`] of them.
    pub a: &'a [f32],
    pub rounds: bool,
    /// The weights from the first panel on.
    pub weights: &'a [f32],
    /// If not 0, a lone row takes [`height`] panels that lie so many words apart. Memory serves several streams faster than one.
    pub spread: usize,
    pub layout: &'a PanelLayout,
}

impl Tile<'_> {
    #[inline(always)]
    pub fn run<I: Integers>(self) -> Sums<I::Floats> {
        let (rows, layout) = (self.a.len() / row_len(self.layout, self.rounds), self.layout);
        let fits = self.weights.len() >= (height::<I>() - 1) * self.spread + layout.len()
            && layout.width == VECTORS * I::LANES;
        assert!(fits, "the weights were packed otherwise");
        match (rows, self.spread > 0) {
            (1, true) if const { height::<I>() == 4 } => self.of_size::<I, 1, 4>(),
            (1, true) if const { height::<I>() == 2 } => self.of_size::<I, 1, 2>(),
            (1, false) => self.of_size::<I, 1, 1>(),
            (2, false) => self.of_size::<I, 2, 1>(),
            (3, false) if const { height::<I>() >= 3 } => self.of_size::<I, 3, 1>(),
            (4, false) if const { height::<I>() >= 4 } => self.of_size::<I, 4, 1>(),
            _ => unreachable!("a tile is larger than the registers"),
        }
    }

    #[inline(always)]
    fn of_size<I: Integers, const ROWS: usize, const PANELS: usize>(self) -> Sums<I::Floats> {
        macro_rules! kernel {
            ($bits:literal, $rounds:literal) => {
                // SAFETY: `run` checked the weights' length, and counted the rows.
                I::outlined(inlined!(move || unsafe { self.multiply::<I, I::Floats, ROWS, PANELS, $bits, $rounds>() }))
            };
        }
        match (self.layout.bits, self.rounds) {
            (4, true) => kernel!(4, true),
            (4, false) => kernel!(4, false),
            (_, true) => kernel!(8, true),
            (_, false) => kernel!(8, false),
        }
    }

    /// # Safety
    /// There must be `PANELS` panels of the layout's length and width, and `ROWS` prepared rows.
    #[inline(always)]
    unsafe fn multiply<I, V, const ROWS: usize, const PANELS: usize, const BITS: usize, const ROUNDS: bool>(
        &self,
    ) -> Sums<V>
    where
        I: Integers<Floats = V>,
        V: Vector,
    {
        let (layout, width, stride) = (self.layout, VECTORS * I::LANES, row_len(self.layout, ROUNDS));
        let mut totals = [[V::splat(0.0); VECTORS]; MAX_HEIGHT];
        // SAFETY: both pointers advance through exactly what the layout describes.
        unsafe {
            let (mut a, mut weights) = (self.a.as_ptr(), self.weights.as_ptr().add(layout.head_len()));
            for block in 0..layout.blocks {
                let zeros = inlined!(|panel: usize, vector: usize| {
                    let (head, at) =
                        (self.weights.as_ptr().add(panel * self.spread), block * width + vector * I::LANES);
                    match layout.zeros {
                        Zeros::Same(zero) => V::splat(zero),
                        Zeros::Bytes => I::read_bytes(head.cast::<u8>().add(at)).to_floats(),
                        Zeros::Floats => V::read(head.add(at)),
                    }
                });
                let fetch = inlined!(|weights: *const f32, panel: usize, vector: usize| {
                    let at = weights.add(panel * self.spread + vector * I::LANES);
                    prefetch_near(at.wrapping_add(if PANELS == 1 { 4 * NEAR } else { NEAR }));
                    V::read(at)
                });
                let (head, mut whole, mut real) =
                    (a, [[I::splat(0); VECTORS]; MAX_HEIGHT], [[V::splat(0.0); VECTORS]; MAX_HEIGHT]);
                a = a.add(if ROUNDS { 2 } else { 0 });
                for _ in 0..layout.steps() {
                    unrolled!(4: panel in PANELS => unrolled!(2: vector in VECTORS => {
                        let words = I::from_bits(fetch(weights, panel, vector));
                        if ROUNDS {
                            add_dots::<I, ROWS, BITS>(&mut whole[panel..], vector, words, a, stride);
                        } else {
                            add_products::<I, V, ROWS, BITS>(&mut real[panel..], vector, (words, zeros(panel, vector)), a, stride);
                        }
                    }));
                    (a, weights) = (a.add(if ROUNDS { 8 / BITS } else { 32 / BITS }), weights.add(width));
                }
                unrolled!(4: panel in PANELS => unrolled!(2: vector in VECTORS => {
                    let (scales, excess) = (fetch(weights, panel, vector), V::splat(I::OFFSET as f32) - zeros(panel, vector));
                    for row in 0..ROWS {
                        let total = &mut totals[panel + row][vector];
                        *total = if ROUNDS {
                            let (scale, sum) = (V::splat(*head.add(row * stride)), V::splat(*head.add(row * stride + 1)));
                            excess.mul_add(sum, whole[panel + row][vector].to_floats()).mul_add(scales * scale, *total)
                        } else {
                            real[panel + row][vector].mul_add(scales, *total)
                        };
                    }
                }));
                weights = weights.add(width);
            }
        }
        totals
    }
}

/// Multiplies one word of levels in each lane by as many signed levels of each row.
///
/// # Safety
/// Each row must have those levels at `a`.
#[inline(always)]
unsafe fn add_dots<I: Integers, const ROWS: usize, const BITS: usize>(
    sums: &mut [[I; VECTORS]],
    vector: usize,
    words: I,
    a: *const f32,
    stride: usize,
) {
    // SAFETY: the caller vouches for the rows.
    let quad = inlined!(|row: usize, at: usize| I::splat(unsafe { a.add(row * stride + at).cast::<i32>().read() }));
    let (low, high) = (words.field(0, 0x0f0f_0f0f), words.field(4, 0x0f0f_0f0f));
    unrolled!(4: row in ROWS => sums[row][vector] = match BITS {
        4 => sums[row][vector].dot_nibbles(low, quad(row, 0)).dot_nibbles(high, quad(row, 1)),
        _ => sums[row][vector].dot(words.unsigned(), quad(row, 0).signed()),
    });
}

/// Multiplies one word of levels in each lane, less their zero points, by as many floats of each row.
///
/// # Safety
/// Each row must have those floats at `a`.
#[inline(always)]
unsafe fn add_products<I: Integers<Floats = V>, V: Vector, const ROWS: usize, const BITS: usize>(
    sums: &mut [[V; VECTORS]],
    vector: usize,
    (words, zeros): (I, V),
    a: *const f32,
    stride: usize,
) {
    for at in 0..32 / BITS {
        let weight = words.field((at % 4 * 8 + at / 4 * 4) as i32, (1 << BITS) - 1).to_floats() - zeros;
        // SAFETY: the caller vouches for the rows.
        unrolled!(4: row in ROWS => sums[row][vector] = V::splat(unsafe { *a.add(row * stride + at) }).mul_add(weight, sums[row][vector]));
    }
}
