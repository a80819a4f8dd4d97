//! The three matrices of Toom and Cook's method along one axis.

use ndarray::linalg::kron;
use ndarray::{Array2, array};

use crate::rewrite::Match;
use crate::tensor::Tensor;

/// Where the polynomials are evaluated, besides at infinity. Small numbers and their reciprocals lose the fewest digits.
const FINITE_POINTS: [f64; 7] = [0.0, 1.0, -1.0, 0.5, -2.0, 2.0, -0.5];

pub(super) const MOST_POINTS: usize = FINITE_POINTS.len() + 1;

/// Computes `outputs` results of a filter of `taps` weights, from as many inputs as it has points.
pub(super) struct Transform {
    pub outputs: usize,
    pub taps: usize,
    /// `Bᵀ`, of points by inputs.
    pub of_input: Array2<f64>,
    /// `G`, of points by taps.
    of_weights: Array2<f64>,
    /// `Aᵀ`, of outputs by points.
    pub of_output: Array2<f64>,
}

impl Transform {
    pub fn new(outputs: usize, taps: usize) -> Transform {
        let count = outputs + taps - 1;
        let finite = &FINITE_POINTS[..count - 1];
        let others =
            |point: usize| finite.iter().enumerate().filter(move |&(at, _)| at != point).map(|(_, &root)| root);
        // At infinity, a polynomial's value is its leading coefficient.
        let power = |point: usize, degree: usize, terms: usize| match finite.get(point) {
            Some(point) => point.powi(degree as i32),
            None => f64::from(degree + 1 == terms),
        };
        // Lagrange's denominators go to the weights, which leaves the other two matrices exact in float32.
        let denominator =
            |point: usize| finite.get(point).map_or(1.0, |at| others(point).map(|root| at - root).product());
        Transform {
            outputs,
            taps,
            of_input: Array2::from_shape_fn((count, count), |(point, degree)| coefficient(others(point), degree)),
            of_weights: Array2::from_shape_fn((count, taps), |(point, tap)| {
                power(point, tap, taps) / denominator(point)
            }),
            of_output: Array2::from_shape_fn((outputs, count), |(output, point)| power(point, output, outputs)),
        }
    }

    pub fn points(&self) -> usize {
        self.outputs + self.taps - 1
    }

    /// The point whose product reaches every output of the tile with the factor 1.
    pub fn point_of_one(&self) -> usize {
        usize::from(self.points() > 1)
    }
}

/// One coefficient of the monic polynomial with these roots.
fn coefficient(roots: impl Iterator<Item = f64>, degree: usize) -> f64 {
    let mut coefficients = [0.0; MOST_POINTS];
    coefficients[0] = 1.0;
    for root in roots {
        let mut lower = 0.0;
        for coefficient in &mut coefficients {
            (*coefficient, lower) = (lower - root * *coefficient, *coefficient);
        }
    }
    coefficients[degree]
}

/// The matrix that applies one transform along every axis of a flattened tile.
pub(super) fn of_tile(transforms: &[Transform], matrix: fn(&Transform) -> &Array2<f64>) -> Array2<f64> {
    transforms.iter().fold(array![[1.0]], |product, transform| kron(&product, matrix(transform)))
}

pub(super) fn as_tensor(matrix: &Array2<f64>) -> Tensor {
    Tensor::from_array(&matrix.mapv(|value| value as f32))
}

/// For each point, its matrix of channels by features, given the weights as `[taps..., channels, features]`.
pub(super) fn weights(by_tap: &Tensor, transforms: &[Transform]) -> Match<Vec<Vec<f32>>> {
    let (factors, values) = (of_tile(transforms, |transform| &transform.of_weights), by_tap.values::<f32>()?);
    let pairs = values.len() / factors.ncols();
    let at_point = |factors: ndarray::ArrayView1<f64>| {
        let mut sums = vec![0.0; pairs];
        for (factor, tap) in factors.iter().zip(values.chunks(pairs)).filter(|(factor, _)| **factor != 0.0) {
            sums.iter_mut().zip(tap).for_each(|(sum, &weight)| *sum += factor * f64::from(weight));
        }
        sums.into_iter().map(|sum| sum as f32).collect()
    };
    Ok(factors.rows().into_iter().map(at_point).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_output_gets_exactly_the_products_of_its_window() {
        for (outputs, taps) in
            (1..=5).flat_map(|outputs| (1..=MOST_POINTS + 1 - outputs).map(move |taps| (outputs, taps)))
        {
            let t = Transform::new(outputs, taps);
            for (output, tap, input) in ndarray::indices((outputs, taps, t.points())) {
                let term = |p: usize| t.of_output[[output, p]] * t.of_weights[[p, tap]] * t.of_input[[p, input]];
                let factor: f64 = (0..t.points()).map(term).sum();
                assert!((factor - f64::from(input == output + tap)).abs() < 1e-12, "F({outputs}, {taps})");
            }
        }
    }
}
