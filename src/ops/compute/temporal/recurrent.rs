//! RNN, GRU and LSTM.

use super::dot;
use crate::ops::Fallback::{Int, String as Text};
use crate::ops::Role;
use crate::ops::Trait::{BearsFloat16, Gated, Noisy};
use crate::ops::claims::cost;
use crate::ops::compute::elementwise::activation::{activate, fused_activation};
use crate::ops::compute::support::*;
use graphwright_kernels::Activation;

const FORWARD: (&str, Fallback) = ("direction", Text("forward"));
const TIME_MAJOR: (&str, Fallback) = ("layout", Int(0));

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
    let ([first, second, _], [_, _, mut hidden]) = (dims_of(call, 0)?, dims_of(call, 2)?);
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

#[derive(Clone, Copy)]
enum Kind {
    Plain,
    Gru { linear_before_reset: bool },
    Lstm { input_forget: bool },
}

impl Kind {
    /// The kind, its number of gates and its default activations.
    fn of(call: &Call) -> Result<(Kind, usize, &'static [Activation])> {
        use Activation::{Sigmoid, Tanh};
        Ok(match call.op.name {
            "GRU" => (Kind::Gru { linear_before_reset: call.flag("linear_before_reset")? }, 3, &[Sigmoid, Tanh]),
            "LSTM" => (Kind::Lstm { input_forget: call.flag("input_forget")? }, 4, &[Sigmoid, Tanh, Tanh]),
            _ => (Kind::Plain, 1, &[Tanh]),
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
    kind: Kind,
    input_weights: &'a [f64],
    state_weights: &'a [f64],
    input_bias: &'a [f64],
    state_bias: &'a [f64],
    peepholes: &'a [f64],
    activations: &'a [Activation],
    clip: f64,
}

impl Cell<'_> {
    /// Advances the hidden state `h`, and an LSTM's cell state `c`, by one input.
    fn step(&self, x: &[f64], h: &mut [f64], c: &mut [f64]) {
        let (previous, size) = (h.to_vec(), h.len());
        let from_input = |row: usize| dot(&self.input_weights[row * x.len()..], x) + self.input_bias[row];
        let from_state =
            |row: usize, state: &[f64]| dot(&self.state_weights[row * size..], state) + self.state_bias[row];
        let sum = |gate: usize, unit: usize| from_input(gate * size + unit) + from_state(gate * size + unit, &previous);
        let apply = |which: usize, x: f64| activate(self.activations[which], x.clamp(-self.clip, self.clip));
        match self.kind {
            Kind::Plain => h.iter_mut().enumerate().for_each(|(unit, h)| *h = apply(0, sum(0, unit))),
            Kind::Gru { linear_before_reset } => {
                let reset: Vec<f64> = (0..size).map(|unit| apply(0, sum(1, unit))).collect();
                let kept: Vec<f64> = reset.iter().zip(&previous).map(|(reset, h)| reset * h).collect();
                for (unit, h) in h.iter_mut().enumerate() {
                    let (row, update) = (2 * size + unit, apply(0, sum(0, unit)));
                    let recalled = if linear_before_reset {
                        reset[unit] * from_state(row, &previous)
                    } else {
                        from_state(row, &kept)
                    };
                    *h = (1.0 - update) * apply(1, from_input(row) + recalled) + update * *h;
                }
            }
            Kind::Lstm { input_forget } => {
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
    require_elements(call, 0..3)?;
    let [y_shape, state_shape] = static_shapes(infer(call)?)?;
    let ((kind, gates, defaults), directions) = (Kind::of(call)?, directions(call)?);
    let (count, hidden, [first, second, width]) = (directions.len(), state_shape[2], sizes_of(call.tensor(0)?)?);
    // Strides in whole vectors: of x by [time, sample], y by [time, direction, sample], a state by [direction, sample].
    let ([steps, batch], x_strides, y_strides, state_strides) = match call.flag("layout")? {
        true => ([second, first], [1, second], [count, 1, second * count], [1, count]),
        false => ([first, second], [second, 1], [count * second, second, 1], [second, 1]),
    };
    let (x, rows) = (floats(call.tensor(0)?)?, gates * hidden);
    let input_weights = floats_shaped(call.tensor(1)?, &[count, rows, width])?;
    let state_weights = floats_shaped(call.tensor(2)?, &[count, rows, hidden])?;
    let bias = floats_or(call.optional_tensor(3)?, &[count, 2 * rows], 0.0)?;
    let lengths = floats_or(call.optional_tensor(4)?, &[batch], steps as f64)?;
    let mut h = floats_or(call.optional_tensor(5)?, &state_shape, 0.0)?;
    let mut c = floats_or(call.optional_tensor(6)?, &state_shape, 0.0)?;
    let peepholes = floats_or(call.optional_tensor(7)?, &[count, 3 * hidden], 0.0)?;
    let activations =
        Some(named_activations(call)?).filter(|named| !named.is_empty()).unwrap_or(defaults.repeat(count));
    ensure!(activations.len() >= defaults.len() * count, "it names too few activations");
    let clip = call.attributes.float("clip")?.map_or(f64::INFINITY, f64::from);
    ensure!(clip > 0.0, "attribute `clip` must be positive");

    let mut y = filled(&y_shape, 0.0)?;
    spend(&[y.len(), gates, width + hidden])?;
    for (direction, &backward) in directions.iter().enumerate() {
        let (input_bias, state_bias) = bias[direction * 2 * rows..].split_at(rows);
        let cell = Cell {
            kind,
            input_weights: &input_weights[direction * rows * width..],
            state_weights: &state_weights[direction * rows * hidden..],
            input_bias,
            state_bias,
            peepholes: &peepholes[direction * 3 * hidden..],
            activations: &activations[direction * defaults.len()..],
            clip,
        };
        for (sample, &length) in lengths.iter().enumerate() {
            let length = position_below(length as i64, steps + 1)?;
            let at = offset_of(&[direction, sample], &state_strides) * hidden;
            let (h, c) = (&mut h[at..][..hidden], &mut c[at..][..hidden]);
            if length == 0 {
                // ONNX Runtime reports zeros here, and not the initial state.
                h.fill(0.0);
                c.fill(0.0);
            }
            for time in (0..length).map(|step| if backward { length - 1 - step } else { step }) {
                cell.step(&x[offset_of(&[time, sample], &x_strides) * width..][..width], h, c);
                y[offset_of(&[time, direction, sample], &y_strides) * hidden..][..hidden].copy_from_slice(h);
            }
        }
    }
    float_outputs(call, [y, h, c])
}

/// Each step of each sequence meets all the input and recurrent weights.
fn flops(sizes: &cost::Sizes) -> Option<f64> {
    Some(2.0 * sizes.input(0)?.iter().take(2).product::<f64>() * (sizes.read(1)? + sizes.read(2)?))
}
