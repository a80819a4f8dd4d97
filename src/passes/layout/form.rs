//! Which nodes can run on blocked data, and in what form.
//!
//! Convs, Concats and Splits are read here; `spatial` and `elementwise` read the other operators.

use super::elementwise::{batch_norm, elementwise, per_channel};
use super::spatial::{global_pool, pool, upsample};
use crate::ir::Operator;
use crate::ops;
use crate::ops::nchwc::{Block, ConvKind};
use crate::passes::guards::check_float_only;
use crate::rewrite::{Match, Miss, Node, OrMiss, Value, decline, matching, require};
use crate::tensor::{DType, Tensor};

/// Past the growth budget, padding may make weights at most this many times as large.
const MAX_PADDING_FACTOR: usize = 3;

/// A node as it would be on blocked data.
pub(super) enum Form<'a> {
    Conv(Conv<'a>),
    /// A factor and an addend for each channel, which a depthwise Conv applies.
    PerChannel {
        x: Value<'a>,
        factors: Vec<f32>,
        addends: Vec<f32>,
    },
    /// A pool or Upsample of the blocked domain.
    Spatial {
        x: Value<'a>,
        op: Operator,
    },
    /// The node itself, with these input slots blocked. Its other inputs are scalars or parameters.
    Same(Vec<Operand<'a>>),
}

pub(super) struct Conv<'a> {
    pub x: Value<'a>,
    pub kind: ConvKind,
    pub weights: &'a Tensor,
    pub bias: Option<&'a Tensor>,
    pub residual: Option<Value<'a>>,
}

pub(super) struct Operand<'a> {
    pub slot: usize,
    pub value: Value<'a>,
    /// How often to repeat its height and width. Broadcasting would do that along the wrong axes of blocked data.
    pub repeats: [usize; 2],
}

impl<'a> Form<'a> {
    pub fn of(node: Node<'a>, block: Block) -> Match<Form<'a>> {
        let name = node.entry().or_miss()?.name;
        match name {
            "Conv" | "com.microsoft.FusedConv" => conv(node, block).map(Form::Conv),
            "MaxPool" | "AveragePool" | "GlobalMaxPool" | "GlobalAveragePool" => pool(node, name),
            "ReduceMean" => global_pool(node, "com.microsoft.nchwc.GlobalAveragePool"),
            "ReduceMax" => global_pool(node, "com.microsoft.nchwc.GlobalMaxPool"),
            "Resize" | "Upsample" => upsample(node),
            "BatchNormalization" => batch_norm(node),
            "Concat" | "Split" => whole_blocks(node, block),
            "Add" | "Mul" => elementwise(node, block).or_else(|miss| per_channel(node).map_err(|next| next.or(miss))),
            _ if node.call()?.is_elementwise() => elementwise(node, block),
            _ => Err(Miss::NoMatch),
        }
    }

    /// The values that must be blocked.
    pub fn blocked_inputs(&self) -> Vec<Value<'a>> {
        match self {
            Form::Conv(conv) => {
                (conv.kind != ConvKind::PlainInput).then_some(conv.x).into_iter().chain(conv.residual).collect()
            }
            Form::PerChannel { x, .. } | Form::Spatial { x, .. } => vec![*x],
            Form::Same(operands) => operands.iter().map(|operand| operand.value).collect(),
        }
    }
}

/// The channels of a value that can be blocked: floats on four axes, with a fixed number on the second.
pub(super) fn channels(value: Value) -> Match<usize> {
    let fact = value.fact();
    matching!(fact.dtype == Some(DType::F32) && fact.rank() == Some(4));
    value.shape()?[1].as_usize().filter(|&channels| channels > 0).or_miss()
}

fn conv(node: Node, block: Block) -> Match<Conv> {
    let (x, w) = (node.input(0)?, node.input(1)?);
    matching!(w.fact().rank() == Some(4));
    check_float_only("the blocked Conv", w)?;
    let (weights, bias) = (w.constant()?, node.optional(2).map(Value::constant).transpose()?);
    let is_local = node.model()[w.id].graph() == node.model()[node.id].graph();
    require!(is_local, "{w} belongs to an outer graph, and its blocked copy would belong to this one");
    let group = ops::FusedConv::of(&node.call()?)?.conv.group;
    let (outputs, inputs, size) = (weights.shape()[0], weights.shape()[1], block.size());
    require!(!weights.is_empty(), "{w} is empty");
    require!(bias.is_none_or(|bias| bias.shape() == [outputs]), "the bias does not fit {outputs} channels");
    let read = inputs.saturating_mul(group);
    require!(channels(x).ok().is_none_or(|has| has == read), "{x} does not have the {read} channels that {w} reads");

    let kind = ConvKind::of(outputs, inputs, group, block);
    let kind = kind.ok_or_else(|| decline!("its groups do not read and write whole blocks of {size} channels"))?;
    let padded_inputs = if kind == ConvKind::Dense { block.round_up(inputs) } else { inputs };
    let padded = weights.byte_len() / (outputs * inputs) * block.round_up(outputs) * padded_inputs;
    let is_modest = padded <= MAX_PADDING_FACTOR * weights.byte_len() || padded as u64 <= node.settings().growth_budget;
    require!(is_modest, "in blocks of {size} channels, {w} would be mostly padding");
    Ok(Conv { x, kind, weights, bias, residual: node.optional(3) })
}

/// A Concat or Split along the channels moves whole blocks, if each part fills its own.
fn whole_blocks(node: Node, block: Block) -> Match<Form> {
    let (axis, data) = match node.is("Concat") {
        true => (ops::Concat::of(&node.call()?)?.axis, node.input_slots().len()),
        false => (ops::Split::of(&node.call()?)?.axis, 1),
    };
    let operand = |slot| Ok(Operand { slot, value: node.input(slot)?, repeats: [1, 1] });
    let operands = (0..data).map(operand).collect::<Match<Vec<_>>>()?;
    matching!(node.outputs().count() == node.model()[node.id].outputs().len());
    for part in operands.iter().map(|operand| operand.value).chain(node.outputs()) {
        let count = channels(part)?;
        require!(axis == 1, "it is not along the channels");
        require!(block.divides(count), "{part} has {count} channels, which do not fill blocks of {}", block.size());
    }
    Ok(Form::Same(operands))
}
