//! The domain `ai.onnx.ml`: classical machine learning, as scikit-learn, XGBoost and LightGBM export it.
//!
//! A model's parameters are attributes here, so each operator is [prepared](super::Prepared) once. Where ONNX leaves a
//! result open, as it does for the two scores of a binary classifier, they follow ONNX Runtime.

mod encoders;
mod features;
mod linear;
mod scores;
mod svm;
mod trees;

use std::borrow::Cow;

use super::Fallback::{self, Float, Int, String as Text};
use super::compute::support::like_input;
use super::{Call, Fact, Op};
use crate::error::{Result, ensure, invalid};
use crate::ir::AttrValue;
use crate::tensor::{DType, Tensor};

const NO_TRANSFORM: (&str, Fallback) = ("post_transform", Text("NONE"));
const LINEAR_KERNEL: (&str, Fallback) = ("kernel_type", Text("LINEAR"));
const NO_LABEL: &[(&str, Fallback)] = &[("default_int64", Int(-1)), ("default_string", Text("_Unused"))];

const fn float_op(name: &'static str) -> Op {
    Op::new(name, 1).infer(|_| Ok(vec![Fact::new(Some(DType::F32), None)]))
}

const fn classifier_op(name: &'static str) -> Op {
    Op::new(name, 1).infer(|_| Ok(vec![Fact::default(), Fact::new(Some(DType::F32), None)]))
}

const fn lookup_op(name: &'static str) -> Op {
    Op::new(name, 1).defaults(NO_LABEL).infer(|call| same_shape(call, None))
}

pub(super) const OPS: &[Op] = &[
    // Preparing features.
    Op::new("ai.onnx.ml.ArrayFeatureExtractor", 1).inputs(2, 2).infer(same_type).prepare(features::extractor),
    Op::new("ai.onnx.ml.Binarizer", 1)
        .defaults(&[("threshold", Float(0.0))])
        .infer(like_input)
        .prepare(features::binarizer),
    float_op("ai.onnx.ml.FeatureVectorizer").inputs(1, usize::MAX).prepare(features::vectorizer),
    Op::new("ai.onnx.ml.Imputer", 1)
        .defaults(&[("replaced_value_float", Float(0.0)), ("replaced_value_int64", Int(0))])
        .infer(like_input)
        .prepare(features::imputer),
    Op::new("ai.onnx.ml.Normalizer", 1)
        .defaults(&[("norm", Text("MAX"))])
        .infer(|call| same_shape(call, Some(DType::F32)))
        .prepare(features::normalizer),
    Op::new("ai.onnx.ml.Scaler", 1).infer(|call| same_shape(call, Some(DType::F32))).prepare(features::scaler),
    // Labels and categories.
    lookup_op("ai.onnx.ml.CategoryMapper").prepare(encoders::category_mapper),
    lookup_op("ai.onnx.ml.LabelEncoder").prepare(encoders::label_encoder),
    float_op("ai.onnx.ml.OneHotEncoder").defaults(&[("zeros", Int(1))]).prepare(encoders::one_hot),
    Op::new("ai.onnx.ml.ZipMap", 1).prepare(encoders::zip_map),
    // These two read a map, which no engine here can be fed.
    Op::new("ai.onnx.ml.CastMap", 1).defaults(&[
        ("cast_to", Text("TO_FLOAT")),
        ("map_form", Text("DENSE")),
        ("max_map", Int(1)),
    ]),
    Op::new("ai.onnx.ml.DictVectorizer", 1),
    // Models.
    classifier_op("ai.onnx.ml.LinearClassifier")
        .defaults(&[NO_TRANSFORM, ("multi_class", Int(0))])
        .prepare(linear::classifier),
    float_op("ai.onnx.ml.LinearRegressor").defaults(&[NO_TRANSFORM, ("targets", Int(1))]).prepare(linear::regressor),
    classifier_op("ai.onnx.ml.SVMClassifier").defaults(&[NO_TRANSFORM, LINEAR_KERNEL]).prepare(svm::classifier),
    float_op("ai.onnx.ml.SVMRegressor")
        .defaults(&[NO_TRANSFORM, LINEAR_KERNEL, ("n_supports", Int(0)), ("one_class", Int(0))])
        .prepare(svm::regressor),
    Op::new("ai.onnx.ml.TreeEnsemble", 5)
        .defaults(&[("aggregate_function", Int(1)), ("post_transform", Int(0))])
        .infer(same_type)
        .prepare(trees::ensemble),
    classifier_op("ai.onnx.ml.TreeEnsembleClassifier").defaults(&[NO_TRANSFORM]).prepare(trees::classifier),
    float_op("ai.onnx.ml.TreeEnsembleRegressor")
        .defaults(&[NO_TRANSFORM, ("aggregate_function", Text("SUM"))])
        .prepare(trees::regressor),
];

fn same_shape(call: &Call, dtype: Option<DType>) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(dtype, call.input(0)?.shape.clone())])
}

fn same_type(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(call.input(0)?.dtype, None)])
}

/// A list of floats, which is empty if the attribute is absent.
fn float_list(call: &Call, name: &str) -> Result<Vec<f32>> {
    Ok(call.attributes.floats(name)?.unwrap_or_default().to_vec())
}

/// A list of counts or positions, which is empty if the attribute is absent.
fn size_list(call: &Call, name: &str) -> Result<Vec<usize>> {
    let size =
        |&size: &i64| u32::try_from(size).map(|size| size as usize).map_err(|_| invalid!("`{name}` holds {size}"));
    call.attributes.ints(name)?.unwrap_or_default().iter().map(size).collect()
}

/// The first of some attributes that lists anything, as a vector of strings or numbers.
fn listed(call: &Call, names: &[&str]) -> Result<Tensor> {
    use AttrValue::{Floats, Ints, Strings, Tensor as Stored};
    let as_vector = |name: &&str| match call.attributes.get(name)? {
        Ints(values) => Some(Tensor::vector(values.clone())),
        Floats(values) => Some(Tensor::vector(values.clone())),
        Strings(values) => Tensor::from_strings(&[values.len()], values.clone()).ok(),
        Stored(stored) => stored.tensor.reshape(&[stored.tensor.len()]).ok(),
        _ => None,
    };
    let found = names.iter().filter_map(as_vector).find(|vector| !vector.is_empty());
    found.ok_or_else(|| invalid!("it needs one of the attributes `{}`", names.join("`, `")))
}

/// The number of samples and of features. A vector is one sample.
fn rows_and_columns(x: &Tensor) -> Result<[usize; 2]> {
    match *x.shape() {
        [columns] => Ok([1, columns]),
        [rows, columns] => Ok([rows, columns]),
        _ => Err(invalid!("its input must be a vector or a matrix, but is {}", x.type_name())),
    }
}

/// The elements of a tensor of any numeric type, as floats.
fn singles(x: &Tensor) -> Result<Cow<'_, [f32]>> {
    if x.dtype() == DType::F32 { x.values() } else { Ok(x.to_f64s()?.into_iter().map(|value| value as f32).collect()) }
}

/// The samples of a model that takes so many features, which must be at least one.
fn samples(x: &Tensor, features: usize) -> Result<Cow<'_, [f32]>> {
    let [_, columns] = rows_and_columns(x)?;
    ensure!(columns == features, "it takes {features} features, but its input has {columns}");
    singles(x)
}

/// The length of each of `rows` rows that an attribute lists one after the other.
fn row_length(name: &str, values: &[f32], rows: usize) -> Result<usize> {
    let fits = !values.is_empty() && values.len().is_multiple_of(rows);
    ensure!(fits, "`{name}` has {} numbers, which do not make {rows} rows", values.len());
    Ok(values.len() / rows)
}
