//! A borrowed matrix with any strides.

use std::ops::Range;

/// A view of a slice as a matrix: element `(i, j)` is at `i * row_stride + j * column_stride`.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    // The kernels rely on the constructors' check that every element lies within `data`.
    pub(super) data: &'a [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// A row-major matrix at the start of `data`. Panics if `data` is too short.
    pub fn new(data: &'a [f32], rows: usize, columns: usize) -> Self {
        Matrix::strided(data, [rows, columns], [columns, 1])
    }

    /// A matrix with any strides; a stride of zero broadcasts. Panics if `data` is too short.
    pub fn strided(data: &'a [f32], shape: [usize; 2], strides: [usize; 2]) -> Self {
        assert_fits(shape, strides, data.len());
        Matrix { data, rows: shape[0], columns: shape[1], row_stride: strides[0], column_stride: strides[1] }
    }

    /// The same elements with rows and columns swapped. Nothing is copied.
    pub fn transposed(self) -> Self {
        let Matrix { data, rows, columns, row_stride, column_stride } = self;
        Matrix { data, rows: columns, columns: rows, row_stride: column_stride, column_stride: row_stride }
    }

    /// Rows and columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows, self.columns]
    }

    pub(super) fn get(&self, row: usize, column: usize) -> f32 {
        self.data[row * self.row_stride + column * self.column_stride]
    }

    /// One row of a matrix whose rows are contiguous.
    #[inline(always)]
    pub(super) fn row(&self, row: usize) -> &'a [f32] {
        &self.data[row * self.row_stride..][..self.columns]
    }

    /// A part of the matrix.
    #[inline]
    pub(super) fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = rows.start * self.row_stride + columns.start * self.column_stride;
        Matrix { data: self.data.get(start..).unwrap_or_default(), rows: rows.len(), columns: columns.len(), ..self }
    }
}

/// Panics unless a matrix of this layout lies within `len` elements.
pub(super) fn assert_fits(shape: [usize; 2], strides: [usize; 2], len: usize) {
    if !shape.contains(&0) {
        let last = (shape[0] - 1).saturating_mul(strides[0]).saturating_add((shape[1] - 1).saturating_mul(strides[1]));
        assert!(last < len, "a {shape:?} matrix with strides {strides:?} does not fit {len} elements");
    }
}
