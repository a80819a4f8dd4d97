//! ```text
//! QuantizeLinear(DequantizeLinear(q, scale, zero), scale, zero)   =>   q
//! ```
//!
//! Back-to-back Q/DQ pairs with the same parameters round once: `(q - zero) * scale / scale` is within a rounding
//! error of an integer of at most 17 bits, and rounds back to it.
//!
//! Pairs with different parameters stay. ONNX Runtime merges those too, by choosing a new scale, which changes the
//! answers by up to a quantization step. TensorRT reads where the pairs stand, so this waits for level `extended`.

use crate::rewrite::{Answer, Node, Pass, Rule, matching, require};
use crate::tensor::DType;

pub const PASS: Pass = Pass::exact(
    "requantization",
    "Removes a DequantizeLinear that the next QuantizeLinear undoes",
    &[Rule::on(&["QuantizeLinear"], cancel)],
);

fn cancel(quantize: Node) -> Answer {
    let real = quantize.input(0)?;
    let dequantize = real.made_by("DequantizeLinear")?;
    let quantized = dequantize.input(0)?;
    let dtype = quantized.dtype()?;
    matching!(dtype.is_integer() && dtype.size() <= Some(2) && quantize.output()?.dtype()? == dtype);

    // An omitted zero point is 0.
    let parameter = |node: Node, slot| node.optional(slot).map_or(Some(0.0), |value| value.scalar());
    let same = |slot| parameter(quantize, slot).is_some() && parameter(quantize, slot) == parameter(dequantize, slot);
    require!(same(1) && same(2), "{dequantize} and {quantize} do not share one constant scale and zero point");

    let scale = quantize.input(1)?;
    let is_moderate = scale.scalar().is_some_and(|scale| (1e-30..1e30).contains(&scale));
    let is_float = scale.dtype()? == DType::F32 && real.dtype()? == DType::F32;
    let sets_precision = quantize.op().attributes.get("precision").is_some();
    require!(is_moderate && is_float && !sets_precision, "the round trip through {real} may round");
    quantize.forward(quantized)
}
