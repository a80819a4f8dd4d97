use half::f16;

use super::*;
use crate::ops::activation_of;
use graphwright_kernels::Activation;

#[test]
fn integer_division_truncates_and_keeps_every_bit() {
    let operands = [ints(&[-7, 7, -7, (1 << 53) + 1]), ints(&[2, -2, -2, 1])];
    assert_eq!(run("Div", 14, &operands).unwrap(), ints(&[-3, -3, 3, (1 << 53) + 1]));
    assert_eq!(run("Mod", 14, &operands).unwrap(), ints(&[1, -1, -1, 0]));
    assert_eq!(run(Operator::new("Mod").with("fmod", true), 14, &operands).unwrap(), ints(&[-1, 1, -1, 0]));
    assert_eq!(run("Pow", 15, &[ints(&[3]), ints(&[39])]).unwrap(), ints(&[3i64.pow(39)]));
}

#[test]
fn integers_wrap_around() {
    let large = Tensor::scalar(u64::MAX);
    assert_eq!(run("Mul", 14, &[large.clone(), large]).unwrap(), Tensor::scalar(1u64));
    assert_eq!(run("Abs", 14, &[Tensor::scalar(i8::MIN)]).unwrap(), Tensor::scalar(i8::MIN));
    assert_eq!(run(cast_to(DType::U8), 13, &[ints(&[-1, 256])]).unwrap(), Tensor::vector([255u8, 0]));
}

#[test]
fn undefined_results_are_errors() {
    assert!(run("Div", 14, &[ints(&[1]), ints(&[0])]).is_err());
    assert!(run("Mod", 14, &[ints(&[1]), ints(&[0])]).is_err());
    assert!(run("Pow", 15, &[ints(&[2]), ints(&[64])]).is_err());
    assert!(run("Add", 14, &[ints(&[1]), Tensor::scalar(1f32)]).is_err());
    for value in [f32::NAN, 256.0, -1.0] {
        assert!(run(cast_to(DType::U8), 13, &[Tensor::scalar(value)]).is_err(), "{value}");
    }
    assert!(run(cast_to(DType::I64), 13, &[Tensor::scalar(2f64.powi(63))]).is_err());
}

#[test]
fn shifting_every_bit_out_is_defined_from_opset_28() {
    let (shift, operands) = (Operator::new("BitShift").with("direction", "RIGHT"), [ints(&[-5, 5]), ints(&[64])]);
    assert_eq!(run(shift.clone(), 28, &operands).unwrap(), ints(&[-1, 0]));
    assert!(run(shift, 11, &operands).is_err());
}

#[test]
fn a_half_precision_clip_has_the_bounds_of_float_before_opset_11() {
    let lowest = [Tensor::from_f64s(DType::F16, &[1], &[f64::NEG_INFINITY]).unwrap()];
    assert_eq!(run("Clip", 9, &lowest).unwrap().to_f64s().unwrap(), [f64::NEG_INFINITY]);
    assert_eq!(run("Clip", 11, &lowest).unwrap().to_f64s().unwrap(), [-65504.0]);
}

#[test]
fn signed_zeros_follow_onnx_runtime() {
    let zeros = float(&[2], &[-0.0, 0.0]);
    assert_eq!(run("Relu", 14, std::slice::from_ref(&zeros)).unwrap(), zeros);
    assert_eq!(run("Max", 13, &[float(&[2], &[0.0, -0.0]), zeros.clone()]).unwrap(), zeros);
    assert_eq!(run("Sign", 13, &[zeros]).unwrap(), float(&[2], &[0.0, 0.0]));
}

#[test]
fn half_precision_rounds_once() {
    let half = |value: f32| Tensor::scalar(f16::from_f32(value));
    assert_eq!(run("Sum", 13, &[half(2048.0), half(1.0), half(1.0)]).unwrap(), half(2050.0));
}

#[test]
fn a_long_cast_keeps_its_order() {
    let numbers: Vec<i64> = (0..40_000).collect();
    assert_eq!(run(cast_to(DType::I32), 13, &[ints(&numbers)]).unwrap().to_i64s().unwrap(), numbers);
}

#[test]
fn sizes_flow_through_arithmetic() {
    let n = Dim::named("n");
    let elements = |op: &str, a: &[Dim], b: &[Dim]| infer(op, &[symbolic(a), symbolic(b)]).elements().unwrap();
    // The sign of `n - 5` is unknown, so truncation cannot be told from flooring.
    let quotients = elements("Div", &[&n * 6 - 2, &n + 1, &n - 5], &[2.into()]);
    assert_eq!(quotients, [Some(&n * 3 - 1), Some((&n + 1).floor_div(&2.into())), None]);
    assert_eq!(elements("Equal", std::slice::from_ref(&n), &[(-1).into(), 1.into()]), [Some(Dim::ZERO), None]);
    assert_eq!(elements("Add", &[n], &[i64::MAX.into()]), [None]);
}

#[test]
fn clip_is_an_activation_only_with_constant_bounds() {
    let (x, zero) = (Fact::new(Some(DType::F32), None), Fact::from(Tensor::scalar(0f32)));
    let relu = Activation::Clip { min: 0.0, max: f32::MAX };
    assert_eq!(with_call("Clip", 13, &[x.clone(), zero], 1, activation_of), Some(relu));
    assert_eq!(
        with_call(Operator::new("Clip").with("min", 0f32), 7, std::slice::from_ref(&x), 1, activation_of),
        Some(relu)
    );
    assert_eq!(with_call("Clip", 13, &[x.clone(), x], 1, activation_of), None);
}

#[test]
fn dropout_is_random_unless_it_cannot_drop() {
    let is_random = |ratio: f32, training: Fact| {
        with_call("Dropout", 13, &[Fact::default(), Tensor::scalar(ratio).into(), training], 1, |call| call.is_random())
    };
    assert!(is_random(0.5, Fact::default()) && is_random(0.5, Tensor::scalar(true).into()));
    assert!(!is_random(0.5, Tensor::scalar(false).into()) && !is_random(0.0, Fact::default()));
}

#[test]
fn four_bit_levels_saturate_and_read_back() {
    let quantize = Operator::new("QuantizeLinear").with("output_dtype", i64::from(DType::I4.code()));
    let levels = run(quantize, 21, &[float(&[3], &[-1.0, 1.25, 9.0]), Tensor::scalar(0.5f32)]).unwrap();
    assert_eq!(levels.bytes()[..], [0x2E, 0x07]);
    assert_eq!(run("DequantizeLinear", 21, &[levels, Tensor::scalar(0.5f32)]).unwrap(), float(&[3], &[-1.0, 1.0, 3.5]));
}
