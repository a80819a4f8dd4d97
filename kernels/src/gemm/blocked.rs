//! Cuts one thread's part of a product into blocks that fit the caches.
//!
//! A block of `A` stays in the L2 cache while the panels of `B` pass by. Each panel serves all the block's tiles,
//! which meanwhile fetch the next panel, so that `B` comes from memory while the multipliers are busy.

use std::ops::Range;

use super::epilogue::Epilogue;
use super::pack::pack;
use super::tile::{ROW_PANELS, Strided, Tile, most_row_panels};
use super::{Gemm, RightOperand, dots};
use crate::simd::{Kernel, LINE, Vector};
use crate::tiling::{Panels, TileShape, even_step, pieces};
use crate::{Matrix, Workspace};

/// The floats in a block of `A`.
const BLOCK_AREA: usize = 128 * 1024;
/// The depth of a block when `B` is packed beforehand. Deep blocks spare passes over the result.
const PACKED_DEPTH: usize = 1024;
/// The depth when `B` is packed on the way. Shallow blocks are tall, so that each panel is packed less often.
const PACKING_DEPTH: usize = 256;
/// The depth when a large `B` is read where it lies: no more rows than the hardware can prefetch at once.
const STREAMING_DEPTH: usize = 32;
/// The floats of a `B` that is in the L1 cache whatever its layout.
const SMALL_AREA: usize = 4096;

/// A rectangle of the result, which one thread computes.
pub(super) struct Part<'a> {
    gemm: &'a Gemm<'a>,
    rows: Range<usize>,
    panels: Range<usize>,
    y: *mut f32,
    y_stride: usize,
}

/// Some rows of `A`, and some steps of the depth.
struct Block {
    rows: Range<usize>,
    steps: Range<usize>,
    a: Strided,
    resume: bool,
}

/// A panel that is ready for the tiles, and what they should fetch meanwhile.
struct Panel {
    columns: Range<usize>,
    values: Strided,
    next: Next,
}

#[derive(Clone, Copy)]
enum Next {
    /// Not worth fetching, or not known.
    Nothing,
    /// The next panel, as one run of memory.
    Packed(*const f32),
    /// The next panel, as a strip of a row-major matrix.
    Strip(Strided),
    /// The rows of `A` below each tile, which matter more while a tall block is read for the first time.
    RowsOfA,
}

impl Kernel for (Part<'_>, &mut Workspace) {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (part, workspace) = self;
        match part.gemm.b {
            RightOperand::Plain(b) if dots::pay_off::<V>(part.gemm.a, b) => part.by_dots::<V>(b),
            _ => part.by_blocks::<V>(workspace),
        }
    }
}

impl<'a> Part<'a> {
    /// # Safety
    /// The ranges must lie within the result, which starts at `y`, and nothing else may access this part of it.
    /// A packed `B` must match the instruction set that runs the part.
    pub unsafe fn new(
        gemm: &'a Gemm<'a>,
        rows: Range<usize>,
        panels: Range<usize>,
        y: *mut f32,
        y_stride: usize,
    ) -> Self {
        Part { gemm, rows, panels, y, y_stride }
    }

    #[inline(always)]
    fn columns<V: Vector>(&self, panels: Range<usize>) -> Range<usize> {
        Panels::new(self.gemm.shape[1], TileShape::new::<V>()).columns(panels)
    }

    #[inline(always)]
    fn by_dots<V: Vector>(&self, b: Matrix<'_>) {
        let (rows, depth) = (self.rows.clone(), self.gemm.a.columns);
        dots::multiply::<V>(
            [self.gemm.a, b],
            [rows.clone(), self.columns::<V>(self.panels.clone())],
            |row, column, sum| {
                // SAFETY: the element lies within this part.
                unsafe { *self.y.add(row * self.y_stride + column) = sum }
            },
        );
        // Tiles with no steps left apply the epilogue.
        let unused = Strided { start: b.data.as_ptr(), stride: 0 };
        let block = Block { rows, steps: depth..depth, a: unused, resume: true };
        for index in self.panels.clone() {
            let panel = Panel { columns: self.columns::<V>(index..index + 1), values: unused, next: Next::Nothing };
            self.multiply::<V>(&block, &panel);
        }
    }

    #[inline(always)]
    fn by_blocks<V: Vector>(&self, workspace: &mut Workspace) {
        let Gemm { a, b, .. } = *self.gemm;
        // The depth of the blocks fixes the order of each sum, so it must not depend on this thread's part.
        let (in_place, depth_limit) = match b {
            RightOperand::Packed(_) => (false, PACKED_DEPTH),
            RightOperand::Plain(b) if b.column_stride == 1 && b.rows.saturating_mul(b.row_stride) <= SMALL_AREA => {
                (true, PACKED_DEPTH)
            }
            RightOperand::Plain(b) if b.column_stride == 1 && a.rows <= V::TILE_ROWS => (true, STREAMING_DEPTH),
            RightOperand::Plain(_) => (false, PACKING_DEPTH),
        };
        let block_depth = even_step(a.columns, depth_limit, LINE);
        let block_rows = even_step(self.rows.len(), BLOCK_AREA / block_depth.max(PACKING_DEPTH), V::TILE_ROWS);

        let a_len = if a.column_stride == 1 { 0 } else { block_rows * block_depth };
        let b_len = if matches!(b, RightOperand::Packed(_)) { 0 } else { block_depth * V::TILE_VECTORS * V::LANES };
        let (a_scratch, b_scratch) = workspace.scratch(a_len + b_len).split_at_mut(a_len);

        for rows in pieces(self.rows.clone(), block_rows) {
            // An empty depth still takes one pass, for the epilogue.
            for steps in pieces(0..a.columns.max(1), block_depth) {
                let steps = steps.start..steps.end.min(a.columns);
                let a = with_contiguous_rows::<V>(a.block(rows.clone(), steps.clone()), a_scratch);
                let block = Block { rows: rows.clone(), resume: steps.start > 0, steps, a };
                let mut index = self.panels.start;
                while index < self.panels.end {
                    let panel = self.panel::<V>(&block, index, in_place, b_scratch);
                    if let Some([panels, panel_stride]) = self.row_panels::<V>(&block, index, in_place) {
                        // SAFETY: that many full panels follow within this part, at this distance.
                        unsafe { self.tile(&block, rows.clone(), &panel).run_row::<V>(panels, panel_stride) };
                        index += panels;
                    } else {
                        self.multiply::<V>(&block, &panel);
                        index += 1;
                    }
                }
            }
        }
    }

    /// How many panels from `index` on a block of one row can take at once, and the distance between them.
    #[inline(always)]
    fn row_panels<V: Vector>(&self, block: &Block, index: usize, in_place: bool) -> Option<[usize; 2]> {
        if block.rows.len() > 1 {
            return None;
        }
        let width = V::TILE_VECTORS * V::LANES;
        let are_full = |&count: &usize| {
            index + count <= self.panels.end && self.columns::<V>(index..index + count).len() == count * width
        };
        let count = [most_row_panels::<V>(), ROW_PANELS].into_iter().find(are_full)?;
        match self.gemm.b {
            RightOperand::Packed(packed) => Some([count, packed.shape()[0] * width]),
            RightOperand::Plain(_) => in_place.then_some([count, width]),
        }
    }

    /// Finds one panel of the block, or packs it into `scratch`.
    #[inline(always)]
    fn panel<V: Vector>(&self, block: &Block, index: usize, in_place: bool, scratch: &mut [f32]) -> Panel {
        let (steps, columns) = (block.steps.clone(), self.columns::<V>(index..index + 1));
        let width = columns.len().next_multiple_of(V::LANES);
        // After the last panel comes the first of the next block.
        let (next_step, next_index) = match index + 1 {
            next if next < self.panels.end => (steps.start, next),
            _ => (if steps.end < self.gemm.a.columns { steps.end } else { 0 }, self.panels.start),
        };
        let next_columns = self.columns::<V>(next_index..next_index + 1);
        let (start, stride, next) = match self.gemm.b {
            RightOperand::Packed(packed) => {
                let next = packed.panel(next_step, next_columns.start, next_columns.len().next_multiple_of(V::LANES));
                (packed.panel(steps.start, columns.start, width).as_ptr(), width, Next::Packed(next.as_ptr()))
            }
            RightOperand::Plain(b) if in_place && columns.len() == width => {
                (b.block(steps, columns.clone()).data.as_ptr(), b.row_stride, Next::Nothing)
            }
            RightOperand::Plain(b) => {
                pack::<V>(b.block(steps, columns.clone()), scratch);
                let start = b.block(next_step..b.rows, next_columns).data.as_ptr();
                let next = match b.column_stride {
                    1 => Next::Strip(Strided { start, stride: b.row_stride }),
                    _ => Next::Nothing,
                };
                (scratch.as_ptr(), width, next)
            }
        };
        // One run of memory covers a tile's rows only if there is little between them.
        let dense = block.a.stride <= block.steps.len() + LINE;
        let next =
            if index == self.panels.start && dense && block.rows.len() > 2 * width { Next::RowsOfA } else { next };
        Panel { columns, values: Strided { start, stride }, next }
    }

    /// Multiplies a block by a panel, tile by tile.
    #[inline(always)]
    fn multiply<V: Vector>(&self, block: &Block, panel: &Panel) {
        let (tiles, width) = (block.rows.len().div_ceil(V::TILE_ROWS), V::TILE_VECTORS * V::LANES);
        let tile_rows = if tiles == 2 { block.rows.len().div_ceil(2) } else { V::TILE_ROWS };
        // The tiles share the fetching evenly, since a burst of misses would stall the loads that are needed now.
        let pace = (width as u32).div_ceil(tiles as u32).min(LINE as u32) as usize;
        for (index, rows) in pieces(block.rows.clone(), tile_rows).enumerate() {
            let mut tile = self.tile(block, rows, panel);
            match panel.next {
                Next::Packed(start) => tile.upcoming = Strided { start, stride: pace }.skip(index * pace * tile.depth),
                Next::Strip(strip) if index * LINE <= width => tile.upcoming = strip.skip(index * LINE),
                Next::RowsOfA => {
                    tile.upcoming =
                        Strided { start: tile.a.start, stride: V::TILE_ROWS }.skip(tile_rows * tile.a.stride);
                }
                _ => {}
            }
            // SAFETY: the tile lies within this part, and its operands within the block and the panel.
            unsafe { tile.run::<V>() };
        }
    }

    #[inline(always)]
    fn tile(&self, block: &Block, rows: Range<usize>, panel: &Panel) -> Tile<'a> {
        let last = block.steps.end == self.gemm.a.columns;
        Tile {
            shape: [rows.len(), panel.columns.len()],
            corner: [rows.start, panel.columns.start],
            depth: block.steps.len(),
            a: block.a.skip((rows.start - block.rows.start) * block.a.stride),
            b: panel.values,
            y: self.y.wrapping_add(rows.start * self.y_stride + panel.columns.start),
            y_stride: self.y_stride,
            resume: block.resume,
            epilogue: if last { &self.gemm.epilogue } else { &Epilogue::NONE },
            upcoming: Strided { start: panel.values.start, stride: 0 },
        }
    }
}

/// The block where it lies if its rows are contiguous, else a copy in `scratch`.
#[inline(always)]
fn with_contiguous_rows<V: Vector>(block: Matrix<'_>, scratch: &mut [f32]) -> Strided {
    if block.column_stride == 1 {
        return Strided { start: block.data.as_ptr(), stride: block.row_stride };
    }
    pack::<V>(block, scratch);
    Strided { start: scratch.as_ptr(), stride: block.columns.next_multiple_of(V::LANES) }
}
