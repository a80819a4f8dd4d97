//! Copies between any two layouts: transposes, slices, broadcasts and concatenations are all this.

use bytemuck::{Pod, cast_slice, cast_slice_mut, try_cast_slice, try_cast_slice_mut};

use super::{Block, Walk};
use crate::Workspace;
use crate::simd::{Kernel, MAX_LANES, Vector, transpose};
use crate::workspace::Disjoint;

/// Shorter runs are copied faster by a loop than by a call.
const MIN_RUN: usize = 8;

impl Walk<2> {
    /// Copies elements of 1, 2, 4, 8 or 16 bytes, at any alignment.
    pub fn copy(&self, target: &mut [u8], source: &[u8], element_size: usize, workspace: &mut Workspace) {
        let is_transpose = self.columns.strides[0] == 1 && self.columns.strides[1] > 1 && self.rows.strides[1] == 1;
        if element_size == 4
            && is_transpose
            && self.rows.size.min(self.columns.size) > 2
            && let (Ok(target), Ok(source)) = (try_cast_slice_mut(target), try_cast_slice(source))
        {
            return self.transpose(target, source, workspace);
        }
        match element_size {
            1 => self.copy_as::<u8>(target, source, workspace),
            2 => self.copy_as::<[u8; 2]>(cast_slice_mut(target), cast_slice(source), workspace),
            4 => self.copy_as::<[u8; 4]>(cast_slice_mut(target), cast_slice(source), workspace),
            8 => self.copy_as::<[u8; 8]>(cast_slice_mut(target), cast_slice(source), workspace),
            16 => self.copy_as::<[u8; 16]>(cast_slice_mut(target), cast_slice(source), workspace),
            _ => panic!("no element has {element_size} bytes"),
        }
    }

    fn copy_as<T: Pod + Send + Sync>(&self, target: &mut [T], source: &[T], workspace: &mut Workspace) {
        if self.columns.size < MIN_RUN || !matches!(self.columns.strides, [1, 0 | 1]) {
            return self.map(target, source, workspace, |element| element);
        }
        let lens = [target.len(), source.len()];
        let target = Disjoint::new(target);
        self.for_each_block(lens, workspace, |block, _| {
            for [to, from] in (0..block.rows.size).map(|row| block.row(row)) {
                // SAFETY: the row lies within the target, and belongs to this block alone.
                let run = unsafe { std::slice::from_raw_parts_mut(target.at(to), block.columns.size) };
                match block.columns.strides[1] {
                    0 => run.fill(source[from]),
                    _ => run.copy_from_slice(&source[from..][..run.len()]),
                }
            }
        });
    }

    /// Moves bits only, so it serves any element of four bytes.
    fn transpose(&self, target: &mut [f32], source: &[f32], workspace: &mut Workspace) {
        let (lens, isa) = ([target.len(), source.len()], workspace.isa());
        let target = Disjoint::new(target);
        self.for_each_block(lens, workspace, |block, _| isa.dispatch(Transpose { block, target: &target, source }));
    }
}

/// A block of a walk over these two operands, whose columns are contiguous in the source and rows in the target.
struct Transpose<'a> {
    block: Block<2>,
    target: &'a Disjoint<f32>,
    source: &'a [f32],
}

impl Kernel for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Block { rows, columns, .. } = self.block;
        for row in (0..rows.size).step_by(V::LANES) {
            for column in (0..columns.size).step_by(V::LANES) {
                let (height, width) = (V::LANES.min(rows.size - row), V::LANES.min(columns.size - column));
                let [to, from] = columns.advance(self.block.row(row), column);
                let mut square = [V::splat(0.0); MAX_LANES];
                for (lane, vector) in square[..V::LANES].iter_mut().enumerate() {
                    if lane < width {
                        // SAFETY: this part of a column lies within the block.
                        *vector = unsafe {
                            V::read_first(self.source.as_ptr().add(from + lane * columns.strides[1]), height)
                        };
                    }
                }
                for (lane, vector) in transpose(square)[..V::LANES].iter().enumerate() {
                    if lane < height {
                        // SAFETY: this part of a row lies within the block, which no other thread writes.
                        unsafe { vector.write_first(self.target.at(to + lane * rows.strides[0]), width) };
                    }
                }
            }
        }
    }
}
