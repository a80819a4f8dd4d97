//! When two nodes apply the same function.

use bytes::Bytes;

use crate::ir::{AttrValue, Attributes, GraphId, NodeId};
use crate::ops::{Call, Fallback};
use crate::tensor::Tensor;

/// Nodes with equal meanings give equal results on equal operands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Meaning {
    /// An entry of the operator table, by its name and first opset.
    Entry(&'static str, i64, Settings),
    /// One node that is random, is unknown or has subgraphs, in one opset. It equals only its own copies.
    Node(NodeId, i64, Settings),
}

/// Attributes by name, in a form that is compared bit for bit.
pub(super) type Settings = Vec<(String, Setting)>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Setting {
    Ints(Vec<i64>),
    Floats(Vec<u32>),
    Strings(Vec<Bytes>),
    Tensor(Tensor),
    Graphs(Vec<GraphId>),
}

/// `None` if an attribute is of a kind that is not compared.
pub(super) fn settings(attributes: &Attributes) -> Option<Settings> {
    let setting = |value: &AttrValue| match value {
        AttrValue::Int(number) => Some(Setting::Ints(vec![*number])),
        AttrValue::Ints(numbers) => Some(Setting::Ints(numbers.clone())),
        AttrValue::Float(number) => Some(Setting::Floats(vec![number.to_bits()])),
        AttrValue::Floats(numbers) => Some(Setting::Floats(numbers.iter().map(|number| number.to_bits()).collect())),
        AttrValue::String(text) => Some(Setting::Strings(vec![text.clone()])),
        AttrValue::Strings(texts) => Some(Setting::Strings(texts.clone())),
        AttrValue::Tensor(stored) => Some(Setting::Tensor(stored.tensor.clone())),
        AttrValue::Graph(_) | AttrValue::Graphs(_) => Some(Setting::Graphs(value.graphs().to_vec())),
        _ => None,
    };
    let named = attributes.iter().map(|(name, attribute)| Some((name.to_owned(), setting(&attribute.value)?)));
    let mut settings = named.collect::<Option<Settings>>()?;
    settings.sort_by(|a, b| a.0.cmp(&b.0));
    Some(settings)
}

/// The settings of a call, with the defaults of the attributes that it omits.
pub(super) fn full_settings(call: &Call) -> Option<Settings> {
    let mut attributes = call.attributes.clone();
    for &(name, default) in call.op.defaults.iter().filter(|(name, _)| call.attributes.get(name).is_none()) {
        match default {
            Fallback::Int(number) => attributes.set(name, number),
            Fallback::Float(number) => attributes.set(name, number),
            Fallback::String(text) => attributes.set(name, text),
        }
    }
    settings(&attributes)
}
