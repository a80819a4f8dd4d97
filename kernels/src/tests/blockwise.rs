//! Products with block-quantized weights against a naive loop.

use proptest::prelude::*;

use super::*;
use crate::{Activation, BlockGemm, BlockWeights, PackedBlocks};

/// `zeros` is 0 for equal zero points, 1 for whole ones, and 2 for any.
fn check([rows, depth, columns]: [usize; 3], [bits, block]: [usize; 2], zeros: usize, rounds: bool) {
    let (blocks, a) = (depth.div_ceil(block), random(rows * depth, 1));
    let (levels, scales) = (bytes(columns * blocks * block * bits / 8, 2), random(columns * blocks, 3));
    let zeros: Vec<_> =
        random(scales.len(), 4).iter().map(|x| [8.0, (8.0 + 7.0 * x).round(), 8.0 + x][zeros]).collect();
    let (bias, residual) = (random(columns, 5), random(rows * columns, 6));
    let weight = |step: usize, column: usize| {
        let (at, own) = ((column * blocks * block + step) * bits, column * blocks + step / block);
        f64::from((f32::from(levels[at / 8] >> (at % 8) & u8::MAX >> (8 - bits)) - zeros[own]) * scales[own])
    };
    for mut workspace in workspaces() {
        let weights =
            BlockWeights { shape: [depth, columns], block, bits, levels: &levels, scales: &scales, zeros: &zeros };
        let (b, mut y) = (PackedBlocks::new(weights, workspace.isa()).unwrap(), vec![f32::NAN; rows * columns]);
        BlockGemm { a: &a, b: &b, rounds, bias: &bias, residual: &residual, activation: Activation::Relu }
            .run(&mut y, &mut workspace);
        for (at, &got) in y.iter().enumerate() {
            let (row, column) = (&a[at / columns * depth..][..depth], at % columns);
            let sum: f64 = row.iter().enumerate().map(|(step, &x)| f64::from(x) * weight(step, column)).sum();
            // Rounding moves a value by up to half of a 127th of its block's largest.
            let slack =
                (0..depth).map(|step| weight(step, column).abs()).sum::<f64>() * if rounds { 0.004 } else { 1e-6 };
            let want = (sum + f64::from(bias[column] + residual[at])).max(0.0);
            assert!(is_close(got, want, slack + 1e-5), "element {at} is {got}, not {want}, on {}", workspace.isa());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn products_agree(rows in 1..7usize, depth in 1..80usize, columns in 1..70usize, form in [1..3usize, 1..6usize], zeros in 0..3usize, rounds: bool) {
        check([rows, depth, columns], [4 * form[0], 8 * form[1]], zeros, rounds);
    }
}

#[test]
fn a_lone_row_takes_several_panels_and_many_rows_several_blocks() {
    for (bits, rounds) in [(4, true), (4, false), (8, true), (8, false)] {
        check([1, 64, 300], [bits, 32], 1, rounds);
    }
    check([70, 16, 5], [4, 16], 0, true);
}

#[test]
fn rounding_does_not_hide_nan_or_an_infinity() {
    for mut workspace in workspaces() {
        let weights =
            BlockWeights { shape: [8, 1], block: 8, bits: 4, levels: &[0x11; 4], scales: &[1.0], zeros: &[0.0] };
        let (b, mut a, mut y) = (PackedBlocks::new(weights, workspace.isa()).unwrap(), [0.0; 24], [1.0; 3]);
        (a[3], a[9]) = (f32::NAN, f32::INFINITY);
        BlockGemm { a: &a, b: &b, rounds: true, bias: &[], residual: &[], activation: Activation::Identity }
            .run(&mut y, &mut workspace);
        assert!(y[0].is_nan() && !y[1].is_finite() && y[2] == 0.0, "{y:?}");
    }
}

mod small {
    #[test]
    fn a_product_ends_in_a_partial_block_and_panel() {
        super::check([3, 11, 9], [4, 8], 1, true);
        super::check([1, 9, 17], [8, 8], 2, false);
    }
}
