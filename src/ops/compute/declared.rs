//! Standard operators that are known by their arity, types and shapes, but never evaluated.

use super::support::*;
use crate::ops::Fallback::{Float, Int, String as Text};

const EPSILON: (&str, Fallback) = ("epsilon", Float(1e-6));
const NO_DECAY: (&str, Fallback) = ("norm_coefficient", Float(0.0));

const fn training_op(name: &'static str) -> Op {
    Op::new(name, 1).inputs(3, usize::MAX)
}

pub(in crate::ops) const OPS: &[Op] = &[
    // Text and images.
    Op::new("ImageDecoder", 20).defaults(&[("pixel_format", Text("RGB"))]).infer(infer_image),
    Op::new("RegexFullMatch", 20).infer(|call| Ok(vec![Fact::new(Some(DType::Bool), call.input(0)?.shape.clone())])),
    Op::new("StringConcat", 20)
        .inputs(2, 2)
        .infer(|call| Ok(vec![Fact::new(Some(DType::String), broadcast_inputs(call)?)])),
    Op::new("StringNormalizer", 10)
        .defaults(&[("case_change_action", Text("NONE")), ("is_case_sensitive", Int(0))])
        .infer(|call| Ok(vec![with_last_axis(call, DType::String, call.fresh())?])),
    Op::new("StringSplit", 20).infer(infer_string_split),
    Op::new("TfIdfVectorizer", 9).infer(infer_tf_idf),
    // Its input is a quantized weight, which folding would leave alone anyway.
    Op::new("DequantizePacked", 29).defaults(&[("output_dtype", Int(1))]).infer(infer_packed),
    // Training steps. Gradient has no entry: it names values in strings, so it must stay unknown to the passes.
    training_op("ai.onnx.preview.training.Adagrad").defaults(&[("decay_factor", Float(0.0)), EPSILON, NO_DECAY]),
    training_op("ai.onnx.preview.training.Adam").defaults(&[
        ("alpha", Float(0.9)),
        ("beta", Float(0.999)),
        EPSILON,
        NO_DECAY,
        ("norm_coefficient_post", Float(0.0)),
    ]),
    training_op("ai.onnx.preview.training.Momentum"),
];

/// The input's shape with another size for the last axis.
fn with_last_axis(call: &Call, dtype: DType, size: Dim) -> Result<Fact> {
    let leading = call.input(0)?.shape.as_ref().and_then(|shape| Some(shape.split_last()?.1));
    Ok(Fact::new(Some(dtype), leading.map(|leading| leading.iter().cloned().chain([size]).collect())))
}

fn infer_image(call: &Call) -> Result<Vec<Fact>> {
    let channels = if call.string("pixel_format")? == "Grayscale" { 1 } else { 3 };
    Ok(vec![shaped(Some(DType::U8), [call.fresh(), call.fresh(), channels.into()])])
}

fn infer_string_split(call: &Call) -> Result<Vec<Fact>> {
    let shape = &call.input(0)?.shape;
    let pieces = shape.as_ref().map(|shape| shape.iter().cloned().chain([call.fresh()]).collect());
    Ok(vec![Fact::new(Some(DType::String), pieces), Fact::new(Some(DType::I64), shape.clone())])
}

fn infer_tf_idf(call: &Call) -> Result<Vec<Fact>> {
    let last =
        call.attributes.ints("ngram_indexes")?.and_then(|indices| indices.iter().max()).filter(|&&last| last >= 0);
    let last = last.ok_or_else(|| invalid!("attribute `ngram_indexes` lists no index"))?;
    Ok(vec![with_last_axis(call, DType::F32, Dim::from(*last) + 1)?])
}

fn infer_packed(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![shaped(dtype_attribute(call, "output_dtype")?, shape_attribute(call)?)])
}
