//! Products of floats with weights that have 4 or 8 bits, and a scale for each block of the depth.
//!
//! The weights are unpacked in registers only. `A` is either taken as it is, or rounded to 8 bits block by block,
//! so that each block is a sum of integer dot products.

mod pack;
mod tile;

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::activation::activate;
use super::rows::Rows;
use super::simd::{IntegerKernel, Integers, Vector, across_lanes, inlined, lane_sum};
use super::tiling::{pieces, share, task_count};
use super::workspace::Disjoint;
use super::{Activation, Workspace};
pub use pack::{BlockWeights, PackedBlocks};
use tile::Tile;

/// The width of a panel, in vectors.
const VECTORS: usize = 2;
/// The rows of `A` that are prepared at once, and that each panel then serves.
const BLOCK_ROWS: usize = 64;
/// The multiply-adds below which handing work to another thread costs more than it saves.
const MIN_WORK_PER_TASK: usize = 1 << 18;

/// `activation(A·B + bias + residual)`. The number of threads does not change a bit of it.
#[derive(Clone, Copy, Debug)]
pub struct BlockGemm<'a> {
    /// Row-major.
    pub a: &'a [f32],
    pub b: &'a PackedBlocks,
    /// Whether each block of `A` may be rounded to 8 bits, which is faster.
    pub rounds: bool,
    /// Empty, or one value for each column.
    pub bias: &'a [f32],
    /// Empty, or stored like the result.
    pub residual: &'a [f32],
    pub activation: Activation,
}

impl BlockGemm<'_> {
    /// Writes the row-major result. Panics if the sizes do not fit together.
    pub fn run(&self, y: &mut [f32], workspace: &mut Workspace) {
        let [depth, columns] = self.b.shape;
        let (rows, panels) = (y.len() / columns, columns.div_ceil(self.b.layout.width));
        let fits = self.a.len() == rows * depth && [0, columns].contains(&self.bias.len());
        assert!(fits && [0, y.len()].contains(&self.residual.len()), "the operands of a product do not fit together");
        let tasks = task_count((rows.max(4) * columns).saturating_mul(depth), MIN_WORK_PER_TASK, workspace.threads());
        let [row_parts, column_parts] = if rows >= tasks * BLOCK_ROWS { [tasks, 1] } else { [1, tasks.min(panels)] };
        let y = &Disjoint::new(y);
        workspace.for_each(row_parts * column_parts, |task, workspace| {
            let (rows, panels) =
                (share(rows, task % row_parts, row_parts), share(panels, task / row_parts, column_parts));
            self.b.isa.dispatch_integers(Part { gemm: self, rows, panels, y, workspace });
        });
    }
}

/// A rectangle of the result, which one thread computes.
struct Part<'a> {
    gemm: &'a BlockGemm<'a>,
    rows: Range<usize>,
    panels: Range<usize>,
    y: &'a Disjoint<f32>,
    workspace: &'a mut Workspace,
}

impl IntegerKernel for Part<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Integers>(self) {
        let BlockGemm { a, b, rounds, bias, residual, activation } = *self.gemm;
        let ([depth, width], layout) = (b.shape, b.layout);
        let stride = tile::row_len(&layout, rounds);
        let prepared = self.workspace.scratch(BLOCK_ROWS.min(self.rows.len()) * stride);
        for block in pieces(self.rows, BLOCK_ROWS) {
            for (row, prepared) in block.clone().zip(prepared.chunks_exact_mut(stride)) {
                let values = &a[row * depth..][..depth];
                if rounds {
                    round_blocks::<I, I::Floats>(values, layout.block, prepared);
                } else {
                    prepared[..depth].copy_from_slice(values);
                    prepared[depth..].fill(0.0);
                }
            }
            let store = inlined!(|row: usize, panel: usize, sums: [I::Floats; VECTORS]| {
                for (column, mut sum) in (panel * layout.width..width).step_by(I::LANES).zip(sums) {
                    let (at, lanes) = (row * width + column, I::LANES.min(width - column));
                    if !bias.is_empty() {
                        sum = sum + I::Floats::load(&bias[column..]);
                    }
                    if !residual.is_empty() {
                        sum = sum + I::Floats::load(&residual[at..]);
                    }
                    // SAFETY: the elements lie within this part, and the tasks' parts do not overlap.
                    unsafe { sum.write_first(self.y.at(at), lanes) };
                }
            });
            // A lone row reads its panels as that many long streams. What is left over goes the usual way.
            let (height, first) = (tile::height::<I>(), self.panels.start);
            let apart = if block.len() == 1 { self.panels.len() / height } else { 0 };
            for panel in (first..first + apart).chain(first + apart * height..self.panels.end) {
                let (weights, is_spread) = (&b.words[panel * layout.len()..], panel < first + apart);
                for rows in pieces(block.clone(), height) {
                    let a = &prepared[(rows.start - block.start) * stride..][..rows.len() * stride];
                    let spread = if is_spread { apart * layout.len() } else { 0 };
                    let sums = Tile { a, rounds, weights, spread, layout: &layout }.run::<I>();
                    for (slot, &sums) in sums[..if is_spread { height } else { rows.len() }].iter().enumerate() {
                        let (row, panel) =
                            if is_spread { (rows.start, panel + slot * apart) } else { (rows.start + slot, panel) };
                        store(row, panel, sums);
                    }
                }
            }
            if activation != Activation::Identity {
                let columns = self.panels.start * layout.width..width.min(self.panels.end * layout.width);
                let corner = self.y.at(block.start * width + columns.start);
                // SAFETY: these are the elements that were just written.
                activate::<I::Floats>(activation, unsafe {
                    Rows::from_raw(corner, [block.len(), columns.len()], width)
                });
            }
        }
    }
}

/// Writes for each block its scale, the sum of its levels, and the signed levels themselves.
#[inline(always)]
fn round_blocks<I: Integers<Floats = V>, V: Vector>(values: &[f32], block: usize, prepared: &mut [f32]) {
    for (values, prepared) in values.chunks(block).zip(prepared.chunks_exact_mut(2 + block / 4)) {
        let (mut largest, mut poison, zero) = (V::splat(0.0), V::splat(0.0), V::splat(0.0));
        for piece in values.chunks(V::LANES) {
            // Rounding would hide NaN and infinities, so they go into the scale.
            (largest, poison) = (largest.at_least(V::load(piece).abs()), V::load(piece).mul_add(zero, poison));
        }
        let largest = across_lanes(largest, inlined!(|a: V, b: V| a.at_least(b))).to_array()[0];
        let (head, levels) = prepared.split_at_mut(2);
        if values.len() < block {
            levels.fill(0.0);
        }
        let (factor, mut sum) = (V::splat((127.0 / largest).min(f32::MAX)), poison);
        for (piece, levels) in values.chunks(V::LANES).zip(cast_slice_mut::<f32, u8>(levels).chunks_mut(V::LANES)) {
            let rounded = I::rounded(V::load(piece) * factor);
            sum = sum + rounded.to_floats();
            // SAFETY: a chunk is no longer than a vector.
            unsafe { rounded.write_bytes(levels.as_mut_ptr(), levels.len()) };
        }
        head.copy_from_slice(&[(largest / 127.0).max(1.0 / f32::MAX), lane_sum(sum)]);
    }
}
