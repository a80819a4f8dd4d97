//! Which nodes can run on blocked data, and in what form.
//!
//! The lanes that pad the last block are read by the next Conv, with weights of zero. They may hold any finite
//! number, but an infinity or a NaN there would spread to every channel. Where there is padding, only operators
//! that keep finite numbers finite may therefore run on it.

use crate::dim::Dim;
use crate::ir::Operator;
use crate::ops::nchwc::{Block, ConvKind, Upsample};
use crate::ops::{self, Class};
use crate::passes::guards::check_float_only;
use crate::passes::scaling::batch_norm_terms;
use crate::rewrite::{Match, Miss, Node, OrMiss, Value, decline, matching, require};
use crate::tensor::{DType, Tensor};

/// Elementwise operators that give finite results for finite operands of ordinary size.
const STAY_FINITE: &[&str] = &[
    "Abs",
    "Add",
    "Ceil",
    "Celu",
    "Clip",
    "Cos",
    "Elu",
    "Erf",
    "Floor",
    "Gelu",
    "HardSigmoid",
    "HardSwish",
    "LeakyRelu",
    "Max",
    "Mean",
    "Min",
    "Mish",
    "Mul",
    "Neg",
    "PRelu",
    "Relu",
    "Round",
    "Selu",
    "Sigmoid",
    "Sign",
    "Sin",
    "Softplus",
    "Softsign",
    "Sub",
    "Sum",
    "Swish",
    "Tanh",
    "ThresholdedRelu",
    "com.microsoft.FastGelu",
    "com.microsoft.Gelu",
    "com.microsoft.QuickGelu",
];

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
            "com.microsoft.FastGelu" if node.optional(1).is_none() => elementwise(node, block),
            _ if matches!(node.class(), Class::Unary | Class::Broadcasting) => elementwise(node, block),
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

fn pool<'a>(node: Node<'a>, name: &str) -> Match<Form<'a>> {
    let (x, call) = (node.input(0)?, node.call()?);
    channels(x)?;
    require!(node.output_at(1).is_none(), "the blocked MaxPool gives no indices");
    if name == "AveragePool" {
        let window = ops::Window::of_pool(&call)?;
        require!(window.dilations.iter().all(|&step| step == 1), "the blocked AveragePool is not used with dilations");
        let overhangs = window.ceil_mode && call.flag("count_include_pad")?;
        require!(!overhangs, "the blocked AveragePool would count what lies beyond the padding");
    }
    let mut op = Operator::new(&format!("{}.{name}", crate::ir::NCHWC));
    op.attributes = node.op().attributes.clone();
    Ok(Form::Spatial { x, op })
}

fn global_pool<'a>(node: Node<'a>, name: &str) -> Match<Form<'a>> {
    let x = node.input(0)?;
    channels(x)?;
    let reduce = ops::Reduce::of(&node.call()?)?;
    matching!(reduce.axes == [2, 3] && reduce.keep_dims);
    Ok(Form::Spatial { x, op: Operator::new(name) })
}

fn upsample(node: Node) -> Match<Form> {
    let (x, call) = (node.input(0)?, node.call()?);
    channels(x)?;
    let (from, to) = (x.shape()?, node.output()?.shape()?);
    let scale = |axis: usize| to.get(axis)?.exact_div(&from[axis])?.as_usize().filter(|&scale| scale > 0);
    let [Some(1), Some(1), Some(down), Some(across)] = [0, 1, 2, 3].map(scale) else {
        return Err(decline!("it does not scale just the height and the width by whole numbers"));
    };
    // A scale of 2.1 can double a small size, and still sample elsewhere than 2 does.
    let given = ops::Resize::scales(&call)?.ok_or_else(|| decline!("the scales are not constant"))?;
    require!(given.iter().all(|scale| scale.fract() == 0.0), "a scale is not a whole number");
    let resize = ops::Resize::of(&call)?;
    require!(resize.is_plain, "the blocked Upsample has no antialiasing, exclusion or policy for the aspect ratio");

    // PyTorch's variant differs only for a result of size 1, which whole scales give only where they are 1.
    let transformation = resize.transformation.trim_start_matches("pytorch_");
    let linear = match (resize.mode, transformation, resize.rounding) {
        ("nearest", "asymmetric", "floor") | ("nearest", "half_pixel", "round_prefer_floor" | "round_prefer_ceil") => {
            None
        }
        ("linear", ..) if Upsample::TRANSFORMATIONS.contains(&transformation) => Some(transformation),
        (mode, ..) => return Err(decline!("the blocked Upsample has no `{mode}` with `{transformation}`")),
    };
    Ok(Form::Spatial { x, op: Upsample { scales: [down, across], linear }.operator() })
}

fn batch_norm(node: Node) -> Match<Form> {
    let x = node.input(0)?;
    channels(x)?;
    let (factors, addends): (Vec<f32>, Vec<f32>) =
        batch_norm_terms(node)?.iter().map(|term| (term.scale as f32, term.shift as f32)).unzip();
    require!(factors.iter().chain(&addends).all(|number| number.is_finite()), "its statistics are not finite");
    Ok(Form::PerChannel { x, factors, addends })
}

fn per_channel(node: Node) -> Match<Form> {
    node.either(|x, constant| {
        let (count, tensor) = (channels(x)?, constant.fact().constant().or_miss()?);
        matching!(tensor.shape() == [count, 1, 1] || tensor.shape() == [1, count, 1, 1]);
        let numbers = tensor.values::<f32>()?.into_owned();
        let (factors, addends) = if node.is("Mul") { (numbers, vec![0.0; count]) } else { (vec![1.0; count], numbers) };
        Ok(Form::PerChannel { x, factors, addends })
    })
}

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

fn elementwise(node: Node, block: Block) -> Match<Form> {
    let y = node.output()?;
    let (count, shape) = (channels(y)?, y.shape()?);
    matching!(node.is_pure() && node.outputs().count() == 1);
    let is_scalar = |value: Value| value.fact().element_count() == Some(Dim::ONE);
    let (mut operands, mut scalars) = (Vec::new(), Vec::new());
    for (slot, value) in (0..node.input_slots().len()).filter_map(|slot| Some((slot, node.optional(slot)?))) {
        if is_scalar(value) && (value.is_constant() || !value.has_shape_of(y)) {
            scalars.push(value);
            continue;
        }
        matching!(slot == 0 || node.class() != Class::Unary);
        let repeats = repeats(value, shape).ok_or_else(|| decline!("{value} is not known to have the shape of {y}"))?;
        require!(!value.is_constant(), "the constant {value} is not blocked");
        operands.push(Operand { slot, value, repeats });
    }
    matching!(operands.iter().any(|operand| operand.repeats == [1, 1]));

    if !block.divides(count) {
        let divides_by_number = node.is("Div") && node.input(1)?.scalar().is_some_and(|divisor| divisor.abs() >= 1.0);
        let is_finite = |scalar: &Value| scalar.scalar().is_some_and(f64::is_finite);
        let stays_finite = divides_by_number || STAY_FINITE.iter().any(|name| node.is(name));
        require!(
            stays_finite && scalars.iter().all(is_finite),
            "it could turn the padding of {count} channels into infinities or NaN"
        );
    }
    Ok(Form::Same(operands))
}

/// How often to repeat the height and the width of an operand to give it the result's shape.
fn repeats(operand: Value, result: &[Dim]) -> Option<[usize; 2]> {
    channels(operand).ok()?;
    let shape = operand.shape().ok().filter(|shape| shape[..2] == result[..2])?;
    let along = |axis: usize| match &shape[axis] {
        size if *size == result[axis] => Some(1),
        size => result[axis].as_usize().filter(|&count| *size == 1 && count > 0),
    };
    Some([along(2)?, along(3)?])
}
