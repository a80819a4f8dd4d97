//! RNN, GRU and LSTM, and ONNX Runtime's LSTM with 8-bit weights.

use super::dot;
use crate::ops::Fallback::{Int, String as Text};
use crate::ops::Role;
use crate::ops::Trait::{BearsFloat16, Gated, Noisy};
use crate::ops::claims::cost;
use crate::ops::compute::elementwise::activation::{activate, fused_activation};
use crate::ops::compute::support::*;
use graphwright_kernels::{Activation, Isa, Quantization};

const FORWARD: (&str, Fallback) = ("direction", Text("forward"));
const TIME_MAJOR: (&str, Fallback) = ("layout", Int(0));

/// Its weights are transposed, and inputs 8 to 11 are their scales and zero points. It rounds the whole input to 8 bits
/// at once, and the hidden state of the whole batch at each step.
const QUANTIZED_LSTM: &str = "com.microsoft.DynamicQuantizeLSTM";

const LENGTHS: Role = Role::Length(|call| call.size(0, call.int("layout").ok()?));

const fn recurrent_op(name: &'static str, inputs: usize) -> Op {
    Op::new(name, 1)
        .traits(&[Noisy, Gated, BearsFloat16])
        .roles(&[Role::Data, Role::Data, Role::Data, Role::Data, LENGTHS])
        .flops(flops)
        .inputs(3, inputs)
        .infer(infer)
        .evaluate(recur)
}

pub(in crate::ops) const OPS: &[Op] = &[
    recurrent_op("RNN", 6).defaults(&[FORWARD, TIME_MAJOR]),
    recurrent_op("GRU", 6).defaults(&[FORWARD, TIME_MAJOR, ("linear_before_reset", Int(0))]),
    recurrent_op("LSTM", 8).defaults(&[FORWARD, TIME_MAJOR, ("input_forget", Int(0))]),
    recurrent_op(QUANTIZED_LSTM, 12).without(&[Gated, BearsFloat16]).nonstandard().defaults(&[
        FORWARD,
        TIME_MAJOR,
        ("input_forget", Int(0)),
    ]),
];

/// For each direction, whether it runs backward.
fn directions(call: &Call) -> Result<&'static [bool]> {
    match call.string("direction")? {
        "forward" => Ok(&[false]),
        "reverse" => Ok(&[true]),
        "bidirectional" => Ok(&[false, true]),
        other => Err(invalid!("`{other}` is not a direction")),
    }
}

fn infer(call: &Call) -> Result<Vec<Fact>> {
    let ([first, second, _], [_, rows, columns]) = (dims_of(call, 0)?, dims_of(call, 2)?);
    let mut hidden = if call.op.name == QUANTIZED_LSTM { rows } else { columns };
    if call.attributes.get("hidden_size").is_some() {
        hidden = same_size(&hidden, &positive_attribute(call, "hidden_size")?.into())?;
    }
    let (dtype, directions) = (call.input(0)?.dtype, Dim::from(directions(call)?.len()));
    let (all, last) = match call.flag("layout")? {
        true => ([first.clone(), second, directions.clone(), hidden.clone()], [first, directions, hidden]),
        false => ([first, directions.clone(), second.clone(), hidden.clone()], [directions, second, hidden]),
    };
    Ok(vec![shaped(dtype, all), shaped(dtype, last.clone()), shaped(dtype, last)])
}

/// What a cell computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    Plain,
    Gru { linear_before_reset: bool },
    Lstm { input_forget: bool },
}

/// The settings of a recurrent operator.
#[derive(Clone, Debug)]
pub(crate) struct Recurrence {
    pub kind: CellKind,
    pub gates: usize,
    /// For each direction, whether it runs backward, and its activations as far as the cell has them.
    pub directions: Vec<(bool, [Activation; 3])>,
    pub clip: f32,
    /// Whether the batch is the first axis, and not time.
    pub batch_first: bool,
    pub is_quantized: bool,
}

impl Recurrence {
    pub fn of(call: &Call) -> Result<Recurrence> {
        use Activation::{Sigmoid, Tanh};
        let (kind, gates, defaults): (_, _, &[_]) = match call.op.name {
            "RNN" => (CellKind::Plain, 1, &[Tanh]),
            "GRU" => (CellKind::Gru { linear_before_reset: call.flag("linear_before_reset")? }, 3, &[Sigmoid, Tanh]),
            _ => (CellKind::Lstm { input_forget: call.flag("input_forget")? }, 4, &[Sigmoid, Tanh, Tanh]),
        };
        let directions = directions(call)?;
        let named = Some(named_activations(call)?).filter(|named| !named.is_empty());
        let activations = named.unwrap_or(defaults.repeat(directions.len()));
        ensure!(activations.len() >= defaults.len() * directions.len(), "it names too few activations");
        let own =
            activations.chunks(defaults.len()).map(|own| std::array::from_fn(|which| own[which.min(own.len() - 1)]));
        let clip = call.attributes.float("clip")?.unwrap_or(f32::INFINITY);
        ensure!(clip > 0.0, "attribute `clip` must be positive");
        let (batch_first, is_quantized) = (call.flag("layout")?, call.op.name == QUANTIZED_LSTM);
        Ok(Recurrence {
            kind,
            gates,
            directions: directions.iter().copied().zip(own).collect(),
            clip,
            batch_first,
            is_quantized,
        })
    }
}

/// The activations that the node names. Each takes the next `alpha` and `beta` if it has a use for them.
fn named_activations(call: &Call) -> Result<Vec<Activation>> {
    let mut alphas = call.attributes.floats("activation_alpha")?.unwrap_or_default().iter();
    let mut betas = call.attributes.floats("activation_beta")?.unwrap_or_default().iter();
    let mut activations = Vec::new();
    for name in call.attributes.strings("activations")?.unwrap_or_default() {
        let name = String::from_utf8_lossy(name);
        let parameters: Vec<f32> = match &*name {
            "LeakyRelu" | "ThresholdedRelu" | "Elu" => alphas.next().into_iter().copied().collect(),
            "ScaledTanh" | "HardSigmoid" => alphas.next().into_iter().chain(betas.next()).copied().collect(),
            _ => Vec::new(),
        };
        activations.push(fused_activation(&name, &parameters)?);
    }
    Ok(activations)
}

/// The parameters of one direction.
struct Cell<'a> {
    kind: CellKind,
    input_weights: &'a [f64],
    state_weights: &'a [f64],
    input_bias: &'a [f64],
    state_bias: &'a [f64],
    peepholes: &'a [f64],
    activations: &'a [Activation],
    clip: f64,
}

impl Cell<'_> {
    /// Advances the hidden state `h`, and an LSTM's cell state `c`, by one input. `previous` is `h` as the products see it.
    fn step(&self, x: &[f64], previous: &[f64], h: &mut [f64], c: &mut [f64]) {
        let size = h.len();
        let from_input = |row: usize| dot(&self.input_weights[row * x.len()..], x) + self.input_bias[row];
        let from_state =
            |row: usize, state: &[f64]| dot(&self.state_weights[row * size..], state) + self.state_bias[row];
        let sum = |gate: usize, unit: usize| from_input(gate * size + unit) + from_state(gate * size + unit, previous);
        let apply = |which: usize, x: f64| activate(self.activations[which], x.clamp(-self.clip, self.clip));
        match self.kind {
            CellKind::Plain => h.iter_mut().enumerate().for_each(|(unit, h)| *h = apply(0, sum(0, unit))),
            CellKind::Gru { linear_before_reset } => {
                let reset: Vec<f64> = (0..size).map(|unit| apply(0, sum(1, unit))).collect();
                let kept: Vec<f64> = reset.iter().zip(previous).map(|(reset, h)| reset * h).collect();
                for (unit, h) in h.iter_mut().enumerate() {
                    let (row, update) = (2 * size + unit, apply(0, sum(0, unit)));
                    let recalled = if linear_before_reset {
                        reset[unit] * from_state(row, previous)
                    } else {
                        from_state(row, &kept)
                    };
                    *h = (1.0 - update) * apply(1, from_input(row) + recalled) + update * *h;
                }
            }
            CellKind::Lstm { input_forget } => {
                for (unit, (h, c)) in h.iter_mut().zip(c).enumerate() {
                    // The gates are stored as input, output, forget and cell.
                    let gate = |gate: usize, c: f64| apply(0, sum(gate, unit) + self.peepholes[gate * size + unit] * c);
                    let input = gate(0, *c);
                    let forget = if input_forget { 1.0 - input } else { gate(2, *c) };
                    *c = forget * *c + input * apply(1, sum(3, unit));
                    *h = gate(1, *c) * activate(self.activations[2], *c);
                }
            }
        }
    }
}

fn recur(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, 1..3)?;
    let [y_shape, state_shape] = static_shapes(infer(call)?)?;
    let Recurrence { kind, gates, directions, clip, batch_first, is_quantized } = Recurrence::of(call)?;
    let (count, hidden, [first, second, width]) = (directions.len(), state_shape[2], sizes_of(call.tensor(0)?)?);
    // Strides in whole vectors: of x by [time, sample], y by [time, direction, sample], a state by [direction, sample].
    let ([steps, batch], x_strides, y_strides, state_strides) = match batch_first {
        true => ([second, first], [1, second], [count, 1, second * count], [1, count]),
        false => ([first, second], [second, 1], [count * second, second, 1], [second, 1]),
    };
    let as_multiplied = |values: Vec<f64>| if is_quantized { rounded_to_levels(&values) } else { values };
    let rows = gates * hidden;
    let weights = |slot, shape: [usize; 3]| match is_quantized {
        true => dequantized_weights(call, slot, shape),
        false => floats_shaped(call.tensor(slot)?, &shape),
    };
    let (input_weights, state_weights) = (weights(1, [count, rows, width])?, weights(2, [count, rows, hidden])?);
    let bias = floats_or(call.optional_tensor(3)?, &[count, 2 * rows], 0.0)?;
    let lengths = floats_or(call.optional_tensor(4)?, &[batch], steps as f64)?;
    let mut h = floats_or(call.optional_tensor(5)?, &state_shape, 0.0)?;
    let mut c = floats_or(call.optional_tensor(6)?, &state_shape, 0.0)?;
    let peepholes = floats_or(call.optional_tensor(7)?, &[count, 3 * hidden], 0.0)?;
    let lengths: Vec<usize> =
        lengths.iter().map(|&length| position_below(length as i64, steps + 1)).collect::<Result<_>>()?;
    // Steps that are padding in every sequence must not enter the scale of a quantized input.
    let (mut x, longest) = (floats(call.tensor(0)?)?, lengths.iter().copied().max().unwrap_or(0));
    for (time, sample) in (longest..steps).flat_map(|time| (0..batch).map(move |sample| (time, sample))) {
        x[offset_of(&[time, sample], &x_strides) * width..][..width].fill(0.0);
    }
    let x = as_multiplied(x);

    let mut y = filled(&y_shape, 0.0)?;
    spend(&[y.len(), gates, width + hidden])?;
    for (direction, (backward, activations)) in directions.iter().enumerate() {
        let (input_bias, state_bias) = bias[direction * 2 * rows..].split_at(rows);
        let cell = Cell {
            kind,
            input_weights: &input_weights[direction * rows * width..],
            state_weights: &state_weights[direction * rows * hidden..],
            input_bias,
            state_bias,
            peepholes: &peepholes[direction * 3 * hidden..],
            activations,
            clip: clip.into(),
        };
        let state_of = |sample: usize| offset_of(&[direction, sample], &state_strides) * hidden;
        for step in 0..steps {
            let previous =
                as_multiplied((0..batch).flat_map(|sample| &h[state_of(sample)..][..hidden]).copied().collect());
            for (sample, &length) in lengths.iter().enumerate().filter(|&(_, &length)| step < length) {
                let time = if *backward { length - 1 - step } else { step };
                let (h, c) = (&mut h[state_of(sample)..][..hidden], &mut c[state_of(sample)..][..hidden]);
                let x = &x[offset_of(&[time, sample], &x_strides) * width..][..width];
                cell.step(x, &previous[sample * hidden..][..hidden], h, c);
                y[offset_of(&[time, direction, sample], &y_strides) * hidden..][..hidden].copy_from_slice(h);
            }
        }
        // For an empty sequence, ONNX Runtime reports zeros and not the initial state.
        for sample in (0..batch).filter(|&sample| lengths[sample] == 0) {
            h[state_of(sample)..][..hidden].fill(0.0);
            c[state_of(sample)..][..hidden].fill(0.0);
        }
    }
    float_outputs(call, [y, h, c])
}

/// The values after DynamicQuantizeLinear and DequantizeLinear.
fn rounded_to_levels(values: &[f64]) -> Vec<f64> {
    let (values, isa): (Vec<f32>, _) = (values.iter().map(|&value| value as f32).collect(), Isa::detect());
    let (quantization, mut levels) = (Quantization::covering(&values, isa), vec![0; values.len()]);
    quantization.quantize(&values, &mut levels, isa);
    levels
        .into_iter()
        .map(|level| f64::from(i32::from(level) - quantization.zero) * f64::from(quantization.scale))
        .collect()
}

/// 8-bit weights in the order of float ones. Each direction has one scale and zero point, or one for each row.
fn dequantized_weights(call: &Call, slot: usize, [count, rows, depth]: [usize; 3]) -> Result<Vec<f64>> {
    let levels = floats_shaped(call.tensor(slot)?, &[count, depth, rows])?;
    let (scales, zeros) = (floats(call.tensor(6 + 2 * slot)?)?, floats(call.tensor(7 + 2 * slot)?)?);
    let fits = scales.len() == zeros.len() && [count, count * rows].contains(&scales.len());
    ensure!(fits, "input {slot} needs a scale and a zero point for each direction, or for each of its {rows} columns");
    let weight = |index: usize| {
        let (row, at) = (index / depth, index / depth * scales.len() / (count * rows));
        (levels[(row / rows * depth + index % depth) * rows + row % rows] - zeros[at]) * scales[at]
    };
    Ok((0..levels.len()).map(weight).collect())
}

/// Each step of each sequence meets all the input and recurrent weights.
fn flops(sizes: &cost::Sizes) -> Option<f64> {
    Some(2.0 * sizes.input(0)?.iter().take(2).product::<f64>() * (sizes.read(1)? + sizes.read(2)?))
}
