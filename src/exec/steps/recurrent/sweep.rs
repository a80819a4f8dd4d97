//! The run of a recurrent step: each direction in turn goes through time.

use super::weights::Factor;
use crate::error::{Result, invalid};
use crate::exec::step::{Io, Source, Target};
use crate::ops::CellKind;
use graphwright_kernels::{Activation, Gates, Update};

pub(super) struct Direction {
    pub is_backward: bool,
    pub activations: [Activation; 3],
    pub input: Factor,
    pub state: Factor,
    /// The columns that multiply the state after its reset gate, if any do.
    pub kept: Option<Factor>,
}

/// All operands are dense, with time before the direction, and that before the batch.
pub(super) struct Sweep {
    pub kind: CellKind,
    pub clip: f32,
    /// The steps in time, the batch, the hidden units, and the units of all gates.
    pub sizes: [usize; 4],
    pub directions: Vec<Direction>,
    pub x: Source,
    pub bias: Option<Source>,
    pub lengths: Option<Source>,
    /// The hidden state and the cell state.
    pub initial: [Option<Source>; 2],
    pub peepholes: Option<Source>,
    /// All hidden states, the last one, and the last cell state.
    pub results: [Target; 3],
    pub scratch: Target,
}

impl Sweep {
    pub fn run(&self, io: &mut Io) -> Result<()> {
        let ([steps, batch, hidden, columns], count, isa) = (self.sizes, self.directions.len(), io.workspace.isa());
        let lengths = io.read_optional::<i32>(&self.lengths);
        if let Some(length) =
            lengths.iter().find(|&&length| !usize::try_from(length).is_ok_and(|length| length <= steps))
        {
            return Err(invalid!("a sequence of {steps} steps cannot have length {length}"));
        }
        let length_of = |sample: usize| lengths.get(sample).map_or(steps, |&length| length as usize);
        let [all, mut h, mut c] = self.results.map(|result| io.write::<f32>(result));
        for (state, initial) in [&mut h, &mut c].into_iter().zip(&self.initial) {
            match initial {
                Some(initial) => state.copy_from_slice(io.read_all(initial)),
                None => state.fill(0.0),
            }
        }
        if !lengths.is_empty() {
            all.fill(0.0);
        }
        // Steps that are padding in every sequence must not enter the scale of a quantized input.
        let (longest, x) = ((0..batch).map(length_of).max().unwrap_or(0), io.read_all::<f32>(&self.x));
        let x = &x[..x.len() / steps * longest];
        let (projected, rest) = io.write::<f32>(self.scratch).split_at_mut(longest * batch * columns);
        let (recalled, rest) = rest.split_at_mut(batch * columns);
        let kept = &mut rest[..batch * hidden];

        let states = h.chunks_exact_mut(batch * hidden).zip(c.chunks_exact_mut(batch * hidden));
        for (index, (direction, (h, c))) in self.directions.iter().zip(states).enumerate() {
            let (bias, peepholes) = (io.read_optional::<f32>(&self.bias), io.read_optional::<f32>(&self.peepholes));
            let bias = |first: usize, factor: &Factor| {
                bias.get(2 * index * columns + first..)
                    .and_then(|rest| rest.get(..factor.columns()))
                    .unwrap_or_default()
            };
            let gates = Gates {
                activations: direction.activations,
                clip: self.clip,
                peepholes: peepholes.chunks(3 * hidden).nth(index).unwrap_or_default(),
                couples_gates: self.kind == CellKind::Lstm { input_forget: true },
            };
            if longest > 0 {
                direction.input.multiply(x, bias(0, &direction.input), (projected, columns), io);
            }
            for step in 0..longest {
                crate::support::interrupt::check()?;
                let time = |sample: usize| if direction.is_backward { length_of(sample) - 1 - step } else { step };
                let active = || {
                    (0..batch)
                        .filter(|&sample| step < length_of(sample))
                        .map(|sample| (sample, sample * hidden..(sample + 1) * hidden))
                };
                let given = |sample: usize| &projected[(time(sample) * batch + sample) * columns..][..columns];
                direction.state.multiply(h, bias(columns, &direction.state), (recalled, columns), io);
                if let Some(factor) = &direction.kept {
                    kept.fill(0.0);
                    for (sample, units) in active() {
                        let update = Update::Reset { hidden: &h[units.clone()], kept: &mut kept[units] };
                        gates.apply([given(sample), &recalled[sample * columns..]], update, isa);
                    }
                    factor.multiply(
                        kept,
                        bias(columns + 2 * hidden, factor),
                        (&mut recalled[2 * hidden..], columns),
                        io,
                    );
                }
                for (sample, units) in active() {
                    let update = match (self.kind, &mut h[units.clone()]) {
                        (CellKind::Plain, hidden) => Update::Plain { hidden },
                        (CellKind::Gru { linear_before_reset }, hidden) => {
                            Update::Gru { hidden, resets: linear_before_reset }
                        }
                        (CellKind::Lstm { .. }, hidden) => Update::Lstm { hidden, cell: &mut c[units.clone()] },
                    };
                    gates.apply([given(sample), &recalled[sample * columns..]], update, isa);
                    all[((time(sample) * count + index) * batch + sample) * hidden..][..hidden]
                        .copy_from_slice(&h[units]);
                }
            }
            // For an empty sequence, ONNX Runtime reports zeros and not the initial state.
            for sample in (0..batch).filter(|&sample| length_of(sample) == 0) {
                h[sample * hidden..][..hidden].fill(0.0);
                c[sample * hidden..][..hidden].fill(0.0);
            }
        }
        Ok(())
    }
}
