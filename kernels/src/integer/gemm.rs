//! The product of 8-bit matrices. A block of the left operand stays in the cache while the panels of the right pass by.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::amx::Tiles;
use super::finish::{Finisher, Strip};
use super::left::Rows;
use super::tile::{Fetch, Tile};
use super::{Left, PackedLevels, QUAD, Rescaling, Results};
use crate::simd::{IntegerKernel, Integers};
use crate::tiling::{Panels, TileShape, even_step, pieces, share, task_count};
use crate::{Quantization, Workspace};

/// The most bytes and the most rows in a block of the left operand.
const BLOCK: (usize, usize) = (512 * 1024, 192);
/// The rows whose sums are finished together. Whole tiles on every instruction set.
const STRIP_ROWS: usize = 48;
/// The same with matrix instructions, and the fewest rows for which those pay.
const MATRIX_ROWS: usize = 32;
const MIN_MATRIX_ROWS: usize = 6;
/// The multiply-adds below which handing work to another thread costs more than it saves.
const MIN_WORK_PER_TASK: usize = 1 << 19;

/// `(A - its zero point) · (B - its zero points)`, rescaled. The number of threads does not change a bit of it.
#[derive(Clone, Copy, Debug)]
pub struct IntegerGemm<'a> {
    pub a: Left<'a>,
    /// The type and the zero point of `A`. Its scale serves only to quantize floats.
    pub quantization: Quantization,
    pub b: PackedLevels<&'a [f32]>,
    pub rescaling: Rescaling<'a>,
}

impl IntegerGemm<'_> {
    /// Panics if the sizes do not fit together, or `B` is empty.
    pub fn run(&self, y: Results<'_>, workspace: &mut Workspace) {
        let len = match self.a {
            Left::Levels(levels) => levels.len(),
            Left::Floats(values) => values.len(),
        };
        let [depth, columns] = self.b.shape;
        assert!(len.is_multiple_of(depth), "the inner dimensions of a product differ");
        let (rows, a) = (len / depth, Rows::Matrix(self.a));
        let finisher = &Finisher::new(self.rescaling, y, [rows, columns]);
        Product { a, rows, quantization: self.quantization, b: self.b, finisher, first_column: 0 }.run(workspace);
    }
}

/// A product that fills the columns of a result from `first_column` on.
#[derive(Clone, Copy)]
pub(super) struct Product<'a> {
    pub a: Rows<'a>,
    pub rows: usize,
    pub quantization: Quantization,
    pub b: PackedLevels<&'a [f32]>,
    pub finisher: &'a Finisher<'a>,
    pub first_column: usize,
}

impl Product<'_> {
    pub fn run(&self, workspace: &mut Workspace) {
        let ([depth, columns], tile) = (self.b.shape, TileShape::of_integers(self.b.isa));
        let panels = Panels::new(columns, tile);
        // With few rows the time goes to reading `B`, so count at least a few.
        let tasks =
            task_count((self.rows.max(8) * columns).saturating_mul(depth), MIN_WORK_PER_TASK, workspace.threads());
        // Each thread reads all of what the threads do not divide.
        let divides_columns = self.rows < columns && panels.count() >= 2 * tasks || self.rows < tasks * tile.rows;
        let [row_parts, column_parts] = if divides_columns { [1, tasks.min(panels.count())] } else { [tasks, 1] };
        workspace.for_each(row_parts * column_parts, |task, workspace| {
            let rows = share(self.rows, task % row_parts, row_parts);
            let own_panels = share(panels.count(), task / row_parts, column_parts);
            self.b.isa.dispatch_integers(Part { product: self, rows, panels, own_panels, workspace });
        });
    }
}

/// A rectangle of the result, which one thread computes.
struct Part<'a> {
    product: &'a Product<'a>,
    rows: Range<usize>,
    panels: Panels,
    own_panels: Range<usize>,
    workspace: &'a mut Workspace,
}

impl IntegerKernel for Part<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Integers>(self) {
        let Product { a, quantization, b, finisher, first_column, .. } = *self.product;
        let (depth, width, zero) = (b.shape[0], I::TILE_VECTORS * I::LANES, quantization.unsigned_zero());
        let tiles =
            (b.isa.has_matrix_instructions() && self.rows.len() >= MIN_MATRIX_ROWS).then(Tiles::configure).flatten();
        let (strip_rows, unit) = if tiles.is_some() { (MATRIX_ROWS, MATRIX_ROWS) } else { (STRIP_ROWS, I::TILE_ROWS) };
        let block_rows = even_step(self.rows.len(), (BLOCK.0 / depth).clamp(unit, BLOCK.1), unit);
        let (sums_len, rows_len) = (STRIP_ROWS * width, block_rows * Rows::stride(depth) / 4);
        let scratch = cast_slice_mut::<f32, i32>(self.workspace.scratch(sums_len + rows_len + block_rows));
        let (sums, rest) = scratch.split_at_mut(sums_len);
        let (gathered, row_sums) = rest.split_at_mut(rows_len);

        for block in pieces(self.rows, block_rows) {
            let (levels, stride) = a.gather((block.clone(), unit), depth, quantization, cast_slice_mut(gathered));
            if b.has_zeros {
                for (row, sum) in row_sums[..block.len()].iter_mut().enumerate() {
                    *sum = zero.wrapping_mul(depth as i32).wrapping_neg();
                    for &level in &levels[row * stride..][..depth] {
                        *sum = sum.wrapping_add(level.into());
                    }
                }
            }
            for index in self.own_panels.clone() {
                let columns = self.panels.columns(index..index + 1);
                let [weight_sums, zeros, panel] = b.panel(&columns, I::LANES);
                // The tiles share the fetching of the next panel evenly, one line at most in each step.
                let pace = (QUAD * width).div_ceil(block.len().div_ceil(I::TILE_ROWS)).min(64);
                let mut upcoming = Fetch { next: panel.as_ptr_range().end.cast(), pace };
                let vectors = columns.len().div_ceil(I::LANES);
                for strip in pieces(0..block.len(), strip_rows) {
                    if let Some(tiles) = &tiles {
                        let part = share(panel.len(), strip.start / strip_rows, block.len().div_ceil(strip_rows));
                        let upcoming = std::ptr::slice_from_raw_parts(
                            panel.as_ptr_range().end.wrapping_add(part.start),
                            part.len(),
                        );
                        tiles.multiply(
                            (&levels[strip.start * stride..], stride, strip.len()),
                            (panel, vectors * I::LANES),
                            sums,
                            upcoming,
                        );
                    } else {
                        let panel = &panel[..depth.div_ceil(QUAD) * vectors * I::LANES];
                        for rows in pieces(strip.clone(), I::TILE_ROWS) {
                            let sums = &mut sums[(rows.start - strip.start) * width..][..rows.len() * width];
                            upcoming = Tile { a: &levels[rows.start * stride..], stride, panel, sums }
                                .run::<I>(vectors, upcoming);
                        }
                    }
                    let strip = Strip {
                        sums,
                        stride: width,
                        rows: block.start + strip.start..block.start + strip.end,
                        columns: first_column + columns.start..first_column + columns.end,
                        multiple: I::OFFSET - zero,
                        weight_sums,
                        zeros: b.has_zeros.then_some([zeros, &row_sums[strip]]),
                    };
                    // SAFETY: the tasks' parts do not overlap.
                    unsafe { finisher.finish::<I>(strip) };
                }
            }
        }
    }
}
