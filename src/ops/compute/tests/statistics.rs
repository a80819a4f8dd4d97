use super::*;
use crate::ops::Reduce;

#[test]
fn softmax_spans_the_trailing_axes_before_opset_13() {
    let (softmax, x) = (Operator::new("Softmax").with("axis", 0i64), [float(&[2, 2], &[1e4; 4])]);
    assert_near(&run(softmax.clone(), 11, &x).unwrap(), &[2, 2], &[0.25; 4]);
    assert_near(&run(softmax, 13, &x).unwrap(), &[2, 2], &[0.5; 4]);
}

#[test]
fn the_axes_of_a_reduction_look_alike_in_every_opset() {
    let x = Fact::from(float(&[1, 1, 1], &[0.0]));
    let old = with_call(
        Operator::new("ReduceMean").with("axes", vec![-1i64, 0]),
        13,
        std::slice::from_ref(&x),
        1,
        Reduce::of,
    );
    let new = with_call("ReduceMean", 18, &[x, ints(&[2, -3]).into()], 1, Reduce::of);
    assert_eq!([old.unwrap().axes, new.unwrap().axes], [[0, 2]; 2]);
}

#[test]
fn reducing_no_axes_still_squares() {
    let op = Operator::new("ReduceSumSquare").with("noop_with_empty_axes", true);
    assert_eq!(run(op, 18, &[ints(&[2, -3])]).unwrap(), ints(&[4, 9]));
}

#[test]
fn integer_reductions_are_exact_or_decline() {
    assert_eq!(run("ReduceSum", 13, &[ints(&[1 << 53, 1])]).unwrap(), ints(&[(1 << 53) + 1]));
    assert_eq!(run("ReduceMax", 13, &[ints(&[])]).unwrap(), ints(&[i64::MIN]));
    assert!(run("ReduceSum", 13, &[ints(&[i64::MAX, 1])]).is_err());
}

#[test]
fn the_product_of_a_shape_is_symbolic() {
    let n = Dim::named("n");
    assert_eq!(infer("ReduceProd", &[symbolic(&[n.clone(), 3.into()])]).elements().unwrap(), [Some(n * 3)]);
}

#[test]
fn running_totals() {
    let product = Operator::new("CumProd").with("exclusive", true).with("reverse", true);
    assert_eq!(run(product, 26, &[ints(&[2, 3, 4]), Tensor::scalar(0i64)]).unwrap(), ints(&[12, 4, 1]));
    let sums = run("LogCumSumExp", 29, &[Tensor::vector([1000f64, 1000.0])]).unwrap();
    assert_near(&sums, &[2], &[1000.0, 1000.0 + 2f64.ln()]);
}

#[test]
fn group_normalization_scales_by_group_before_opset_21() {
    let op = Operator::new("GroupNormalization").with("num_groups", 1i64).with("epsilon", 0f32);
    let operands = [float(&[1, 2, 1], &[1.0, 5.0]), float(&[1], &[3.0]), float(&[1], &[1.0])];
    assert_near(&run(op.clone(), 18, &operands).unwrap(), &[1, 2, 1], &[-2.0, 4.0]);
    assert!(run(op, 21, &operands).is_err());
}
