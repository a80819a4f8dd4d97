use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::*;

fn noise(count: usize, seed: u64) -> Vec<f32> {
    let mut random = Pcg32::seed_from_u64(seed);
    (0..count).map(|_| (0..3).map(|_| random.random_range(-1.0..1.0_f32)).sum()).collect()
}

/// Rows that vary mostly in a few directions, around a mean.
fn correlated(count: usize, depth: usize, seed: u64) -> Vec<f32> {
    let (directions, causes, own) = (noise(4 * depth, 0), noise(4 * count, seed), noise(count * depth, seed + 1));
    let shared =
        |at: usize| (0..4).map(|i| causes[at / depth * 4 + i] * directions[i * depth + at % depth]).sum::<f32>();
    (0..count * depth).map(|at| 1.0 + shared(at) + 0.2 * own[at]).collect()
}

fn round(weights: &[f32], channels: usize, lattice: Lattice, aids: &Aids) -> Codes {
    let rows = Rows { values: weights, channels, inner: weights.len() / channels };
    let mut codes = Codes::new(lattice, rows.depth());
    codes.extend(rows, 0..channels, aids, &mut Workspace::new()).unwrap();
    codes
}

/// The error of each channel's result, for each row of inputs.
fn errors(weights: &[f32], codes: &Codes, inputs: &[f32]) -> Vec<Vec<f32>> {
    let error = |channel: usize, at: usize| {
        let (group, at) = (channel * codes.groups() + at / codes.lattice.group, channel * codes.depth + at);
        weights[at] - (f32::from(codes.values[at]) - f32::from(codes.zeros[group])) * codes.scales[group]
    };
    let result = |channel, row: &[f32]| row.iter().enumerate().map(|(at, x)| x * error(channel, at)).sum();
    (0..codes.channels()).map(|channel| inputs.chunks(codes.depth).map(|row| result(channel, row)).collect()).collect()
}

fn energy(errors: Vec<Vec<f32>>) -> f32 {
    errors.iter().flatten().map(|error| error * error).sum()
}

const BLOCKS: Lattice = Lattice { bits: 4, group: 32, has_zeros: true, bound: Bound::Free };

#[test]
fn rows_are_gathered_from_any_layout() {
    let values = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    let second = |inner| Rows { values: &values, channels: 2, inner }.gather(1..2);
    assert_eq!([second(1), second(2), second(4)], [[1.0, 3.0, 5.0, 7.0], [2.0, 3.0, 6.0, 7.0], [4.0, 5.0, 6.0, 7.0]]);
}

#[test]
fn the_factor_gives_the_gram_matrix_back() {
    let (size, workspace) = (270, &mut Workspace::new());
    let x = noise(400 * size, 1);
    let mut lower = cholesky::gram(&x, size, workspace).unwrap();
    cholesky::factor(&mut lower, &vec![1e-6; size], workspace).unwrap();
    for (row, column) in [(0, 0), (47, 3), (48, 48), (100, 60), (269, 0), (269, 257), (269, 269)] {
        let product: f32 = (0..=column).map(|at| lower[row * size + at] * lower[column * size + at]).sum();
        let wanted = x.chunks(size).map(|x| x[row] * x[column]).sum::<f32>() / 400.0;
        assert!((product - wanted).abs() < 1e-4, "{row}, {column}: {product} is not {wanted}");
    }
}

#[test]
fn feedback_loses_far_less_on_inputs_that_it_has_not_seen() {
    let (depth, channels) = (150, 5);
    let (weights, seen, unseen) = (noise(channels * depth, 2), correlated(600, depth, 3), correlated(50, depth, 5));
    let feedback = Feedback::of(seen.clone(), depth, 0.01, &mut Workspace::new()).unwrap();
    let fitted = round(&weights, channels, BLOCKS, &Aids { feedback: feedback.as_ref(), ..Aids::default() });
    let nearest = round(&weights, channels, BLOCKS, &Aids::default());
    assert!(energy(errors(&weights, &fitted, &unseen)) < 0.15 * energy(errors(&weights, &nearest, &unseen)));
    for (errors, shortfall) in errors(&weights, &fitted, &seen).iter().zip(&fitted.shortfalls) {
        assert!((errors.iter().sum::<f32>() / 600.0 - shortfall).abs() < 1e-3);
    }
}

#[test]
fn inputs_that_are_zero_or_huge_give_no_feedback() {
    for value in [0.0, 1e25] {
        assert!(Feedback::of(vec![value; 8], 4, 0.01, &mut Workspace::new()).unwrap().is_none());
    }
}

#[test]
fn no_pair_of_products_leaves_16_bits() {
    let (depth, channels) = (36, 40);
    let weights = noise(channels * depth, 7);
    let feedback = Feedback::of(correlated(200, depth, 8), depth, 0.01, &mut Workspace::new()).unwrap();
    for distance in [1, 9] {
        for (feedback, balanced) in [(feedback.as_ref(), None), (None, Some(9))] {
            let lattice = Lattice::per_channel(depth, Bound::Pairs(distance));
            let codes = round(&weights, channels, lattice, &Aids { feedback, balanced, ..Aids::default() });
            for pair in codes.values.chunks(2 * distance) {
                let sums = (0..distance).map(|at| 255 * (i32::from(pair[at]) + i32::from(pair[at + distance])));
                assert!(sums.map(i16::try_from).all(|sum| sum.is_ok()));
            }
            assert!(codes.values.iter().any(|value| value.abs() > 80));
        }
    }
}

#[test]
fn the_closest_call_of_each_sum_gives_way() {
    let balanced = |run| {
        let aids = Aids { least_scales: Some(&[1.0]), balanced: run, ..Aids::default() };
        round(&[0.3, 0.4, -1.2, 2.35], 1, Lattice::per_channel(4, Bound::Free), &aids).values
    };
    assert_eq!([balanced(None), balanced(Some(2)), balanced(Some(4))], [[0, 0, -1, 2], [0, 1, -1, 2], [0, 1, -1, 2]]);
}

#[test]
fn a_loud_input_is_turned_down_and_even_ones_are_left() {
    let (depth, workspace) = (32, &mut Workspace::new());
    let weights = noise(8 * depth, 9);
    let mut multipliers = |loudness: f32| {
        let mut inputs = noise(200 * depth, 10);
        inputs.iter_mut().step_by(depth).for_each(|input| *input *= loudness);
        let probe = Probe::of(&[&inputs], depth);
        let rows = Rows { values: &weights, channels: 8, inner: depth };
        let reader = probe.reader(rows, Lattice::per_channel(depth, Bound::Free), workspace);
        let feedback = Feedback::of(inputs, depth, 0.01, workspace).unwrap().unwrap();
        probe.smooth(&[reader], &feedback, InputRounding::PerRun, 0.8).multipliers
    };
    assert_eq!(multipliers(1.0), None);
    let by = multipliers(100.0).unwrap();
    assert!(by[0] < 0.4 && by[1..].iter().all(|&by| by > 0.5), "{by:?}");
}
