//! Lays weights out as panels: strips as wide as a tile, in which each lane holds four steps of the depth.

use std::ops::{Deref, DerefMut, Range};

use bytemuck::{cast_slice, cast_slice_mut};

use super::{DEPTH_UNIT, QUAD};
use crate::Isa;
use crate::buffer::Buffer;
use crate::matrix::assert_fits;
use crate::simd::inlined;
use crate::tiling::{Panels, TileShape};

/// A K×N matrix of levels with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Levels<'a> {
    pub bytes: &'a [u8],
    pub shape: [usize; 2],
    pub strides: [usize; 2],
    pub signed: bool,
    /// None, one for all columns, or one for each. They are stored like the levels.
    pub zeros: &'a [u8],
}

impl Levels<'_> {
    /// The bits to flip in a level so that it is signed, and in the same order.
    pub(super) fn flip(&self) -> u8 {
        if self.signed { 0 } else { 0x80 }
    }

    /// A level, made signed.
    pub(super) fn get(&self, row: usize, column: usize) -> i8 {
        (self.bytes[row * self.strides[0] + column * self.strides[1]] ^ self.flip()).cast_signed()
    }

    /// A column's zero point, made signed.
    pub(super) fn zero(&self, column: usize) -> i8 {
        let stored = if self.zeros.len() > 1 { self.zeros[column] } else { self.zeros.first().map_or(0, |&zero| zero) };
        (stored ^ self.flip()).cast_signed()
    }

    /// Four steps of the depth for some columns, with zeros beyond the last step.
    #[inline(always)]
    fn write_quads(&self, first_row: usize, columns: Range<usize>, quads: &mut [u32]) {
        let ([down, across], flip) = (self.strides, u32::from_le_bytes([self.flip(); QUAD]));
        let (bytes, quads) = (&self.bytes[first_row * down + columns.start * across..], &mut quads[..columns.len()]);
        let rows = QUAD.min(self.shape[0] - first_row);
        if rows == QUAD && across == 1 {
            let [a, b, c, d] = [0, 1, 2, 3].map(|row| &bytes[row * down..][..quads.len()]);
            for (column, quad) in quads.iter_mut().enumerate() {
                *quad = u32::from_le_bytes([a[column], b[column], c[column], d[column]]) ^ flip;
            }
        } else if rows == QUAD && down == 1 {
            for (column, quad) in quads.iter_mut().enumerate() {
                *quad = bytemuck::pod_read_unaligned::<u32>(&bytes[column * across..][..QUAD]) ^ flip;
            }
        } else {
            for (column, quad) in columns.zip(quads) {
                let byte = |row| if row < rows { self.get(first_row + row, column).cast_unsigned() } else { 0 };
                *quad = u32::from_le_bytes(std::array::from_fn(byte));
            }
        }
    }
}

/// The right operand of an integer product, in the order in which that reads it.
#[derive(Clone, Copy, Debug)]
pub struct PackedLevels<S = Buffer> {
    /// The sum of each column, the zero point of each column, and then the panels. All are `i32`.
    storage: S,
    pub(super) shape: [usize; 2],
    pub(super) isa: Isa,
    pub(super) has_zeros: bool,
}

impl PackedLevels {
    /// `None` if memory runs out.
    pub fn new(levels: Levels<'_>, isa: Isa) -> Option<PackedLevels> {
        Some(PackedLevels::within(Buffer::try_zeroed(PackedLevels::len(levels.shape, isa))?, levels, isa))
    }

    /// The floats of storage that a K×N matrix needs.
    pub fn len([depth, columns]: [usize; 2], isa: Isa) -> usize {
        (2 + quads_in(depth)).saturating_mul(columns.next_multiple_of(TileShape::of_integers(isa).lanes))
    }
}

impl<S: DerefMut<Target = [f32]>> PackedLevels<S> {
    /// Packs into storage of at least [`len`](PackedLevels::len) floats.
    pub fn within(mut storage: S, levels: Levels<'_>, isa: Isa) -> PackedLevels<S> {
        let has_zeros = pack(levels, cast_slice_mut(&mut storage), isa);
        PackedLevels { storage, shape: levels.shape, isa, has_zeros }
    }
}

impl<S: Deref<Target = [f32]>> PackedLevels<S> {
    pub fn borrowed(&self) -> PackedLevels<&[f32]> {
        PackedLevels { storage: &self.storage, shape: self.shape, isa: self.isa, has_zeros: self.has_zeros }
    }
}

impl<'a> PackedLevels<&'a [f32]> {
    /// The sums, the zero points and the panel of some columns, which must be those of one panel.
    #[inline(always)]
    pub(super) fn panel(&self, columns: &Range<usize>, lanes: usize) -> [&'a [i32]; 3] {
        let (words, quads) = (cast_slice::<f32, i32>(self.storage), quads_in(self.shape[0]));
        let (padded, width) = (self.shape[1].next_multiple_of(lanes), columns.len().next_multiple_of(lanes));
        let panel = &words[2 * padded + columns.start * quads..][..width * quads];
        [&words[columns.clone()], &words[padded..][columns.clone()], panel]
    }
}

/// Returns whether any zero point is not zero.
fn pack(levels: Levels<'_>, words: &mut [u32], isa: Isa) -> bool {
    assert_fits(levels.shape, levels.strides, levels.bytes.len());
    let ([depth, columns], tile) = (levels.shape, TileShape::of_integers(isa));
    let (padded, quads, panels) = (columns.next_multiple_of(tile.lanes), quads_in(depth), Panels::new(columns, tile));
    let (head, body) = words.split_at_mut(2 * padded);
    let (sums, zeros) = cast_slice_mut::<u32, i32>(head).split_at_mut(padded);
    sums.fill(0);
    (0..columns).for_each(|column| zeros[column] = levels.zero(column).into());
    isa.vectorized(inlined!(|| for index in 0..panels.count() {
        let columns = panels.columns(index..index + 1);
        let width = columns.len().next_multiple_of(tile.lanes);
        for (step, row) in body[columns.start * quads..][..width * quads].chunks_exact_mut(width).enumerate() {
            if QUAD * step >= depth {
                row.fill(0);
                continue;
            }
            levels.write_quads(QUAD * step, columns.clone(), row);
            for (sum, &quad) in sums[columns.clone()].iter_mut().zip(&*row) {
                let byte = |shift: u32| (quad << shift).cast_signed() >> 24;
                *sum = sum.wrapping_add(byte(0) + byte(8) + byte(16) + byte(24));
            }
        }
    }));
    zeros[..columns].iter().any(|&zero| zero != 0)
}

/// The rows of a panel.
#[inline(always)]
fn quads_in(depth: usize) -> usize {
    depth.next_multiple_of(DEPTH_UNIT) / QUAD
}
