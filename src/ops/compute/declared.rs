//! Standard operators that are known by their arity, types and shapes, but never evaluated.

use super::support::*;
use crate::ops::Fallback::{Float, Int, String as Text};

const NO_TRANSFORM: (&str, Fallback) = ("post_transform", Text("NONE"));
const LINEAR_KERNEL: (&str, Fallback) = ("kernel_type", Text("LINEAR"));
const NO_LABEL: (&str, Fallback) = ("default_int64", Int(-1));
const UNUSED_LABEL: (&str, Fallback) = ("default_string", Text("_Unused"));
const EPSILON: (&str, Fallback) = ("epsilon", Float(1e-6));
const NO_DECAY: (&str, Fallback) = ("norm_coefficient", Float(0.0));

const fn training_op(name: &'static str) -> Op {
    Op::new(name, 1).inputs(3, usize::MAX)
}

const fn float_op(name: &'static str) -> Op {
    Op::new(name, 1).infer(|_| Ok(vec![Fact::new(Some(DType::F32), None)]))
}

const fn classifier_op(name: &'static str) -> Op {
    Op::new(name, 1).infer(|_| Ok(vec![Fact::default(), Fact::new(Some(DType::F32), None)]))
}

pub(in crate::ops) const OPS: &[Op] = &[
    // Text and images.
    Op::new("ImageDecoder", 20).defaults(&[("pixel_format", Text("RGB"))]).infer(infer_image),
    Op::new("RegexFullMatch", 20).infer(|call| same_shape(call, Some(DType::Bool))),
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
    // Classical machine learning.
    Op::new("ai.onnx.ml.ArrayFeatureExtractor", 1).inputs(2, 2).infer(same_type),
    Op::new("ai.onnx.ml.Binarizer", 1).defaults(&[("threshold", Float(0.0))]).infer(like_input),
    Op::new("ai.onnx.ml.CastMap", 1).defaults(&[
        ("cast_to", Text("TO_FLOAT")),
        ("map_form", Text("DENSE")),
        ("max_map", Int(1)),
    ]),
    Op::new("ai.onnx.ml.CategoryMapper", 1).defaults(&[NO_LABEL, UNUSED_LABEL]).infer(|call| same_shape(call, None)),
    Op::new("ai.onnx.ml.DictVectorizer", 1),
    float_op("ai.onnx.ml.FeatureVectorizer").inputs(1, usize::MAX),
    Op::new("ai.onnx.ml.Imputer", 1)
        .defaults(&[("replaced_value_float", Float(0.0)), ("replaced_value_int64", Int(0))])
        .infer(like_input),
    Op::new("ai.onnx.ml.LabelEncoder", 1).defaults(&[NO_LABEL, UNUSED_LABEL]).infer(|call| same_shape(call, None)),
    classifier_op("ai.onnx.ml.LinearClassifier").defaults(&[NO_TRANSFORM, ("multi_class", Int(0))]),
    float_op("ai.onnx.ml.LinearRegressor").defaults(&[NO_TRANSFORM, ("targets", Int(1))]),
    Op::new("ai.onnx.ml.Normalizer", 1)
        .defaults(&[("norm", Text("MAX"))])
        .infer(|call| same_shape(call, Some(DType::F32))),
    float_op("ai.onnx.ml.OneHotEncoder").defaults(&[("zeros", Int(1))]),
    classifier_op("ai.onnx.ml.SVMClassifier").defaults(&[NO_TRANSFORM, LINEAR_KERNEL]),
    float_op("ai.onnx.ml.SVMRegressor").defaults(&[
        NO_TRANSFORM,
        LINEAR_KERNEL,
        ("n_supports", Int(0)),
        ("one_class", Int(0)),
    ]),
    Op::new("ai.onnx.ml.Scaler", 1).infer(|call| same_shape(call, Some(DType::F32))),
    Op::new("ai.onnx.ml.TreeEnsemble", 5)
        .defaults(&[("aggregate_function", Int(1)), ("post_transform", Int(0))])
        .infer(same_type),
    classifier_op("ai.onnx.ml.TreeEnsembleClassifier").defaults(&[NO_TRANSFORM]),
    float_op("ai.onnx.ml.TreeEnsembleRegressor").defaults(&[NO_TRANSFORM, ("aggregate_function", Text("SUM"))]),
    Op::new("ai.onnx.ml.ZipMap", 1),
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

fn same_shape(call: &Call, dtype: Option<DType>) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(dtype, call.input(0)?.shape.clone())])
}

fn same_type(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(call.input(0)?.dtype, None)])
}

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
