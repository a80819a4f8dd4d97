//! Lays `B` out as panels: strips as wide as a tile, whose rows follow one another in memory.

use crate::Matrix;
use crate::buffer::Buffer;
use crate::simd::{Isa, Kernel, MAX_LANES, Vector, transpose};
use crate::tiling::{Panels, TileShape};

/// A constant `B`, rearranged once into the order in which a product reads it.
#[derive(Debug)]
pub struct PackedMatrix {
    /// The panels, each with all K rows. The last one's width is rounded up to whole vectors.
    values: Buffer,
    shape: [usize; 2],
    isa: Isa,
}

impl PackedMatrix {
    /// Copies a K×N matrix into the layout of an instruction set.
    pub fn new(matrix: Matrix<'_>, isa: Isa) -> PackedMatrix {
        let [depth, columns] = matrix.shape();
        let tile = TileShape::of(isa);
        let mut values = Buffer::zeroed(depth.saturating_mul(columns.next_multiple_of(tile.lanes)));
        let panels = Panels::new(columns, tile);
        let count = if depth > 0 { panels.count() } else { 0 };
        for index in 0..count {
            let columns = panels.columns(index..index + 1);
            isa.dispatch(Pack { panel: &mut values[columns.start * depth..], block: matrix.block(0..depth, columns) });
        }
        PackedMatrix { values, shape: [depth, columns], isa }
    }

    /// K and N.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The instruction set that it was packed for.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The panel that starts at `column` and is `width` wide, from `row` on.
    #[inline]
    pub(super) fn panel(&self, row: usize, column: usize, width: usize) -> &[f32] {
        &self.values[column * self.shape[0] + row * width..]
    }
}

struct Pack<'a> {
    block: Matrix<'a>,
    panel: &'a mut [f32],
}

impl Kernel for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        pack::<V>(self.block, self.panel);
    }
}

/// Copies a block to `panel` row by row, padding each row with zeros to whole vectors.
pub(super) fn pack<V: Vector>(block: Matrix<'_>, panel: &mut [f32]) {
    if block.rows == 0 || block.columns == 0 {
        return;
    }
    let width = block.columns.next_multiple_of(V::LANES);
    let panel = &mut panel[..block.rows * width];
    V::outlined(
        #[inline(always)]
        move || match (block.row_stride, block.column_stride) {
            (_, 1) => copy_rows::<V>(block, panel, width),
            (1, _) => transpose_columns::<V>(block, panel, width),
            _ => gather(block, panel, width),
        },
    );
}

#[inline(always)]
fn copy_rows<V: Vector>(block: Matrix<'_>, panel: &mut [f32], width: usize) {
    for (row, target) in panel.chunks_exact_mut(width).enumerate() {
        let source = block.row(row);
        let whole = block.columns / V::LANES * V::LANES;
        for (source, target) in source.chunks_exact(V::LANES).zip(target.chunks_exact_mut(V::LANES)) {
            V::load(source).store(target);
        }
        if whole < width {
            V::load(&source[whole..]).store(&mut target[whole..]);
        }
    }
}

/// Packs a block whose columns are contiguous, one square of vectors at a time.
#[inline(always)]
fn transpose_columns<V: Vector>(block: Matrix<'_>, panel: &mut [f32], width: usize) {
    for column in (0..block.columns).step_by(V::LANES) {
        for row in (0..block.rows).step_by(V::LANES) {
            let height = V::LANES.min(block.rows - row);
            let mut square = [V::splat(0.0); MAX_LANES];
            for (lane, vector) in square[..V::LANES].iter_mut().enumerate() {
                if column + lane < block.columns {
                    // SAFETY: these `height` elements of one column lie within the block.
                    *vector = unsafe {
                        V::read_first(block.data.as_ptr().add((column + lane) * block.column_stride + row), height)
                    };
                }
            }
            for (lane, vector) in transpose(square)[..V::LANES].iter().enumerate() {
                if lane < height {
                    // SAFETY: the panel has `block.rows` rows of `width`, which is a multiple of the lanes.
                    unsafe { vector.write(panel.as_mut_ptr().add((row + lane) * width + column)) };
                }
            }
        }
    }
}

fn gather(block: Matrix<'_>, panel: &mut [f32], width: usize) {
    for (row, target) in panel.chunks_exact_mut(width).enumerate() {
        for (column, value) in target.iter_mut().enumerate() {
            *value = if column < block.columns { block.get(row, column) } else { 0.0 };
        }
    }
}
