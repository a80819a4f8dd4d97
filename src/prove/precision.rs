//! The rounding error that a proof allows in a stored constant, and what it means to have the same bits.

use crate::tensor::{DType, Tensor};

/// The relative error within which a constant of this type counts as the real number that it stands for. It is 16
/// roundings in float, 32 in double, 4 in float16 and 2 in bfloat16.
pub(super) fn relative_error(dtype: DType) -> f64 {
    2f64.powi(match dtype {
        DType::BF16 => -7,
        DType::F16 => -9,
        DType::F32 => -20,
        _ => -48,
    })
}

/// The least positive number of a type, by which a weight that underflows may be off.
pub(super) fn least_positive(dtype: DType) -> f64 {
    match dtype {
        DType::BF16 => half::bf16::from_bits(1).to_f64(),
        DType::F16 => half::f16::from_bits(1).to_f64(),
        DType::F32 => f32::from_bits(1).into(),
        _ => f64::from_bits(1),
    }
}

/// Whether two numbers have the same bits. All NaNs are alike.
pub(super) fn is_same_number(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// Whether two tensors of one type and shape are equal, or hold floats that are `alike` one by one.
pub(super) fn all_alike(a: &Tensor, b: &Tensor, alike: &dyn Fn(f64, f64) -> bool) -> bool {
    let are_comparable = a.dtype().is_float() && (a.dtype(), a.shape()) == (b.dtype(), b.shape());
    let numbers = || a.to_f64s().ok().zip(b.to_f64s().ok());
    a == b || (are_comparable && numbers().is_some_and(|(a, b)| a.into_iter().zip(b).all(|(a, b)| alike(a, b))))
}
