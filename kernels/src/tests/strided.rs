use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use proptest::prelude::*;

use super::{is_close, random};
use crate::{Activation, Arithmetic, Isa, Reduction, ThreadPool, Walk, Workspace};

/// The strides of a source whose axes are stored in this order. It repeats along the marked axes.
fn strides(shape: [usize; 3], order: &[usize], repeats: [bool; 3]) -> [usize; 3] {
    let (mut strides, mut stride) = ([0; 3], 1);
    for &axis in order.iter().filter(|&&axis| !repeats[axis]) {
        strides[axis] = stride;
        stride *= shape[axis];
    }
    strides
}

/// The elements of a source in row-major order.
fn gathered(values: &[f32], [a, b, c]: [usize; 3], strides: [usize; 3]) -> Vec<f32> {
    (0..a * b * c).map(|at| values[at / c / b * strides[0] + at / c % b * strides[1] + at % c * strides[2]]).collect()
}

fn check_walks(shape: [usize; 3], order: &[usize], repeats: [bool; 3], seed: u64) {
    let (values, dense) = (random(shape.iter().product(), seed), strides(shape, &[2, 1, 0], [false; 3]));
    let (turned, spread) = (strides(shape, order, [false; 3]), strides(shape, &[2, 1, 0], repeats));
    let (a, b) = (gathered(&values, shape, spread), gathered(&values, shape, turned));
    let difference: Vec<_> = a.iter().zip(&b).map(|(a, b)| (a - b).max(0.0)).collect();
    let pool = Arc::new(ThreadPool::new(2));
    for isa in Isa::available() {
        let (mut y, mut workspace) =
            (vec![f32::NAN; values.len()], Workspace::new().with_isa(isa).with_pool(Arc::clone(&pool)));
        for (source, want) in [(spread, &a), (turned, &b)] {
            Walk::new(&shape, [&dense, &source]).copy(cast_slice_mut(&mut y), cast_slice(&values), 4, &mut workspace);
            assert!(y == *want, "a copy on {isa}");
        }
        let (walk, function) = (Walk::new(&shape, [&dense, &spread, &turned]), (Arithmetic::Sub, Activation::Relu));
        walk.arithmetic(&mut y, [&values, &values], function, &mut workspace);
        assert!(y == difference, "arithmetic on {isa}");
    }
}

fn check_means(outer: usize, len: usize, inner: usize, seed: u64) {
    let x = random(outer * len * inner, seed);
    let sum = |at: usize| (0..len).map(|row| f64::from(x[(at / inner * len + row) * inner + at % inner])).sum::<f64>();
    for isa in Isa::available() {
        let mut y = vec![f32::NAN; outer * inner];
        Reduction::Mean.apply(&x, &mut y, [len, inner], isa);
        assert!(y.iter().zip(0..).all(|(&got, at)| is_close(got, sum(at) / len as f64, 1e-6)), "{isa}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn copies_and_arithmetic_read_any_layout(
        shape in [1..4usize, 1..70usize, 1..70usize],
        order in Just(vec![0, 1, 2]).prop_shuffle(),
        repeats: [bool; 3],
        seed: u64,
    ) {
        check_walks(shape, &order, repeats, seed);
    }

    #[test]
    fn means_of_any_size(outer in 1..3usize, len in 1..140usize, inner in prop_oneof![Just(1), 2..80usize], seed: u64) {
        check_means(outer, len, inner, seed);
    }
}

#[test]
#[should_panic(expected = "overlap")]
fn a_target_that_repeats_is_refused() {
    Walk::new(&[2, 3], [&[0, 1], &[3, 1]]);
}

#[test]
#[should_panic(expected = "too short")]
fn a_short_operand_is_refused() {
    Walk::new(&[2, 3], [&[3, 1], &[1, 2]]).map(&mut [0; 6], &[0; 5], &mut Workspace::new(), |x: u8| x);
}

mod small {
    use super::*;

    #[test]
    fn transposes_broadcasts_and_means() {
        check_walks([2, 3, 5], &[1, 2, 0], [false, true, false], 1);
        check_walks([2, 2, 9], &[2, 0, 1], [false, false, true], 2);
        check_means(2, 17, 1, 3);
        check_means(1, 3, 17, 4);
    }
}
