use std::sync::Arc;

use proptest::prelude::*;

use super::{is_close, random};
use crate::{Axis, Isa, Pool, Pooling, ThreadPool, Workspace};

/// One element of the result, straight from the definition.
fn naive(pooling: &Pooling, x: &[f32], index: usize) -> f64 {
    let Pooling { pool, channels, axes: [rows, columns] } = *pooling;
    let (pixel, channel) = (index / channels, index % channels);
    let (line, column) = (pixel / columns.output, pixel % columns.output);
    let positions = |axis: Axis, window: usize| {
        (0..axis.taps).map(move |tap| (window * axis.stride + tap * axis.dilation) as isize - axis.pad)
    };
    let present = |axis: Axis, window| {
        positions(axis, window).filter_map(move |at| usize::try_from(at).ok().filter(|&at| at < axis.input))
    };
    let element = |row: usize, column: usize| {
        f64::from(x[((line / rows.output * rows.input + row) * columns.input + column) * channels + channel])
    };
    let values: Vec<f64> = present(rows, line % rows.output)
        .flat_map(|row| present(columns, column).map(move |column| element(row, column)))
        .collect();
    let padded =
        |axis: Axis, window, after| positions(axis, window).filter(|&at| at < (axis.input + after) as isize).count();
    match pool {
        Pool::Max => values.into_iter().fold(f64::NAN, f64::max),
        Pool::Average => values.iter().sum::<f64>() / values.len() as f64,
        Pool::PaddedAverage { after } => {
            let count = padded(rows, line % rows.output, after[0]) * padded(columns, column, after[1]);
            values.iter().sum::<f64>() / count as f64
        }
    }
}

fn check(pooling: Pooling, batch: usize, threads: usize, special: Option<f32>) {
    let [rows, columns] = pooling.axes;
    let mut x = random(batch * rows.input * columns.input * pooling.channels, 1);
    if let Some(special) = special {
        x.iter_mut().filter(|x| **x > 0.0).for_each(|x| *x = special);
    }
    let pool = Arc::new(ThreadPool::new(threads));
    let wanted: Vec<f64> =
        (0..batch * rows.output * columns.output * pooling.channels).map(|index| naive(&pooling, &x, index)).collect();
    for isa in Isa::available() {
        let mut y = vec![7.0; wanted.len()];
        pooling.run(&x, &mut y, &mut Workspace::new().with_isa(isa).with_pool(pool.clone()));
        for (index, (&got, &want)) in y.iter().zip(&wanted).enumerate() {
            assert!(is_close(got, want, 1e-6), "element {index} is {got}, not {want}, on {isa}: {pooling:?}");
        }
    }
}

fn axis() -> impl Strategy<Value = Axis> {
    (1..9usize, 1..6usize, 1..4usize, 1..4usize, 1..3usize, 0..3isize)
        .prop_map(|(input, output, taps, stride, dilation, pad)| Axis { input, output, taps, stride, dilation, pad })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn pools_match_the_definition(
        pool in prop_oneof![
            Just(Pool::Max),
            Just(Pool::Average),
            [0..3usize, 0..3].prop_map(|after| Pool::PaddedAverage { after }),
        ],
        channels in 1..90usize,
        axes in [axis(), axis()],
        batch in 1..3usize,
        special in prop::sample::select(&[None, None, Some(f32::NAN), Some(f32::NEG_INFINITY)][..]),
    ) {
        check(Pooling { pool, channels, axes }, batch, 1, special);
    }
}

#[test]
fn threads_may_part_within_a_long_row() {
    let axis = |input| Axis { input, output: input, taps: 3, stride: 1, dilation: 1, pad: 1 };
    check(Pooling { pool: Pool::Max, channels: 19, axes: [axis(2), axis(301)] }, 1, 3, None);
}

mod small {
    use super::*;

    #[test]
    fn windows_that_reach_into_the_padding() {
        let axis = Axis { input: 3, output: 2, taps: 3, stride: 2, dilation: 1, pad: 1 };
        for pool in [Pool::Max, Pool::Average] {
            check(Pooling { pool, channels: 5, axes: [axis; 2] }, 1, 2, None);
        }
    }
}
