//! The micro-kernel: a few rows of `A` times one panel of `B`, summed in registers.
//!
//! Each step loads one row of the panel as vectors, and multiplies it by one broadcast element from each row of
//! `A`. An 8×3 tile thus does 24 multiply-adds for 11 loads.

use super::epilogue::{Epilogue, Sums};
use crate::kernels::simd::{Cache, Isa, Kernel, Vector, prefetch};

/// The floats in a cache line.
pub(super) const LINE: usize = 16;

/// The size of a full tile, in elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct TileShape {
    pub rows: usize,
    pub columns: usize,
    pub lanes: usize,
}

impl TileShape {
    pub fn of(isa: Isa) -> TileShape {
        struct Ask;
        impl Kernel for Ask {
            type Output = TileShape;

            #[inline(always)]
            fn run<V: Vector>(self) -> TileShape {
                TileShape { rows: V::TILE_ROWS, columns: V::TILE_VECTORS * V::LANES, lanes: V::LANES }
            }
        }
        isa.dispatch(Ask)
    }
}

/// The operands of one tile of the result.
pub(super) struct Tile<'a> {
    /// The rows and columns, at least one each and at most those of a full tile.
    pub shape: [usize; 2],
    /// Where the tile starts within the result.
    pub corner: [usize; 2],
    /// The number of products in each sum.
    pub depth: usize,
    pub a: *const f32,
    pub a_strides: [usize; 2],
    /// Each of the panel's rows is read in whole vectors.
    pub b: *const f32,
    pub b_stride: usize,
    pub y: *mut f32,
    pub y_stride: usize,
    /// Whether `y` holds the sums of earlier blocks of the depth.
    pub resume: bool,
    /// Present on the last block of the depth.
    pub epilogue: Option<&'a Epilogue<'a>>,
    /// Memory that later tiles need, to fetch meanwhile: its start, and the floats to advance per step.
    pub upcoming: (*const f32, usize),
}

impl Tile<'_> {
    /// Computes the tile with the kernel that was compiled for its size.
    ///
    /// # Safety
    /// Each pointer must be valid for what the other fields describe, and the tile must lie within the result.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self) {
        macro_rules! by_size {
            ($($rows:literal)+, $vectors:tt) => {
                match self.shape[0] {
                    $($rows => by_size!(@row $rows $vectors),)+
                    _ => unreachable!("a tile has too many rows"),
                }
            };
            (@row $rows:literal [$($vectors:literal)+]) => {
                match self.shape[1].div_ceil(V::LANES) {
                    // The constant condition keeps the sizes that `V` never needs from being compiled.
                    $($vectors => if const { $rows <= V::TILE_ROWS && $vectors <= V::TILE_VECTORS } {
                        // SAFETY: the caller vouches for the tile, and these are its sizes.
                        V::outlined(#[inline(always)] || unsafe { self.multiply::<V, $rows, $vectors>() })
                    } else {
                        unreachable!("a tile is larger than the registers")
                    },)+
                    _ => unreachable!("a tile has too many columns"),
                }
            };
        }
        by_size!(1 2 3 4 5 6 7 8, [1 2 3 4]);
    }

    #[inline(always)]
    unsafe fn multiply<V: Vector, const ROWS: usize, const VECTORS: usize>(&self) {
        let mut values = [[V::splat(0.0); VECTORS]; ROWS];
        let (mut a, mut b, mut upcoming) = (self.a, self.b, self.upcoming.0);
        let [row_stride, step_stride] = self.a_strides;
        for _ in 0..self.depth {
            let mut panel_row = [V::splat(0.0); VECTORS];
            for (vector, value) in panel_row.iter_mut().enumerate() {
                // SAFETY: the panel has `depth` rows of whole vectors.
                *value = unsafe { V::read(b.add(vector * V::LANES)) };
            }
            for (row, sums) in values.iter_mut().enumerate() {
                // SAFETY: `a` has `ROWS` rows of `depth` elements.
                let factor = V::splat(unsafe { *a.add(row * row_stride) });
                for vector in 0..VECTORS {
                    sums[vector] = factor.mul_add(panel_row[vector], sums[vector]);
                }
            }
            prefetch(upcoming, Cache::L2);
            upcoming = upcoming.wrapping_add(self.upcoming.1);
            a = a.wrapping_add(step_stride);
            b = b.wrapping_add(self.b_stride);
        }
        let mut sums = Sums { values, last_lanes: self.shape[1] - (VECTORS - 1) * V::LANES };
        // SAFETY: the caller of `run` vouches for `y` and for the corner.
        unsafe {
            if self.resume {
                sums.add_rows(self.y, self.y_stride, V::splat(1.0));
            }
            self.epilogue.unwrap_or(&Epilogue::NONE).finish(sums, self.corner, self.y, self.y_stride);
        }
    }
}
