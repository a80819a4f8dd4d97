//! ```text
//! y = Cast(MatMulInteger(a, b, za, zb)) · (sa · sb) + bias
//!   =>   y = com.microsoft.MatMulIntegerToFloat(a, b, sa, sb, za, zb, bias)
//! a, sa, za = DynamicQuantizeLinear(x), read by that node alone
//!   =>   y = com.microsoft.DynamicQuantizeMatMul(x, b, sb, zb, bias)
//! ```
//!
//! This is how dynamic quantization writes a dense layer. The fused kernels scale each sum as it leaves the
//! registers. The bias is optional. A MatMul of two DequantizeLinear nodes is the same product; if a QuantizeLinear
//! follows, it becomes `QLinearMatMul`.
//!
//! `b` must be a matrix. `a` takes one scale and zero point, and `b` one or one for each column.

use super::biased;
use crate::passes::guards::check_float_only;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::tensor::{DType, Tensor};

pub const PASS: Pass = Pass::rounding(
    "integer-matmul",
    "Fuses a quantized matrix product with its scales, its bias and the quantization of its input",
    &[
        Rule::on(&["Mul"], take_scales),
        Rule::on(&["MatMul"], take_dequantization),
        Rule::on(&[TO_FLOAT], take_quantization),
        Rule::on(&["Add"], take_bias),
    ],
)
.for_onnx_runtime();

const TO_FLOAT: &str = "com.microsoft.MatMulIntegerToFloat";
const DYNAMIC: &str = "com.microsoft.DynamicQuantizeMatMul";

fn is_one_number(parameter: Value) -> bool {
    parameter.fact().static_shape().is_some_and(|shape| matches!(shape[..], [] | [1]))
}

fn is_float(value: Value) -> bool {
    value.fact().dtype == Some(DType::F32)
}

/// Whether a scale or zero point of `b` has a shape that the kernels take.
fn fits_columns(parameter: Value, b: Value) -> bool {
    is_one_number(parameter) || b.shape().is_ok_and(|shape| parameter.shape() == Ok(&shape[1..]))
}

fn check_operands([a, b]: [Value; 2], [a_zero, b_zero]: [Option<Value>; 2]) -> Match<()> {
    let (left, right) = (a.dtype()?, b.dtype()?);
    let has_kernel = matches!((left, right), (DType::U8, DType::U8 | DType::I8) | (DType::I8, DType::I8));
    require!(has_kernel, "ONNX Runtime has no fused kernel for {left} times {right}");
    require!(a.rank()? >= 2 && b.rank()? == 2, "{a} and {b} are not a stack of rows and a matrix");
    require!(a_zero.is_none_or(is_one_number), "{a} has several zero points");
    require!(b_zero.is_none_or(|zero| fits_columns(zero, b)), "the zero points of {b} are not one for each column");
    Ok(())
}

fn take_scales(mul: Node) -> Answer {
    mul.either(|sums, scale| {
        let cast = sums.made_by("Cast")?;
        let product = cast.input(0)?.made_by("MatMulInteger")?;
        let ([a, b], zeros) = ([product.input(0)?, product.input(1)?], [product.optional(2), product.optional(3)]);
        check_float_only("MatMulIntegerToFloat", sums)?;
        check_operands([a, b], zeros)?;
        require!(fits_columns(scale, b), "{scale}, a {}, is not one scale for each column", scale.fact());

        let mut patch = mul.patch();
        let factors = scale.made_by("Mul").and_then(|both| {
            // The left scale is the one that is computed, where only one is.
            let ordered =
                |left: Value, right: Value| is_one_number(left) && (!left.is_constant() || !is_one_number(right));
            both.either(|left, right| ordered(left, right).then_some([left.id, right.id]).or_miss())
        });
        let [left, right] = factors.unwrap_or_else(|_| [patch.constant(Tensor::scalar(1f32)), scale.id]);
        let inputs = [a.id, b.id, left, right].map(Some).into_iter().chain(zeros.map(|zero| zero.map(|zero| zero.id)));
        let result = patch.absorb([cast, product]).node(TO_FLOAT, inputs);
        patch.finish(result)
    })
}

fn take_dequantization(matmul: Node) -> Answer {
    let (left, right) = (matmul.input(0)?.made_by("DequantizeLinear")?, matmul.input(1)?.made_by("DequantizeLinear")?);
    let ([a, b], zeros) = ([left.input(0)?, right.input(0)?], [left.optional(2), right.optional(2)]);
    let (scales, result) = ([left.input(1)?, right.input(1)?], matmul.output()?);
    check_operands([a, b], zeros)?;
    require!(a.dtype()? == DType::U8, "ONNX Runtime is faster if it first makes {a} unsigned itself");
    require!(is_float(result) && scales.into_iter().all(is_float), "the fused kernels scale in float only");
    let is_finite = |scale: Value| scale.fact().constant().is_none_or(Tensor::is_finite);
    require!(scales.into_iter().all(is_finite), "a scale is not finite, and so cannot be applied after the sums");
    let by_column = fits_columns(scales[1], b) && matches!(right.call()?.int("axis")?, 1 | -1);
    require!(
        is_one_number(scales[0]) && (is_one_number(scales[1]) || by_column),
        "the scales are not one for each column"
    );

    let reader = result.sole_reader();
    if let Some(quantize) = reader.filter(|reader| reader.is("QuantizeLinear") && reader.shares_graph(matmul)) {
        return stay_quantized(left, right, result, quantize);
    }
    let mut patch = matmul.patch();
    let inputs = [a, b, scales[0], scales[1]].map(Some).into_iter().chain(zeros);
    let product = patch.node(TO_FLOAT, inputs.map(|input| input.map(|input| input.id)));
    patch.finish(product)
}

/// Writes `QLinearMatMul` for the `product` of two DequantizeLinear nodes that `quantize` alone reads.
fn stay_quantized(left: Node, right: Node, product: Value, quantize: Node) -> Answer {
    let [data, scale, zero] = quantize.operands()?;
    matching!(data == product && is_float(scale) && is_one_number(scale) && zero.dtype()? == DType::U8);
    let ([a, a_scale, a_zero], [b, b_scale, b_zero]) = (left.operands()?, right.operands()?);
    matching!(b_scale.has_shape_of(b_zero));
    let mut patch = quantize.patch();
    let result = patch.absorb([quantize]).node("QLinearMatMul", [a, a_scale, a_zero, b, b_scale, b_zero, scale, zero]);
    patch.finish(result)
}

fn take_quantization(product: Node) -> Answer {
    let quantize = product.input(0)?.made_by("DynamicQuantizeLinear")?;
    matching!(quantize.outputs().eq([product.input(0)?, product.input(2)?, product.input(4)?]));
    let mut patch = product.patch();
    let kept = [1, 3, 5, 6].map(|slot| product.optional(slot).map(|input| input.id));
    let result = patch.absorb([quantize]).node(DYNAMIC, [Some(quantize.input(0)?.id)].into_iter().chain(kept));
    patch.finish(result)
}

fn take_bias(add: Node) -> Answer {
    let (_, unbiased, bias) = biased(add.output()?)?;
    let (product, slot) =
        unbiased.made_by(TO_FLOAT).map(|node| (node, 6)).or(unbiased.made_by(DYNAMIC).map(|node| (node, 4)))?;
    matching!(product.optional(slot).is_none());
    let mut patch = add.patch();
    let result = patch.absorb([product]).copy_first(product, &[(slot, bias.id)])?;
    patch.finish(result)
}
