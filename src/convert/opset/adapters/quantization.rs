//! Changes to QuantizeLinear and DequantizeLinear.

use super::{Adapter, Draft, drop_saturate, need, need_one_type};
use crate::error::Result;
use crate::tensor::{DType, Tensor};

pub(super) const ADAPTERS: &[Adapter] = &[
    Adapter::new("quantization-axis", &[("DequantizeLinear", 13), ("QuantizeLinear", 13)]).down(per_tensor),
    Adapter::new("quantization-saturate", &[("QuantizeLinear", 19)])
        .up(|d| need_one_type(d, &[0, 1]))
        .down(drop_saturate),
    Adapter::new("quantization-blocks", &[("DequantizeLinear", 21), ("QuantizeLinear", 21)]).down(blocks),
    Adapter::new("quantization-precision", &[("DequantizeLinear", 23), ("QuantizeLinear", 23)]).down(precision),
];

fn per_tensor(d: &mut Draft) -> Result<()> {
    need!(d.shape(1)?.iter().all(|size| *size == 1), "a scale for each channel is new in opset 13");
    d.remove("axis");
    Ok(())
}

/// Before opset 21, only a zero point can choose the quantized type.
fn blocks(d: &mut Draft) -> Result<()> {
    d.remove_default("block_size", 0)?;
    let code = d.call.attributes.int("output_dtype")?.unwrap_or(0);
    d.remove("output_dtype");
    if code != 0 && d.call.optional(2).is_none() {
        let (dtype, shape) = (DType::from_code(code as i32), d.call.input(1)?.static_shape());
        let is_plain = matches!(dtype, DType::I8 | DType::U8) && d.shape(1)?.len() <= 1;
        need!(is_plain && shape.is_some(), "`output_dtype` is new in opset 21");
        let shape = shape.unwrap_or_default();
        let count = crate::tensor::element_count(&shape)?;
        need!(count <= MAX_CHANNELS, "a zero point for {count} channels is too large to write");
        d.set_constant(2, Tensor::from_f64s(dtype, &shape, &vec![0.0; count])?);
    }
    Ok(())
}

/// Keeps a declared size from asking for a huge constant.
const MAX_CHANNELS: usize = 1 << 24;

/// Before opset 23, the scale's type is that of the arithmetic and of the unquantized side.
fn precision(d: &mut Draft) -> Result<()> {
    let name = if d.op.is("QuantizeLinear") { "precision" } else { "output_dtype" };
    if d.op.is("QuantizeLinear") {
        need_one_type(d, &[0, 1])?;
    }
    let is_set = d.call.attributes.int(name)?.is_some_and(|code| code != 0);
    let implied = if is_set { d.dtype(1)?.code().into() } else { 0i64 };
    d.remove_default(name, implied)
}
