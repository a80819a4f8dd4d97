//! A model's layers, their weights, and what kind of model they make.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashSet;

use super::rounding::Rows;
use crate::error::{Result, invalid};
use crate::infer::{self, Facts};
use crate::ir::{DimSize, Model, NodeId, Port, Use, ValueId};
use crate::ops::{self, Call, Op, Trait};
use crate::tensor::{DType, Tensor};

/// A smaller table is not worth the nodes that look its integers up.
const LEAST_TABLE: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// MatMul or Gemm.
    Product,
    /// Conv or ConvTranspose.
    Convolution,
    /// LSTM, GRU or RNN.
    Recurrent,
    /// A Gather of rows from an embedding table.
    Lookup,
}

/// A node that can be quantized.
#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub node: NodeId,
    pub kind: Kind,
    /// Its constant operands, if each has output channels. Only a recurrent layer has two.
    pub weights: Vec<Weight>,
}

/// A constant operand of a layer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Weight {
    pub slot: u32,
    pub constant: ValueId,
    /// Whether the layer reads the constant through a Transpose.
    is_transposed: bool,
    /// The shape that the layer sees.
    pub shape: Vec<usize>,
    /// The axes that run over the output's channels.
    pub axes: Range<usize>,
}

impl Weight {
    fn of(model: &Model, node: NodeId, slot: u32, axes: Range<usize>) -> Option<Weight> {
        let operand = model[node].input(slot as usize)?;
        let swaps = |&node: &NodeId| {
            let op = model[node].op();
            op.is("Transpose") && matches!(op.attributes.ints("perm"), Ok(None | Some([1, 0])))
        };
        let source = model[operand].producer().filter(swaps).and_then(|transpose| model[transpose].input(0));
        let (constant, is_transposed) = (source.unwrap_or(operand), source.is_some());
        let mut shape = model[constant].constant()?.shape().to_vec();
        if is_transposed {
            shape.reverse();
        }
        let fits = shape.len() >= axes.end.max(2) && (!is_transposed || shape.len() == 2) && !shape.contains(&0);
        fits.then_some(Weight { slot, constant, is_transposed, shape, axes })
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn channels(&self) -> usize {
        self.shape[self.axes.clone()].iter().product()
    }

    pub fn depth(&self) -> usize {
        self.len() / self.channels()
    }

    /// How many neighbouring elements share a channel, as the layer sees them.
    pub fn inner(&self) -> usize {
        self.shape[self.axes.end..].iter().product()
    }

    pub fn values<'a>(&self, model: &'a Model) -> Result<Cow<'a, [f32]>> {
        model[self.constant].constant().ok_or_else(|| invalid!("a weight is no longer a constant"))?.values()
    }

    /// Reads the constant's [values](Weight::values) by channel.
    pub fn rows<'a>(&self, values: &'a [f32]) -> Rows<'a> {
        let inner = if self.is_transposed { self.depth() / self.inner() } else { self.inner() };
        Rows { values, channels: self.channels(), inner }
    }

    /// Whether both have the same channels. Exporters often store a tied weight a second time, transposed.
    pub fn equals(&self, other: &Weight, model: &Model) -> Result<bool> {
        if (self.channels(), self.depth()) != (other.channels(), other.depth()) {
            return Ok(false);
        }
        let (own, others, channels) = (self.values(model)?, other.values(model)?, self.channels());
        let mut tiles = (0..channels).step_by(64).map(|first| first..channels.min(first + 64));
        Ok(tiles.all(|tile| self.rows(&own).gather(tile.clone()) == other.rows(&others).gather(tile)))
    }
}

impl Layer {
    pub fn all(model: &Model, facts: &Facts) -> Vec<Layer> {
        model.all_nodes().into_iter().filter_map(|node| Layer::of(model, facts, node)).collect()
    }

    fn of(model: &Model, facts: &Facts, node: NodeId) -> Option<Layer> {
        let op = infer::entry(model, node)?;
        let kind = kind_of(op)?;
        let weights: Option<Vec<Weight>> = facts.call(model, node).and_then(|call| {
            channel_axes(&call)?.into_iter().map(|(slot, axes)| Weight::of(model, node, slot, axes)).collect()
        });
        let weights = weights.unwrap_or_default();
        let is_table = |table: &Weight| {
            let is_float = model[table.constant].constant().is_some_and(|table| table.dtype() == DType::F32);
            is_float && table.shape.len() == 2 && table.len() >= LEAST_TABLE && table.depth() >= 16
        };
        (kind != Kind::Lookup || weights.first().is_some_and(is_table)).then_some(Layer { node, kind, weights })
    }

    /// Whether a product is `xW + b` and no more.
    pub fn is_plain(&self, model: &Model) -> bool {
        let attributes = &model[self.node].op().attributes;
        let is_one = |name| matches!(attributes.float(name), Ok(None | Some(1.0)));
        is_one("alpha") && is_one("beta") && matches!(attributes.int("transA"), Ok(None | Some(0)))
    }

    /// The constant that adds one number to each channel, and its reader: the layer, or an Add after a MatMul.
    pub fn bias<'a>(&self, model: &'a Model) -> Option<(Use, &'a Tensor)> {
        let ([weight], node) = (&self.weights[..], &model[self.node]) else { return None };
        let (reader, slot) = match model[node.output(0)?].uses() {
            &[Use::Node(add, slot)] if node.op().is("MatMul") && model[add].op().is("Add") => (add, 1 - slot.min(1)),
            _ => (self.node, 2),
        };
        let bias = model[model[reader].input(slot as usize)?].constant()?;
        let is_row =
            bias.shape() == [weight.channels()] || (node.op().is("Gemm") && bias.shape() == [1, weight.channels()]);
        let fits = is_row && bias.dtype() == DType::F32 && bias.is_finite();
        (fits && self.is_plain(model)).then_some((Use::Node(reader, slot), bias))
    }
}

fn kind_of(op: &Op) -> Option<Kind> {
    match op.name {
        "LSTM" | "GRU" | "RNN" => Some(Kind::Recurrent),
        "Gather" => Some(Kind::Lookup),
        _ if !op.standard || !op.has(Trait::Bilinear) || op.max_inputs > 3 => None,
        _ => Some(if op.has(Trait::Convolves) { Kind::Convolution } else { Kind::Product }),
    }
}

/// The operators that layers may have.
pub(super) fn operators() -> Vec<&'static str> {
    let names: BTreeSet<&str> = ops::entries().filter(|op| kind_of(op).is_some()).map(|op| op.name).collect();
    names.into_iter().collect()
}

/// The slot of each weight, and its axes that run over the output's channels.
fn channel_axes(call: &Call) -> Option<Vec<(u32, Range<usize>)>> {
    let (slot, axis) = match call.op.name {
        "LSTM" | "GRU" | "RNN" => return Some(vec![(1, 0..2), (2, 0..2)]),
        "Gather" if matches!(call.int("axis").ok()?, 0 | -2) => (0, 0),
        "Conv" => (1, 0),
        "ConvTranspose" if call.int("group").ok()? == 1 => (1, 1),
        "Gemm" => (1, usize::from(call.int("transB").ok()? == 0)),
        "MatMul" if call.input(1).ok()?.rank() == Some(2) => (1, 1),
        _ => return None,
    };
    Some(vec![(slot, axis..axis + 1)])
}

/// What kind of model some layers make.
#[derive(Clone, Copy, Debug)]
pub(super) struct Makeup {
    /// At least half of the layers that multiply by weights are convolutions.
    pub is_convolutional: bool,
    /// It has attention or recurrent layers.
    pub reads_sequences: bool,
    /// It takes a cache of keys and values.
    pub is_decoder: bool,
}

impl Makeup {
    pub fn of(model: &Model, layers: &[Layer]) -> Makeup {
        let weighted = || layers.iter().filter(|layer| !layer.weights.is_empty() && layer.kind != Kind::Lookup);
        let convolutions = weighted().filter(|layer| layer.kind == Kind::Convolution).count();
        let has = |word: &str| model.all_nodes().iter().any(|&node| model[node].op().op_type.contains(word));
        let mixes_activations = layers.iter().any(|layer| layer.kind == Kind::Product && layer.weights.is_empty());
        let attends = has("Attention") || (has("Softmax") && mixes_activations);
        Makeup {
            is_convolutional: convolutions > 0 && 2 * convolutions >= weighted().count(),
            reads_sequences: attends || layers.iter().any(|layer| layer.kind == Kind::Recurrent),
            is_decoder: is_decoder(model),
        }
    }
}

/// Whether a model takes a cache of keys and values.
pub(super) fn is_decoder(model: &Model) -> bool {
    !caches(model).is_empty()
}

/// The outputs that return such a cache, by the usual pair of names or by extending an input of such a name or rank.
pub(super) fn caches(model: &Model) -> FxHashSet<ValueId> {
    let has_past = model.required_inputs().any(|port| model[port.value()].name.starts_with("past"));
    let shape = |port: &Port| port.info.tensor().and_then(|of| of.shape.clone());
    // A recurrent state has no axis of tokens.
    let may_grow = |port: &&Port| {
        shape(port).is_none_or(|dims| {
            dims.len() > 3 || dims.iter().skip(1).any(|dim| !matches!(dim.size, DimSize::Value(0..)))
        })
    };
    let outputs = model[model.main()].outputs().iter().filter(may_grow).map(|port| port.value());
    let named = outputs.filter(|&output| has_past && model[output].name.starts_with("present"));
    let may_be_cache =
        |port: &&Port| model[port.value()].name.starts_with("past") || shape(port).is_some_and(|dims| dims.len() == 4);
    let readers = model.required_inputs().filter(may_be_cache).flat_map(|port| model[port.value()].readers());
    let extended = readers.filter(|&node| model[node].op().is("Concat")).filter_map(|node| model[node].output(0));
    named.chain(extended.filter(|&output| model[output].is_output())).collect()
}

/// Whether some layer of a model computes in integers, or has its weight stored as integers.
pub(crate) fn is_quantized(model: &Model) -> bool {
    let source =
        |value: ValueId, name: &str| model[model[value].producer().filter(|&of| model[of].op().is(name))?].input(0);
    let is_stored =
        |value: ValueId| model[value].constant().is_some_and(|of| matches!(of.dtype(), DType::I8 | DType::U8));
    let is_rounded = |value: ValueId| match source(value, "DequantizeLinear") {
        Some(integers) => model[source(integers, "QuantizeLinear").unwrap_or(integers)].constant().is_some(),
        None => source(value, "Mul").and_then(|cast| source(cast, "Cast")).is_some_and(is_stored),
    };
    model.all_nodes().into_iter().any(|node| {
        let multiplies = infer::entry(model, node).and_then(kind_of).is_some_and(|kind| kind != Kind::Lookup);
        super::kernels::is_integer_layer(model[node].op())
            || (multiplies && model[node].input(1).map(|w| source(w, "Transpose").unwrap_or(w)).is_some_and(is_rounded))
    })
}
