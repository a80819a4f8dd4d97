//! Functions of one number that the compiler vectorizes.

use half::f16;

use super::*;
use crate::{math, narrow_to_halves, widen_halves};

#[test]
fn the_logarithm_is_accurate_over_all_floats() {
    let grid = (0..u32::MAX).step_by(40_009).chain(0x3f7f_ff00..0x3f80_0100).map(f32::from_bits);
    for x in grid.chain([0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY]) {
        let want = f64::from(x).ln();
        assert!(is_close(math::ln(x), want, 2.5e-7 * want.abs()), "ln({x}) is {}", math::ln(x));
    }
}

#[test]
fn halves_are_converted_as_one_at_a_time() {
    let values: Vec<f32> = random(99, 1).iter().map(|x| x.powi(9) * 1e5).collect();
    let (mut halves, mut floats) = (vec![f16::ZERO; 99], vec![0.0; 99]);
    narrow_to_halves(&values, &mut halves);
    widen_halves(&halves, &mut floats);
    assert_eq!(floats, values.iter().map(|&x| f16::from_f32(x).to_f32()).collect::<Vec<_>>());
}
