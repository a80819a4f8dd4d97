//! Weights behind a DequantizeLinear. They stay quantized until a step asks for floats.

use std::sync::OnceLock;

use crate::ops::{Call, Codes, Granularity};
use crate::tensor::{DType, Tensor};

/// The result of a DequantizeLinear of constants of 8 bits or fewer.
#[derive(Debug)]
pub(super) struct QuantizedConstant {
    pub levels: Tensor,
    pub codes: Codes,
    pub scales: Tensor,
    pub zeros: Option<Tensor>,
    pub granularity: Granularity,
    pub dtype: DType,
    floats: OnceLock<Tensor>,
}

impl QuantizedConstant {
    /// `None` unless the call is valid, and gives `float` or `float16`.
    pub fn of(call: &Call) -> Option<QuantizedConstant> {
        call.check_arity().ok()?;
        let (levels, scales, zeros) = (call.tensor(0).ok()?, call.tensor(1).ok()?, call.optional_tensor(2).ok()?);
        let (dtype, _) = call.output_layout(0).ok()?;
        let is_usual = [dtype, scales.dtype()].iter().all(|dtype| matches!(dtype, DType::F32 | DType::F16))
            && zeros.is_none_or(|zeros| zeros.dtype() == levels.dtype())
            && !levels.is_empty();
        Some(QuantizedConstant {
            levels: is_usual.then(|| levels.clone())?,
            codes: Codes::of(levels).ok()?,
            scales: Tensor::new(scales.shape(), single_precision(scales)?).ok()?,
            zeros: zeros.cloned(),
            granularity: Granularity::of(call).ok()?,
            dtype,
            floats: OnceLock::new(),
        })
    }

    /// The zero point that goes with each scale.
    pub fn zero_points(&self) -> impl Fn(usize) -> i32 {
        let zeros = self.zeros.as_ref().and_then(|zeros| Codes::of(zeros).ok());
        move |index| zeros.as_ref().map_or(0, |zeros| zeros.get(index))
    }

    pub fn floats(&self) -> &Tensor {
        self.floats.get_or_init(|| {
            let (shape, zero) = (self.levels.shape(), self.zero_points());
            let scales = self.scales.values::<f32>().expect("the scales were converted");
            let value = |(index, at): (usize, usize)| (self.codes.get(index) - zero(at)) as f32 * scales[at];
            let values = self.granularity.parameters(shape).enumerate().map(value);
            match self.dtype {
                DType::F16 => Tensor::new(shape, values.map(half::f16::from_f32).collect()),
                _ => Tensor::new(shape, values.collect()),
            }
            .expect("each level has a value")
        })
    }
}

/// The elements of a `float` or `float16` tensor.
pub(super) fn single_precision(tensor: &Tensor) -> Option<Vec<f32>> {
    match tensor.dtype() {
        DType::F16 => Some(tensor.values::<half::f16>().ok()?.iter().map(|value| value.to_f32()).collect()),
        _ => Some(tensor.values().ok()?.into_owned()),
    }
}
