use proptest::prelude::*;

use super::{is_close, random};
use crate::{Isa, Normalization};

fn naive(normalization: Normalization<'_>, row: &[f32]) -> Vec<f64> {
    let row = || row.iter().map(|&x| f64::from(x));
    let max = row().fold(f64::NEG_INFINITY, f64::max);
    let log_sum = row().map(|x| (x - max).exp()).sum::<f64>().ln();
    let standardized = |centre: f64, scale: &[f32], bias: Option<&[f32]>, epsilon: f32| {
        let variance = row().map(|x| (x - centre).powi(2)).sum::<f64>() / row().len() as f64;
        let deviation = (variance + f64::from(epsilon)).sqrt();
        let shift = |at: usize| bias.map_or(0.0, |bias| f64::from(bias[at]));
        row().enumerate().map(|(at, x)| (x - centre) / deviation * f64::from(scale[at]) + shift(at)).collect()
    };
    match normalization {
        Normalization::Softmax => row().map(|x| (x - max - log_sum).exp()).collect(),
        Normalization::LogSoftmax => row().map(|x| x - max - log_sum).collect(),
        Normalization::Layer { scale, bias, epsilon } => {
            standardized(row().sum::<f64>() / row().len() as f64, scale, bias, epsilon)
        }
        Normalization::RootMeanSquare { scale, epsilon } => standardized(0.0, scale, None, epsilon),
    }
}

fn check(input: &[f32], row_len: usize, tolerance: f64) {
    let (scale, bias) = (&random(row_len, 1), &random(row_len, 2));
    for normalization in [
        Normalization::Softmax,
        Normalization::LogSoftmax,
        Normalization::Layer { scale, bias: Some(bias), epsilon: 0.01 },
        Normalization::Layer { scale, bias: None, epsilon: 0.01 },
        Normalization::RootMeanSquare { scale, epsilon: 0.01 },
    ] {
        let wants: Vec<f64> = input.chunks(row_len).flat_map(|row| naive(normalization, row)).collect();
        let floor = if matches!(normalization, Normalization::Softmax) { 1e-30 } else { 1.0 };
        for isa in Isa::available() {
            let (mut apart, mut in_place) = (vec![0.0; input.len()], input.to_vec());
            normalization.apply(input, &mut apart, row_len, isa);
            normalization.apply_in_place(&mut in_place, row_len, isa);
            for (&got, &want) in apart.iter().zip(&wants).chain(in_place.iter().zip(&wants)) {
                assert!(
                    is_close(got, want, tolerance * (floor + want.abs())),
                    "{normalization:?} on {isa}: {got}, not {want}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn rows_of_any_length(rows in 0..4usize, row_len in 1..150usize, reach in 0.1..8f32, seed: u64) {
        check(&random(rows * row_len, seed).iter().map(|x| x * reach).collect::<Vec<_>>(), row_len, 1e-5);
    }
}

#[test]
fn a_large_mean_neither_overflows_nor_cancels() {
    for mean in [-1000.0, 1000.0] {
        check(&random(77, 3).iter().map(|x| x + mean).collect::<Vec<_>>(), 77, 1e-3);
    }
}

#[test]
fn special_values_spoil_their_own_row_only() {
    for special in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        for at in [0, 17, 66] {
            let mut input = random(2 * 67, 4);
            input[at] = special;
            check(&input, 67, 1e-5);
        }
        check(&[special; 5], 5, 0.0);
    }
}

#[test]
fn rows_may_be_empty() {
    let mut untouched = [7.0];
    Normalization::Softmax.apply_in_place(&mut untouched[..0], 0, Isa::detect());
    assert_eq!(untouched, [7.0]);
}

#[test]
#[should_panic = "5 values are not rows of 2"]
fn a_partial_row_is_refused() {
    Normalization::Softmax.apply_in_place(&mut [0.0; 5], 2, Isa::detect());
}

#[test]
fn a_confident_prediction_keeps_its_small_loss() {
    for isa in Isa::available() {
        let mut row = [0.0, -20.0];
        Normalization::LogSoftmax.apply_in_place(&mut row, 2, isa);
        assert!(is_close(row[0], -(-20f64).exp(), 1e-14), "{isa}: {row:?}");
    }
}

mod small {
    #[test]
    fn rows_that_end_in_a_partial_vector() {
        super::check(&super::random(2 * 5, 1), 5, 1e-5);
    }
}
