//! What happens to a tile of finished sums on its way to memory.

use crate::activation::activate;
use crate::rows::Rows;
use crate::simd::{Vector, inlined, unrolled};
use crate::{Activation, Matrix};

/// A bias, broadcast to the M×N result.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Bias<'a> {
    /// One value for every element.
    Scalar(&'a f32),
    /// M values, one for each row.
    PerRow(&'a [f32]),
    /// N values, one for each column.
    PerColumn(&'a [f32]),
    /// M×N values, row by row.
    Full(&'a [f32]),
}

impl<'a> Bias<'a> {
    /// The bias that a tensor of this shape means for an M×N result, or `None` if it does not broadcast to that.
    pub fn from_shape(values: &'a [f32], shape: &[usize], [m, n]: [usize; 2]) -> Option<Self> {
        let (rows, columns) = match *shape {
            [] => (1, 1),
            [columns] => (1, columns),
            [rows, columns] => (rows, columns),
            _ => return None,
        };
        match (rows, columns) {
            _ if rows.checked_mul(columns) != Some(values.len()) => None,
            (1, 1) => Some(Bias::Scalar(&values[0])),
            (1, _) if columns == n => Some(Bias::PerColumn(values)),
            (_, 1) if rows == m => Some(Bias::PerRow(values)),
            _ => (rows == m && columns == n).then_some(Bias::Full(values)),
        }
    }

    pub(super) fn broadcast(self, [rows, columns]: [usize; 2]) -> Matrix<'a> {
        let (values, len, strides) = match self {
            Bias::Scalar(value) => (std::slice::from_ref(value), 1, [0, 0]),
            Bias::PerRow(values) => (values, rows, [1, 0]),
            Bias::PerColumn(values) => (values, columns, [0, 1]),
            Bias::Full(values) => (values, rows * columns, [columns, 1]),
        };
        assert_eq!(values.len(), len, "a bias does not match the product's shape");
        Matrix::strided(values, [rows, columns], strides)
    }
}

/// The steps after the product. Both matrices have the result's shape, and rows that are contiguous or constant.
#[derive(Clone, Copy)]
pub(super) struct Epilogue<'a> {
    pub alpha: f32,
    pub beta: f32,
    pub bias: Option<Matrix<'a>>,
    pub residual: Option<Matrix<'a>>,
    pub activation: Activation,
}

/// A tile of sums in registers. Its last vector has only `last_lanes` columns within the result.
pub(super) struct Sums<V, const ROWS: usize, const VECTORS: usize> {
    pub values: [[V; VECTORS]; ROWS],
    pub last_lanes: usize,
}

impl<V: Vector, const ROWS: usize, const VECTORS: usize> Sums<V, ROWS, VECTORS> {
    /// Adds `scale` times a tile in memory.
    ///
    /// # Safety
    /// The tile, whose rows are `stride` apart, must be readable at `source`.
    #[inline(always)]
    pub unsafe fn add_rows(&mut self, source: *const f32, stride: usize, scale: V) {
        unrolled!(row in ROWS => for vector in 0..VECTORS {
            // SAFETY: the caller vouches for the tile, and the last vector stops at its edge.
            let addend = unsafe {
                let at = source.add(row * stride + vector * V::LANES);
                if vector + 1 < VECTORS { V::read(at) } else { V::read_first(at, self.last_lanes) }
            };
            self.values[row][vector] = addend.mul_add(scale, self.values[row][vector]);
        });
    }

    /// Adds `scale` times the tile of `matrix` that starts at `corner`.
    ///
    /// # Safety
    /// The tile must lie within the matrix, whose rows must be contiguous or constant.
    #[inline(always)]
    unsafe fn add_matrix(&mut self, matrix: &Matrix<'_>, corner: [usize; 2], scale: f32) {
        let (stride, scale) = (matrix.row_stride, V::splat(scale));
        // SAFETY: the caller vouches that the tile lies within the matrix.
        unsafe {
            let source = matrix.data.as_ptr().add(corner[0] * stride + corner[1] * matrix.column_stride);
            if matrix.column_stride != 0 {
                return self.add_rows(source, stride, scale);
            }
            for row in 0..ROWS {
                let addend = V::splat(*source.add(row * stride));
                for sum in &mut self.values[row] {
                    *sum = addend.mul_add(scale, *sum);
                }
            }
        }
    }

    /// # Safety
    /// The tile, whose rows are `stride` apart, must be writable at `target`.
    #[inline(always)]
    pub unsafe fn store(&self, target: *mut f32, stride: usize) {
        unrolled!(row in ROWS => for vector in 0..VECTORS {
            // SAFETY: the caller vouches for the tile, and the last vector stops at its edge.
            unsafe {
                let (sum, at) = (self.values[row][vector], target.add(row * stride + vector * V::LANES));
                if vector + 1 < VECTORS { sum.write(at) } else { sum.write_first(at, self.last_lanes) }
            }
        });
    }

    #[inline(always)]
    fn map(&mut self, function: impl Fn(V) -> V) {
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                self.values[row][vector] = function(self.values[row][vector]);
            }
        }
    }
}

impl Epilogue<'_> {
    pub const NONE: Self =
        Epilogue { alpha: 1.0, beta: 1.0, bias: None, residual: None, activation: Activation::Identity };

    /// Finishes and stores the tile of the result that starts at `corner`.
    ///
    /// # Safety
    /// The tile must lie within the result, and be writable at `target` with rows `stride` apart.
    #[inline(always)]
    pub unsafe fn finish<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: Sums<V, ROWS, VECTORS>,
        corner: [usize; 2],
        target: *mut f32,
        stride: usize,
    ) {
        if self.alpha != 1.0 {
            sums.map(inlined!(|sum: V| sum * V::splat(self.alpha)));
        }
        for (addend, scale) in [(&self.bias, self.beta), (&self.residual, 1.0)] {
            if let Some(addend) = addend
                && scale != 0.0
            {
                // SAFETY: both addends have the result's shape, and rows that are contiguous or constant.
                unsafe { sums.add_matrix(addend, corner, scale) };
            }
        }
        let clamp = self.activation.as_clamp();
        if let Some((low, high)) = clamp
            && !matches!(self.activation, Activation::Identity)
        {
            sums.map(inlined!(|sum: V| sum.at_least(V::splat(low)).at_most(V::splat(high))));
        }
        // SAFETY: the caller vouches for the tile.
        unsafe {
            sums.store(target, stride);
            // The other functions need more registers than the tile leaves, so they read it back from the L1 cache.
            if clamp.is_none() {
                let columns = (VECTORS - 1) * V::LANES + sums.last_lanes;
                activate::<V>(self.activation, Rows::from_raw(target, [ROWS, columns], stride));
            }
        }
    }
}
