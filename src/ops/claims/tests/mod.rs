//! Each claim of the table, held against the operator's own evaluation.

mod axes;
mod samples;
mod traits;

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::ops::{Cost, Fact, Op, entries};
use crate::tensor::{DType, Tensor};
use samples::Sample;

/// Runs `check` on the samples of each operator that makes a claim, and fails if one has no sample.
#[track_caller]
fn for_each_claimant(claims: impl Fn(&Op) -> bool, check: impl Fn(&Sample)) {
    let names = entries().filter(|op| claims(op) && op.can_evaluate()).map(|op| op.name);
    let mut untested: BTreeSet<&str> = names.collect();
    for sample in samples::all().iter().filter(|sample| claims(sample.entry())) {
        untested.remove(sample.entry().name);
        check(sample);
    }
    assert!(untested.is_empty(), "calls.txt has no call of {untested:?}");
}

fn numbers(tensor: &Tensor) -> Vec<f64> {
    tensor.to_f64s().unwrap()
}

#[track_caller]
fn assert_close(got: &Tensor, want: &Tensor, sample: &Sample) {
    let is_close = |(a, b): (f64, f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() < 1e-4 * b.abs().max(1.0);
    let agree = got.shape() == want.shape() && numbers(got).into_iter().zip(numbers(want)).all(is_close);
    assert!(agree, "{sample:?}: {:?} is not {:?}", numbers(got), numbers(want));
}

#[test]
fn operators_compute_in_the_types_that_they_list() {
    use DType::*;
    let (mut rng, mut samples) = (Pcg64::seed_from_u64(2), samples::all());
    for op in samples::elementwise_entries() {
        let dtypes = [F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool];
        // Erf is listed for integers, on which it has no meaning.
        let meaningful = dtypes.into_iter().filter(|dtype| op.name != "Erf" || dtype.is_float());
        samples.extend(meaningful.filter_map(|dtype| samples::elementwise(op, dtype, &mut rng)));
    }
    let check = |sample: &Sample| {
        let results: Vec<Fact> = sample.evaluate()?.into_iter().take(sample.outputs).map(Fact::from).collect();
        sample.with_call(|call| call.check_types(&results))
    };
    let faults: Vec<_> =
        samples.iter().filter_map(|sample| Some(format!("{sample:?}: {}", check(sample).err()?))).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}

/// With ones for factors, each element of a product counts its own terms.
#[test]
fn a_product_costs_two_operations_for_each_term() {
    for_each_claimant(
        |op| op.has(crate::ops::Trait::Bilinear),
        |sample| {
            let mut ones = sample.mapped(0, |_| 1.0).mapped(1, |_| 1.0);
            ones.inputs.truncate(2);
            let terms: f64 = numbers(&ones.result()).iter().sum();
            assert_eq!(cost_of(&ones).flops, 2.0 * terms, "{sample:?}");
        },
    );
}

#[test]
fn only_the_bytes_that_move_are_counted() {
    let first = |name: &str| cost_of(samples::all().iter().find(|sample| sample.op.is(name)).unwrap());
    assert_eq!(first("Transpose"), Cost { flops: 0.0, bytes: 2.0 * 27.0 * 4.0, calls: 1 });
    assert_eq!(first("Reshape").work(), 0.0);
    assert_eq!(first("Shape").bytes, 2.0 * 8.0);
    assert_eq!(first("Slice").bytes, 2.0 * 27.0 * 4.0);
}

fn cost_of(sample: &Sample) -> Cost {
    sample.with_call(|call| call.cost(&[&sample.result().into()], None)).unwrap()
}
