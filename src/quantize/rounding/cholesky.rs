//! A Gram matrix and its Cholesky factor, in blocks, so that nearly all of the work is matrix products.

use crate::error::Result;
use crate::kernels::{Gemm, Matrix, Workspace};
use crate::support::interrupt;

/// The rows of a Gram matrix that one product computes.
const BAND: usize = 256;

/// The columns that are factored without the kernels.
const PANEL: usize = 48;

/// The lower triangle of `XᵀX / rows`, in a square matrix. What lies above the diagonal is arbitrary.
pub(super) fn gram(x: &[f32], size: usize, workspace: &mut Workspace) -> Result<Vec<f32>> {
    let (rows, mut gram) = (x.len() / size, vec![0.0; size * size]);
    for first in (0..size).step_by(BAND) {
        interrupt::check()?;
        let end = size.min(first + BAND);
        let band = Matrix::strided(&x[first..], [end - first, rows], [1, size]);
        let product = Gemm::new(band, Matrix::strided(x, [rows, end], [size, 1])).alpha((rows as f32).recip());
        product.run_strided(&mut gram[first * size..], size, workspace);
    }
    Ok(gram)
}

/// Replaces the lower triangle of a positive definite matrix by `L`, where the matrix is `LLᵀ`.
///
/// No pivot is taken to be less than its `floors`, so rounding errors cannot make the factorization fail.
pub(super) fn factor(matrix: &mut [f32], floors: &[f32], workspace: &mut Workspace) -> Result<()> {
    let size = floors.len();
    let mut panel = vec![0.0; size * PANEL.min(size)];
    for first in (0..size).step_by(PANEL) {
        interrupt::check()?;
        let (width, height) = (PANEL.min(size - first), size - first);
        let part = |column: usize, shape| Matrix::strided(&matrix[first * size + column..], shape, [size, 1]);
        let factored = Gemm::new(part(0, [height, first]), part(0, [width, first]).transposed());
        factored.alpha(-1.0).residual(part(first, [height, width])).run(&mut panel, workspace);

        let (corner, below) = panel.split_at(width * width);
        let corner = factor_small(corner, &floors[first..first + width]);
        for (row, values) in corner.chunks(width).enumerate() {
            (0..=row).for_each(|column| matrix[(first + row) * size + first + column] = values[column] as f32);
        }
        if height > width {
            let inverse = invert_lower(&corner, width);
            let inverse = Matrix::new(&inverse, width, width).transposed();
            let solved = Gemm::new(Matrix::new(below, height - width, width), inverse);
            solved.run_strided(&mut matrix[(first + width) * size + first..], size, workspace);
        }
    }
    Ok(())
}

fn factor_small(matrix: &[f32], floors: &[f32]) -> Vec<f64> {
    let size = floors.len();
    let mut lower = vec![0.0_f64; size * size];
    for row in 0..size {
        for column in 0..=row {
            let known: f64 = (0..column).map(|at| lower[row * size + at] * lower[column * size + at]).sum();
            let rest = f64::from(matrix[row * size + column]) - known;
            lower[row * size + column] =
                if row == column { rest.max(floors[row].into()).sqrt() } else { rest / lower[column * size + column] };
        }
    }
    lower
}

fn invert_lower(lower: &[f64], size: usize) -> Vec<f32> {
    let mut inverse = vec![0.0_f64; size * size];
    for row in 0..size {
        for column in 0..=row {
            let known: f64 = (column..row).map(|at| lower[row * size + at] * inverse[at * size + column]).sum();
            inverse[row * size + column] = (f64::from(u8::from(row == column)) - known) / lower[row * size + row];
        }
    }
    inverse.into_iter().map(|value| value as f32).collect()
}
