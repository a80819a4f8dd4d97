//! Det.

use crate::ops::compute::support::*;

pub(in crate::ops) const OPS: &[Op] = &[Op::new("Det", 11).infer(infer).evaluate(evaluate)];

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let x = call.input(0)?;
    match x.shape.as_deref() {
        None => Ok(vec![x.without_content()]),
        Some([batch @ .., rows, columns]) => same_size(rows, columns).map(|_| vec![shaped(x.dtype, batch.to_vec())]),
        Some(_) => Err(invalid!("the input holds no matrices")),
    }
}

fn evaluate(call: &Call) -> Result<Vec<Tensor>> {
    let (x, (_, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let (size, mut results) = (x.shape()[x.rank() - 1], filled(&shape, 1.0)?);
    spend(&[x.len(), size])?;
    for (result, matrix) in results.iter_mut().zip(floats(x)?.chunks_mut((size * size).max(1))) {
        *result = determinant(matrix.chunks_mut(size).collect());
    }
    float_outputs(call, [results])
}

/// Gaussian elimination with partial pivoting.
fn determinant(mut rows: Vec<&mut [f64]>) -> f64 {
    let mut product = 1.0;
    for column in 0..rows.len() {
        let best = (column..rows.len()).max_by(|&a, &b| rows[a][column].abs().total_cmp(&rows[b][column].abs()));
        if let Some(best) = best.filter(|&best| best != column) {
            rows.swap(best, column);
            product = -product;
        }
        let (done, rest) = rows.split_at_mut(column + 1);
        let pivot = &done[column][column..];
        product *= pivot[0];
        for row in rest.iter_mut().filter(|_| pivot[0] != 0.0) {
            let factor = row[column] / pivot[0];
            row[column..].iter_mut().zip(pivot).for_each(|(x, pivot)| *x -= factor * pivot);
        }
    }
    product
}
