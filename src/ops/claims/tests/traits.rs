//! Traits, ranges and roles.

use super::samples::Sample;
use super::{assert_close, for_each_claimant, numbers};
use crate::ops::{Class, Op, Role, Trait, activation_of, biased_activation_of};
use crate::tensor::{DType, Tensor};

fn having(wanted: Trait) -> impl Fn(&Op) -> bool {
    move |op| op.has(wanted)
}

/// The results for a first operand that is tiny, ordinary, large, and zero of either sign.
#[track_caller]
fn assert_all_results(sample: &Sample, largest: f64, holds: impl Fn(f64) -> bool) {
    for factor in [1e-6, 1.0, largest, 0.0, -0.0] {
        let results = numbers(&sample.mapped(0, |x| x * factor).result());
        assert!(results.iter().all(|&y| holds(y)), "{sample:?} times {factor} gives {results:?}");
    }
}

#[test]
fn repeating_an_operator() {
    let twice = |sample: &Sample| sample.with_input(0, sample.result()).result();
    for_each_claimant(having(Trait::Idempotent), |sample| assert_eq!(twice(sample), sample.result(), "{sample:?}"));
    for_each_claimant(having(Trait::SelfInverse), |sample| assert_eq!(&twice(sample), sample.input(0), "{sample:?}"));
}

#[test]
fn the_size_of_results() {
    for_each_claimant(having(Trait::StaysFinite), |sample| assert_all_results(sample, 1e4, f64::is_finite));
    for_each_claimant(having(Trait::Unsigned), |sample| assert_all_results(sample, 1e4, f64::is_sign_positive));
    for_each_claimant(
        |op| op.has_any(&[Trait::StaysSmall, Trait::Gated]),
        |sample| {
            let results = numbers(&sample.mapped(0, |x| x.abs() * 1e6).result());
            assert!(results.iter().all(|y| y.abs() < 50.0), "{sample:?} gives {results:?}");
        },
    );
    for_each_claimant(
        |op| op.range.is_some(),
        |sample| {
            let (least, most) = sample.entry().range.unwrap();
            assert_all_results(sample, 1e4, |y| (least..=most).contains(&y));
        },
    );
}

#[test]
fn a_bilinear_operator_is_linear_in_each_factor() {
    for_each_claimant(having(Trait::Bilinear), |sample| {
        for slot in 0..2 {
            let at = |function: fn(f64) -> f64| numbers(&sample.mapped(slot, function).result());
            let (a, b, sum, bias) = (at(|x| x), at(f64::cos), at(|x| x + x.cos()), at(|_| 0.0));
            assert!((0..a.len()).all(|i| (a[i] + b[i] - bias[i] - sum[i]).abs() < 1e-3), "{sample:?}");
        }
    });
}

#[test]
fn moved_and_selected_elements_come_from_the_operands() {
    let carries = |op: &Op, slot| op.moves(slot) || op.has_any(&[Trait::Selects, Trait::Converts]);
    for_each_claimant(
        |op| carries(op, 0) || carries(op, 1),
        |sample| {
            let op = sample.entry();
            let slots = (0..sample.inputs.len()).filter(|&slot| carries(op, slot));
            let sources: Vec<f64> = slots.flat_map(|slot| numbers(sample.input(slot))).collect();
            let is_carried = |y: &f64| sources.contains(y) || (op.has(Trait::Fills) && *y == 0.0);
            assert!(numbers(&sample.result()).iter().all(is_carried), "{sample:?}");
        },
    );
}

#[test]
fn elements_that_are_not_read_do_not_matter() {
    for slot in 0..2 {
        for_each_claimant(
            |op| matches!(op.role(slot), Role::Measured | Role::Typed),
            |sample| assert_eq!(sample.mapped(slot, |x| x + 1.0).result(), sample.result(), "{sample:?}"),
        );
    }
}

/// An operator that rounds nothing gives the same in double, and one that rounds once gives that, rounded.
#[test]
fn rounding_is_as_claimed() {
    let is_elementwise = |op: &Op| matches!(op.class, Class::Unary | Class::Broadcasting);
    for_each_claimant(
        |op| op.has_any(&[Trait::Exact, Trait::RoundsOnce]) && is_elementwise(op) && op.name != "BitCast",
        |sample| {
            let retyped = |tensor: &Tensor, dtype| Tensor::from_f64s(dtype, tensor.shape(), &numbers(tensor)).unwrap();
            let mut wide = sample.clone();
            for input in wide.inputs.iter_mut().flatten().filter(|input| input.dtype() == DType::F32) {
                *input = retyped(input, DType::F64);
            }
            let (narrow, wide) = (sample.result(), wide.result());
            let wide = if sample.entry().has(Trait::Exact) { wide } else { retyped(&wide, narrow.dtype()) };
            let agree = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan());
            assert!(numbers(&narrow).into_iter().zip(numbers(&wide)).all(agree), "{sample:?}");
        },
    );
}

#[test]
fn a_domain_ends_where_an_edge_is_claimed() {
    for_each_claimant(having(Trait::HasEdge), |sample| assert!(!sample.result().is_finite(), "{sample:?}"));
}

#[test]
fn a_claimed_activation_is_the_operator() {
    for_each_claimant(
        |op| op.activation.is_some(),
        |sample| {
            let activation = sample.with_call(|call| biased_activation_of(call).or(activation_of(call))).unwrap();
            let sum = Sample { op: "Sum".into(), opset: 13, ..sample.clone() };
            let activate = |x| crate::ops::compute::elementwise::activation::activate(activation, x);
            assert_close(sum.with_input(0, sum.result()).mapped(0, activate).input(0), &sample.result(), sample);
        },
    );
}
