//! Conversions to and from quantized integers, and products of them.

mod codes;
pub(in crate::ops) mod convert;
pub(in crate::ops) mod product;

use bytes::Bytes;

use super::support::*;
pub(crate) use codes::Codes;

/// The least and greatest value of an integer type, those narrower than a byte included.
fn range_of(dtype: DType) -> Result<(i128, i128)> {
    match dtype {
        DType::U2 => Ok((0, 3)),
        DType::I2 => Ok((-2, 1)),
        DType::U4 => Ok((0, 15)),
        DType::I4 => Ok((-8, 7)),
        _ => dtype.integer_range().ok_or_else(|| unsupported!("the evaluator does not quantize to {dtype}")),
    }
}

/// The elements of an integer tensor.
fn levels(tensor: &Tensor) -> Result<Vec<i128>> {
    range_of(tensor.dtype())?;
    Codes::of(tensor)
        .map_or_else(|_| integers(tensor), |codes| Ok((0..tensor.len()).map(|index| codes.get(index).into()).collect()))
}

/// Saturates to an integer type.
fn from_levels(dtype: DType, shape: &[usize], mut levels: Vec<i128>) -> Result<Tensor> {
    let (least, greatest) = range_of(dtype)?;
    levels.iter_mut().for_each(|level| *level = (*level).clamp(least, greatest));
    let Some(bits) = dtype.bits().filter(|&bits| bits < 8) else { return from_integers(dtype, shape, levels) };
    let pack =
        |levels: &[i128]| levels.iter().rfold(0, |byte, level| byte << bits | (level & (greatest - least)) as u8);
    Tensor::from_bytes(dtype, shape, levels.chunks(8 / bits).map(pack).collect::<Bytes>())
}

/// Rounds a scaled value and adds the zero point. NaN becomes the least level, as in ONNX Runtime.
fn level_of(scaled: f32, zero_point: i128) -> i128 {
    if scaled.is_nan() { i128::MIN } else { (scaled.round_ties_even() as i128).saturating_add(zero_point) }
}
