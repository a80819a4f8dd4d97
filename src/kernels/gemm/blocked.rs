//! Cuts one thread's part of a product into blocks that fit the caches.

use std::ops::Range;

use super::pack::pack;
use super::tile::{LINE, Tile};
use super::{Gemm, RightOperand};
use crate::kernels::Workspace;
use crate::kernels::simd::{Kernel, Vector};

/// The most steps of the depth in one pass over the result.
const BLOCK_DEPTH: usize = 512;
/// The floats of `A` that stay in the L2 cache while the panels of `B` pass by.
const BLOCK_AREA: usize = 96 * 1024;

/// A rectangle of the result, which one thread computes.
pub(super) struct Part<'a> {
    gemm: &'a Gemm<'a>,
    rows: Range<usize>,
    columns: Range<usize>,
    y: *mut f32,
    y_stride: usize,
    workspace: &'a mut Workspace,
}

impl<'a> Part<'a> {
    /// # Safety
    /// The ranges must lie within the result, which starts at `y`, and nothing else may access this part of it.
    /// The columns must start at a panel, and a packed `B` must match the instruction set that runs the part.
    pub unsafe fn new(
        gemm: &'a Gemm<'a>,
        rows: Range<usize>,
        columns: Range<usize>,
        y: *mut f32,
        y_stride: usize,
        workspace: &'a mut Workspace,
    ) -> Self {
        Part { gemm, rows, columns, y, y_stride, workspace }
    }
}

impl Kernel for Part<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Part { gemm, rows, columns, y, y_stride, workspace } = self;
        let (depth, panel_width) = (gemm.a.columns, V::TILE_VECTORS * V::LANES);
        let block_depth = even_step(depth, BLOCK_DEPTH, LINE);
        let block_rows = even_step(rows.len(), BLOCK_AREA / block_depth, V::TILE_ROWS);
        let needs_scratch = !matches!(gemm.b, RightOperand::Packed(_));
        let scratch = workspace.scratch(if needs_scratch { block_depth * panel_width } else { 0 });
        for rows in pieces(rows, block_rows) {
            // An empty depth still takes one pass, for the epilogue.
            for steps in pieces(0..depth.max(1), block_depth) {
                let steps = steps.start..steps.end.min(depth);
                for columns in pieces(columns.clone(), panel_width) {
                    let (panel, b_stride) = panel::<V>(gemm.b, steps.clone(), columns.clone(), scratch);
                    let next_panel = panel.wrapping_add(depth * panel_width);
                    let ahead = panel_width.div_ceil(rows.len().div_ceil(V::TILE_ROWS)).min(LINE);
                    for (index, rows) in pieces(rows.clone(), V::TILE_ROWS).enumerate() {
                        let a = gemm.a.block(rows.clone(), steps.clone());
                        let tile = Tile {
                            shape: [rows.len(), columns.len()],
                            corner: [rows.start, columns.start],
                            depth: steps.len(),
                            a: a.data.as_ptr(),
                            a_strides: [a.row_stride, a.column_stride],
                            b: panel,
                            b_stride,
                            y: y.wrapping_add(rows.start * y_stride + columns.start),
                            y_stride,
                            resume: steps.start > 0,
                            epilogue: (steps.end == depth).then_some(&gemm.epilogue),
                            upcoming: if needs_scratch {
                                (panel, 0)
                            } else {
                                (next_panel.wrapping_add(index * ahead * steps.len()), ahead)
                            },
                        };
                        // SAFETY: the tile lies within this part, and its operands within `A` and the panel.
                        unsafe { tile.run::<V>() };
                    }
                }
            }
        }
    }
}

/// One panel of `B`, and the distance between its rows.
fn panel<V: Vector>(
    b: RightOperand<'_>,
    steps: Range<usize>,
    columns: Range<usize>,
    scratch: &mut [f32],
) -> (*const f32, usize) {
    let width = columns.len().next_multiple_of(V::LANES);
    match b {
        RightOperand::Packed(packed) => return (packed.panel(steps.start, columns.start, width).as_ptr(), width),
        RightOperand::Plain(matrix) => pack::<V>(matrix.block(steps, columns), scratch),
        RightOperand::Generated(source) => {
            let panel = &mut scratch[..steps.len() * width];
            if columns.len() < width {
                panel.fill(0.0);
            }
            source.fill(steps, columns, panel, width);
        }
    }
    (scratch.as_ptr(), width)
}

/// A multiple of `unit` that cuts `len` into the fewest pieces of about `limit` or less, all of similar size.
fn even_step(len: usize, limit: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(limit).max(1)).max(1).next_multiple_of(unit)
}

fn pieces(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start + step))
}
