//! The gates of recurrent cells, each computed in one pass over the hidden units.

use super::Activation;
use super::activation::activate;
use super::math;
use super::rows::Rows;
use super::simd::{Isa, Kernel, Vector, inlined};

/// One sample's sums for all gates, in ONNX's order: what the input gives, and what the state gives.
pub type GateSums<'a> = [&'a [f32]; 2];

/// What a cell does between its products.
#[derive(Clone, Copy, Debug)]
pub struct Gates<'a> {
    /// ONNX's `f`, `g` and `h`, as far as the cell has them.
    pub activations: [Activation; 3],
    /// The bound on the inputs of `f` and `g`.
    pub clip: f32,
    /// An LSTM's weights on its cell state, or nothing.
    pub peepholes: &'a [f32],
    /// Whether an LSTM forgets as much as its input gate admits.
    pub couples_gates: bool,
}

/// One pass, with the state that it updates.
#[derive(Debug)]
pub enum Update<'a> {
    Plain {
        hidden: &'a mut [f32],
    },
    Lstm {
        hidden: &'a mut [f32],
        cell: &'a mut [f32],
    },
    /// Writes the hidden state times a GRU's reset gate.
    Reset {
        hidden: &'a [f32],
        kept: &'a mut [f32],
    },
    /// `resets` says that the reset gate is still to be applied to what the state gives.
    Gru {
        hidden: &'a mut [f32],
        resets: bool,
    },
}

impl Gates<'_> {
    /// Panics if the sums are too few for the state.
    pub fn apply(&self, sums: GateSums<'_>, update: Update<'_>, isa: Isa) {
        isa.dispatch((self, sums, update));
    }

    #[inline(always)]
    fn clipped<V: Vector>(&self, which: usize, x: V) -> V {
        function(self.activations[which], x.at_least(V::splat(-self.clip)).at_most(V::splat(self.clip)))
    }
}

impl Kernel for (&Gates<'_>, GateSums<'_>, Update<'_>) {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (gates, [given, recalled], mut update) = self;
        let size = match &update {
            Update::Plain { hidden } | Update::Lstm { hidden, .. } | Update::Gru { hidden, .. } => hidden.len(),
            Update::Reset { hidden, .. } => hidden.len(),
        };
        for unit in (0..size).step_by(V::LANES) {
            let part = inlined!(|values: &[f32], gate: usize| V::load(&values[gate * size + unit..(gate + 1) * size]));
            let (sum, one) = (inlined!(|gate: usize| part(given, gate) + part(recalled, gate)), V::splat(1.0));
            match &mut update {
                Update::Plain { hidden } => gates.clipped(0, sum(0)).store(&mut hidden[unit..]),
                Update::Reset { hidden, kept } => (gates.clipped(0, sum(1)) * part(hidden, 0)).store(&mut kept[unit..]),
                Update::Gru { hidden, resets } => {
                    let memory = if *resets { gates.clipped(0, sum(1)) * part(recalled, 2) } else { part(recalled, 2) };
                    let (keep, candidate) = (gates.clipped(0, sum(0)), gates.clipped(1, part(given, 2) + memory));
                    (one - keep).mul_add(candidate, keep * part(hidden, 0)).store(&mut hidden[unit..]);
                }
                Update::Lstm { hidden, cell } => {
                    // The gates are stored as input, output, forget and cell.
                    let gate = inlined!(|gate: usize, cell: V| match gates.peepholes {
                        [] => gates.clipped(0, sum(gate)),
                        peepholes => gates.clipped(0, part(peepholes, gate).mul_add(cell, sum(gate))),
                    });
                    let before = part(cell, 0);
                    let input = gate(0, before);
                    let forget = if gates.couples_gates { one - input } else { gate(2, before) };
                    let after = forget.mul_add(before, input * gates.clipped(1, sum(3)));
                    after.store(&mut cell[unit..]);
                    (gate(1, after) * function(gates.activations[2], after)).store(&mut hidden[unit..]);
                }
            }
        }
    }
}

/// The usual functions stay in registers.
#[inline(always)]
fn function<V: Vector>(activation: Activation, x: V) -> V {
    match activation {
        Activation::Sigmoid => math::sigmoid(x),
        Activation::Tanh => math::tanh(x),
        other => {
            let mut lanes = x.to_array();
            activate::<V>(other, Rows::in_place(&mut lanes[..V::LANES], V::LANES));
            V::load(&lanes)
        }
    }
}
