//! Fourier transforms against the definition.

use std::f64::consts::TAU;

use super::*;
use crate::{Fourier, Signals};

#[test]
fn transforms_of_smooth_and_prime_lengths_agree_with_the_definition() {
    for (len, inverse) in [1, 2, 7, 12, 31, 37, 64, 74, 100].into_iter().zip([false, true].into_iter().cycle()) {
        let (count, values, window) = (18, random(2 * (len + 18), 1), random(len, 2));
        let bin = |signal: usize, bin: usize| {
            let term = |sample: usize| {
                let [re, im] = [0, 1].map(|part| f64::from(values[2 * (signal + sample) + part] * window[sample]));
                let (sin, cos) =
                    (TAU * (sample * bin) as f64 / len as f64 * if inverse { 1.0 } else { -1.0 }).sin_cos();
                [re * cos - im * sin, re * sin + im * cos]
            };
            [0, 1].map(|part| {
                (0..len).map(|sample| term(sample)[part]).sum::<f64>() / if inverse { len as f64 } else { 1.0 }
            })
        };
        let want: Vec<f64> = (0..count * len).flat_map(|at| bin(at / len, at % len)).collect();
        let tolerance = 1e-6 * want.iter().fold(0f64, |largest, x| largest.max(x.abs()));
        for mut workspace in workspaces() {
            let signals = Signals {
                values: &values,
                start: &|signal| 2 * signal,
                len,
                stride: 2,
                imaginary: Some(1),
                is_mirrored: false,
                window: &window,
            };
            let mut y = vec![f32::NAN; want.len()];
            Fourier::new(len).run(signals, inverse, &mut y, len, &mut workspace);
            assert!(
                y.iter().zip(&want).all(|(&got, &want)| is_close(got, want, tolerance)),
                "length {len} on {}",
                workspace.isa()
            );
        }
    }
}
