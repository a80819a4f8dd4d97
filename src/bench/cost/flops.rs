//! The operations that one node takes, from the sizes of its operands.

use std::collections::BTreeMap;

use crate::infer::Facts;
use crate::ir::{Model, NodeId};
use crate::ops::{Call, Class, Fact, FusedMatMul};

/// Parts of the names of the operators that take one operation for each element of their first input.
#[rustfmt::skip]
const ONE_FOR_EACH_READ: &[&str] = &[
    "Arg", "CumSum", "Dequantize", "Gelu", "Hardmax", "LRN", "Normalization", "Pool", "Quantize", "Reduce", "Softmax",
];

/// `None` if the operator, or a size that matters, is unknown.
pub(super) fn of_node(model: &Model, facts: &Facts, node: NodeId) -> Option<f64> {
    let sizes = Sizes { call: facts.call(model, node)?, result: model[node].output(0).map(|y| facts.get(y)) };
    let (call, op_type) = (&sizes.call, model[node].op().op_type.as_str());
    if let Some(multiply_adds) = sizes.multiply_adds(op_type) {
        return Some(2.0 * multiply_adds?);
    }
    match op_type {
        "Cast" | "CastLike" | "Identity" | "Dropout" => Some(0.0),
        "EmbedLayerNormalization" | "Resize" | "Upsample" | "PRelu" | "RotaryEmbedding" => sizes.written(),
        _ if ONE_FOR_EACH_READ.iter().any(|part| op_type.contains(part)) => sizes.read(0),
        _ if matches!(call.op.class, Class::Unary | Class::Broadcasting) => sizes.written(),
        _ => Some(0.0),
    }
}

/// The sizes around one node, as floats, since their products may overflow an integer.
struct Sizes<'a> {
    call: Call<'a>,
    result: Option<&'a Fact>,
}

fn shape_of(fact: &Fact) -> Option<Vec<f64>> {
    Some(fact.static_shape()?.iter().map(|&size| size as f64).collect())
}

impl Sizes<'_> {
    fn input(&self, slot: usize) -> Option<Vec<f64>> {
        shape_of(self.call.optional(slot)?)
    }

    /// The elements of an input.
    fn read(&self, slot: usize) -> Option<f64> {
        Some(self.input(slot)?.iter().product())
    }

    /// The elements of the first output.
    fn written(&self) -> Option<f64> {
        Some(shape_of(self.result?)?.iter().product())
    }

    /// `None` unless the operator is a product of some kind, and `Some(None)` if its sizes are unknown.
    fn multiply_adds(&self, op_type: &str) -> Option<Option<f64>> {
        Some(match op_type {
            "Conv" | "FusedConv" | "ConvInteger" | "DeformConv" => self.convolution(self.written(), 1),
            "QLinearConv" => self.convolution(self.written(), 3),
            "ConvTranspose" => self.convolution(self.read(0), 1),
            "Gemm" | "FusedGemm" | "QGemm" | "MatMul" | "FusedMatMul" | "MatMulNBits" => self.product(op_type),
            "MatMulInteger" | "QLinearMatMul" | "MatMulIntegerToFloat" | "DynamicQuantizeMatMul" => {
                self.product(op_type)
            }
            "RNN" | "GRU" | "LSTM" => self.recurrence(),
            "Attention" if !self.call.op.standard => self.projecting_attention(),
            "Attention" => self.attention(4),
            "MultiHeadAttention" => self.attention(6),
            "Einsum" => self.einsum(),
            _ => return None,
        })
    }

    /// Each of so many elements meets one filter of the weights in a slot.
    fn convolution(&self, elements: Option<f64>, weights: usize) -> Option<f64> {
        Some(elements? * self.input(weights)?.iter().skip(1).product::<f64>())
    }

    /// Each element of the result is a sum along one axis of the left factor.
    fn product(&self, op_type: &str) -> Option<f64> {
        let left = self.input(0)?;
        let summed_axis = match op_type {
            "FusedMatMul" if left.len() > 1 => {
                FusedMatMul::of(&self.call).ok()?.layouts[0].permutation(left.len()).pop()?
            }
            _ if left.len() > 1 && self.call.int("transA").is_ok_and(|flag| flag != 0) => left.len() - 2,
            _ => left.len().checked_sub(1)?,
        };
        Some(self.written()? * left[summed_axis])
    }

    /// Each step of each sequence meets all the input and recurrent weights.
    fn recurrence(&self) -> Option<f64> {
        Some(self.input(0)?.iter().take(2).product::<f64>() * (self.read(1)? + self.read(2)?))
    }

    /// Each token meets all the weights. Its query and its result, a third of the columns each, meet every key.
    fn projecting_attention(&self) -> Option<f64> {
        let (&[batch, length, _], &[_, columns]) = (&self.input(0)?[..], &self.input(1)?[..]) else { return None };
        Some(batch * length * (self.read(1)? + length * columns * 2.0 / 3.0))
    }

    /// Each element of the query and of the result meets every key, those of the cache in slot `past` included.
    fn attention(&self, past: usize) -> Option<f64> {
        let length = |slot| self.input(slot)?.iter().rev().nth(1).copied();
        let cached = if self.call.optional(past).is_some() { length(past)? } else { 0.0 };
        Some((self.read(0)? + self.written()?) * (length(1)? + cached))
    }

    /// One multiply-add for each element of the result and each combination of the summed indices.
    fn einsum(&self) -> Option<f64> {
        let equation = self.call.string("equation").ok()?;
        let (terms, result) = equation.split_once("->").map_or((equation, None), |(left, right)| (left, Some(right)));
        let is_summed = |index: char| result.map_or(terms.matches(index).count() > 1, |kept| !kept.contains(index));
        let mut summed = BTreeMap::new();
        for (slot, term) in terms.replace(' ', "").split(',').enumerate() {
            let (shape, (head, tail)) = (self.input(slot)?, term.split_once("...").unwrap_or((term, "")));
            let sized = head.chars().zip(&shape).chain(tail.chars().rev().zip(shape.iter().rev()));
            summed.extend(sized.filter(|&(index, _)| is_summed(index)).map(|(index, &size)| (index, size)));
        }
        Some(self.written()? * summed.values().product::<f64>())
    }
}
