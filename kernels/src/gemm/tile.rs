//! The micro-kernel: a few rows of `A` times one panel of `B`, summed in registers.
//!
//! Each step loads one row of the panel as vectors, and multiplies it by one broadcast element from each row of
//! `A`. An 8×3 tile thus does 24 multiply-adds for 11 loads. `A` is read where it lies.

use super::epilogue::{Epilogue, Sums};
use crate::simd::{LINE, NEAR, Vector, prefetch, prefetch_near, unrolled};

/// The panels that a single row takes at once. With one, each multiply-add would wait for the one before it.
pub(super) const ROW_PANELS: usize = 4;

/// The most that it takes, if the registers allow more. One core reads eight streams a tenth faster than four.
pub(super) const fn most_row_panels<V: Vector>() -> usize {
    if V::TILE_VECTORS == 3 && V::TILE_ROWS >= 2 * ROW_PANELS { 2 * ROW_PANELS } else { ROW_PANELS }
}

/// The steps in one turn of the loop.
const UNROLL: usize = 4;

/// The operands of one tile of the result.
pub(super) struct Tile<'a> {
    /// The rows and columns, at least one each and at most those of a full tile.
    pub shape: [usize; 2],
    /// Where the tile starts within the result.
    pub corner: [usize; 2],
    /// The number of products in each sum.
    pub depth: usize,
    /// Its rows are contiguous.
    pub a: Strided,
    /// Its rows are read in whole vectors.
    pub b: Strided,
    pub y: *mut f32,
    pub y_stride: usize,
    /// Whether `y` holds the sums of earlier blocks of the depth.
    pub resume: bool,
    /// [`Epilogue::NONE`] before the last block of the depth.
    pub epilogue: &'a Epilogue<'a>,
    /// Memory that later tiles need. Each step fetches one line of it.
    pub upcoming: Strided,
}

/// A start, and the distance from one row to the next.
#[derive(Clone, Copy)]
pub(super) struct Strided {
    pub start: *const f32,
    pub stride: usize,
}

impl Strided {
    /// The same from `offset` floats on.
    #[inline(always)]
    pub fn skip(self, offset: usize) -> Strided {
        Strided { start: self.start.wrapping_add(offset), stride: self.stride }
    }

    #[inline(always)]
    fn advance(&mut self) {
        *self = self.skip(self.stride);
    }
}

/// Calls the kernel of one size. The constant condition keeps sizes that `V` never needs from being compiled.
macro_rules! kernel {
    ($tile:ident, $rows:literal, $vectors:literal, $panels:expr, $panel_stride:expr) => {
        if const { $rows <= V::TILE_ROWS && $vectors <= V::TILE_VECTORS } {
            V::outlined(
                #[inline(always)]
                // SAFETY: the caller vouches for the tile, and these are its sizes.
                move || unsafe { $tile.multiply::<V, $rows, $vectors, $panels>($panel_stride) },
            )
        } else {
            unreachable!("a tile is larger than the registers")
        }
    };
}

impl Tile<'_> {
    /// Computes the tile with the kernel that was compiled for its size.
    ///
    /// # Safety
    /// Each pointer must be valid for what the other fields describe, and the tile must lie within the result.
    #[inline(always)]
    pub unsafe fn run<V: Vector>(&self) {
        macro_rules! by_size {
            ($($rows:literal)+) => {
                match (self.shape[0], self.shape[1].div_ceil(V::LANES)) {
                    $(($rows, 1) => kernel!(self, $rows, 1, 1, 0),
                    ($rows, 2) => kernel!(self, $rows, 2, 1, 0),
                    ($rows, 3) => kernel!(self, $rows, 3, 1, 0),
                    ($rows, 4) => kernel!(self, $rows, 4, 1, 0),)+
                    _ => unreachable!("a tile is larger than the registers"),
                }
            };
        }
        by_size!(1 2 3 4 5 6 7 8);
    }

    /// Computes [`ROW_PANELS`] or [`most_row_panels`] full-width tiles of one row, starting with this one.
    ///
    /// # Safety
    /// As for [`run`](Self::run), for each of the tiles, whose panels are `panel_stride` apart.
    #[inline(always)]
    pub unsafe fn run_row<V: Vector>(&self, panels: usize, panel_stride: usize) {
        match V::TILE_VECTORS {
            2 => kernel!(self, 1, 2, ROW_PANELS, panel_stride),
            3 if const { most_row_panels::<V>() > ROW_PANELS } && panels > ROW_PANELS => {
                kernel!(self, 1, 3, { 2 * ROW_PANELS }, panel_stride)
            }
            3 => kernel!(self, 1, 3, ROW_PANELS, panel_stride),
            4 => kernel!(self, 1, 4, ROW_PANELS, panel_stride),
            _ => unreachable!("a tile is two to four vectors wide"),
        }
    }

    /// # Safety
    /// As for [`run_row`](Self::run_row), and the constants must be the sizes of the tiles.
    #[inline(always)]
    unsafe fn multiply<V: Vector, const ROWS: usize, const VECTORS: usize, const PANELS: usize>(
        &self,
        panel_stride: usize,
    ) {
        // The end counts too, since a row that is not aligned reaches into one more line.
        for row in 0..ROWS {
            for column in (0..=PANELS * VECTORS * V::LANES).step_by(LINE) {
                prefetch(self.y.wrapping_add(row * self.y_stride + column));
            }
        }
        let mut walk = Walk {
            sums: [[[V::splat(0.0); VECTORS]; ROWS]; PANELS],
            a: self.a.start,
            // Hidden from the compiler, which would otherwise go from row to row with an addition for each.
            row_offsets: std::hint::black_box(std::array::from_fn(|row| row * self.a.stride)),
            b: self.b,
            panel_stride,
            upcoming: self.upcoming,
        };
        // SAFETY: the operands have `depth` steps, and the caller vouches for `y` and for the corner.
        unsafe {
            for _ in 0..self.depth / UNROLL {
                for _ in 0..UNROLL {
                    walk.step();
                }
            }
            for _ in 0..self.depth % UNROLL {
                walk.step();
            }
            for (panel, values) in walk.sums.into_iter().enumerate() {
                let mut sums = Sums { values, last_lanes: self.shape[1] - (VECTORS - 1) * V::LANES };
                let column = panel * VECTORS * V::LANES;
                let y = self.y.add(column);
                if self.resume {
                    sums.add_rows(y, self.y_stride, V::splat(1.0));
                }
                self.epilogue.finish(sums, [self.corner[0], self.corner[1] + column], y, self.y_stride);
            }
        }
    }
}

/// What the inner loop keeps in registers.
struct Walk<V, const ROWS: usize, const VECTORS: usize, const PANELS: usize> {
    sums: [[[V; VECTORS]; ROWS]; PANELS],
    a: *const f32,
    row_offsets: [usize; ROWS],
    b: Strided,
    panel_stride: usize,
    upcoming: Strided,
}

impl<V: Vector, const ROWS: usize, const VECTORS: usize, const PANELS: usize> Walk<V, ROWS, VECTORS, PANELS> {
    /// Adds one column of `A` times one row of `B`, and moves on.
    ///
    /// # Safety
    /// The operands must have a step left.
    #[inline(always)]
    unsafe fn step(&mut self) {
        unrolled!(panel in PANELS => {
            let mut panel_row = [V::splat(0.0); VECTORS];
            unrolled!(vector in VECTORS => {
                if PANELS > 1 && (vector * V::LANES).is_multiple_of(LINE) {
                    prefetch_near(self.b.start.wrapping_add(panel * self.panel_stride + vector * V::LANES + NEAR));
                }
                // SAFETY: each panel's row consists of whole vectors.
                panel_row[vector] = unsafe { V::read(self.b.start.add(panel * self.panel_stride + vector * V::LANES)) };
            });
            unrolled!(row in ROWS => {
                // SAFETY: `A` has `ROWS` rows.
                let factor = V::splat(unsafe { *if row == 0 { self.a } else { self.a.add(self.row_offsets[row]) } });
                let sums = &mut self.sums[panel][row];
                unrolled!(vector in VECTORS => sums[vector] = factor.mul_add(panel_row[vector], sums[vector]));
            });
        });
        if PANELS == 1 {
            prefetch(self.upcoming.start);
        }
        self.upcoming.advance();
        self.b.advance();
        self.a = self.a.wrapping_add(1);
    }
}
