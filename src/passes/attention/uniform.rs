//! Proving that all elements of a mask are one number.
//!
//! A model that is exported without its padding mask makes one of ones, and computes a bias of zeros from that.
//! Without a bias, ONNX Runtime goes through the keys in blocks and never stores the scores.

use bytes::Bytes;

use super::strides::moves_data;
use crate::ops::{ConstantOfShape, Fact, Trait};
use crate::rewrite::{Node, Value};
use crate::tensor::{DType, Tensor};

/// How many values a proof visits.
const MAX_VISITS: usize = 64;

/// The number in every element of a value.
pub fn uniform(value: Value) -> Option<f64> {
    element(value, &mut 0)?.to_f64s().ok()?.pop()
}

/// That number, as a scalar.
fn element(value: Value, visits: &mut usize) -> Option<Tensor> {
    *visits += 1;
    if let Some(tensor) = value.fact().constant() {
        let mut elements = tensor.bytes().chunks(tensor.dtype().size()?);
        let first = elements.next()?;
        elements.all(|other| other == first).then_some(())?;
        return Tensor::from_bytes(tensor.dtype(), &[], Bytes::copy_from_slice(first)).ok();
    }
    let node = value.producer().filter(|_| *visits <= MAX_VISITS)?;
    let call = node.call().ok()?;
    if node.is("ConstantOfShape") {
        return ConstantOfShape::of(&call).ok()?.value.reshape(&[]).ok();
    }
    if only_copies(node) {
        return element(node.optional(0)?, visits);
    }
    // Every runtime must compute the same number.
    let is_exact = call.op.has_any(&[Trait::Exact, Trait::RoundsOnce]) || value.fact().dtype == Some(DType::Bool);
    (is_exact && call.is_elementwise()).then_some(())?;
    let scalar = |slot: &Option<_>| Some(Fact::from(element(node.value((*slot)?), visits)?));
    let operands = node.input_slots().iter().map(scalar).collect::<Option<Vec<Fact>>>()?;
    call.with_inputs(operands.iter().map(Some)).evaluate().ok()?.pop()
}

/// Whether every element of a node's results is one of its first input.
fn only_copies(node: Node) -> bool {
    let Ok(call) = node.call() else { return false };
    if node.is("Resize") {
        let extrapolates = call.string("coordinate_transformation_mode").is_ok_and(|mode| mode == "tf_crop_and_resize");
        return call.string("mode").is_ok_and(|mode| mode == "nearest") && !extrapolates;
    }
    moves_data(node) || node.is("Tile")
}
