//! ```text
//! y = Softmax(DequantizeLinear(q, scale, zero))   =>   y = Softmax(Mul(Sub(Cast(q), zero), scale))
//! ```
//!
//! ONNX Runtime turns a Softmax between a DequantizeLinear and a QuantizeLinear into QLinearSoftmax, whose table
//! lookups can be slower than the vectorized float kernel. Spelled out, the same arithmetic keeps it from doing so.

use super::check_float32;
use crate::rewrite::{Answer, Node, Pass, Rule, decline, matching};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass =
    Pass::exact("float-softmax", "Keeps a quantized model's Softmax in float32", &[Rule::on(&["Softmax"], rewrite)])
        .offering_alternatives();

fn rewrite(softmax: Node) -> Answer {
    let x = softmax.input(0)?;
    let dequantize = x.made_by("DequantizeLinear")?;
    let (quantized, scale) = (dequantize.input(0)?, dequantize.input(1)?);
    matching!(matches!(quantized.dtype()?, DType::I8 | DType::U8));
    check_float32(x)?;
    check_float32(scale)?;
    let zero = dequantize.optional(2).map_or(Some(0.0), |zero| zero.scalar());
    let Some((zero, scale)) = zero.zip(scale.scalar()) else {
        return Err(decline!("{dequantize} has no single constant scale and zero point"));
    };
    softmax.offer(&PASS, "float", softmax.output()?.readers().all(|reader| reader.is("QuantizeLinear")))?;

    let mut patch = softmax.patch();
    let [zero, scale] = [zero, scale].map(|number| patch.constant(Tensor::scalar(number as f32)));
    let steps = patch.cast(quantized.id, DType::F32);
    let steps = patch.node("Sub", [steps, zero]);
    let scores = patch.node("Mul", [steps, scale]);
    let result = patch.copy_first(softmax, &[(0, scores)])?;
    patch.finish(result)
}
