//! ```text
//! zeros = Expand(0, [2, Shape(x)[1], 64])
//! y = LSTM(x, w, r, b, , zeros, zeros)      =>   y = LSTM(x, w, r, b)
//! ```
//!
//! A recurrent layer that is given no state starts from zeros. Exporters build those to the size of the batch all the
//! same, with a handful of nodes that can then go.
//!
//! Only the last inputs are dropped, since not every runtime reads a list of inputs with a gap before a state. tract
//! needs a state if the batch is dynamic. Where the zeros must stay, one ConstantOfShape makes them. It
//! does so for one direction, since tract fails on a state that is filled for both at once.

use crate::ir::Operator;
use crate::ops::{ConstantOfShape, Trait};
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::target::Pitfall;
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::exact(
    "zero-states",
    "Drops or simplifies an initial state of zeros that is built at run time for an RNN, GRU or LSTM",
    &[Rule::on(LAYERS, drop_states), Rule::on(LAYERS, fill_states)],
);

const LAYERS: &[&str] = &["RNN", "GRU", "LSTM"];

/// The slots of the hidden state and of an LSTM's cell state.
const STATES: [usize; 2] = [5, 6];

/// How many nodes one proof looks through.
const MAX_VISITS: usize = 32;

/// The slots that hold zeros which are built at run time. There is at least one.
fn zero_states(layer: Node) -> Match<Vec<usize>> {
    let is_built_zeros = |slot: &usize| {
        let mut visits_left = MAX_VISITS;
        layer.optional(*slot).is_some_and(|state| !state.is_constant() && is_zeros(state, &mut visits_left))
    };
    let zeros: Vec<usize> = STATES.into_iter().filter(is_built_zeros).collect();
    matching!(!zeros.is_empty());
    Ok(zeros)
}

fn drop_states(layer: Node) -> Answer {
    let (zeros, slots) = (zero_states(layer)?, layer.input_slots());
    let kept =
        (0..slots.len()).rfind(|slot| slots[*slot].is_some() && !zeros.contains(slot)).map_or(0, |last| last + 1);
    require!(zeros.iter().any(|&slot| slot >= kept), "a later input would be left behind a gap");
    if layer.input(0)?.shape()?.get(batch_axis(layer)?).is_none_or(|batch| batch.as_int().is_none()) {
        layer.settings().avoid(Pitfall::NoStateForOpenBatch)?;
    }

    let mut patch = layer.patch();
    let wanted: Vec<bool> = layer.model()[layer.id].outputs().iter().map(Option::is_some).collect();
    let results = patch.node_with_slots(layer.op().clone(), slots[..kept].iter().copied(), &wanted);
    patch.replace_outputs(layer, results);
    Ok(patch)
}

fn fill_states(layer: Node) -> Answer {
    let (zeros, x, axis) = (zero_states(layer)?, layer.input(0)?, batch_axis(layer)?);
    matching!(layer.opset() >= 9 && axis == 1);
    // The recurrent weights have the shape [directions, gates × hidden size, hidden size].
    let recurrent = layer.input(2)?.fact().static_shape().filter(|shape| shape.len() == 3).or_miss()?;

    let mut patch = layer.patch();
    let operands = [patch.node("Shape", [x.id]), patch.ints([axis as i64])];
    let sizes = [patch.ints([1]), patch.node("Gather", operands), patch.ints([recurrent[2] as i64])];
    let (shape, zero) = (patch.concat(sizes, 0), Tensor::from_f64s(x.dtype()?, &[1], &[0.0])?);
    let one_way = patch.node(Operator::new("ConstantOfShape").with("value", zero), [shape]);
    let state = if recurrent[0] == 2 { patch.concat([one_way; 2], 0) } else { one_way };
    let results = patch.copy(layer, &zeros.iter().map(|&slot| (slot, state)).collect::<Vec<_>>());
    patch.replace_outputs(layer, results);
    matching!(layer.savings(&patch) > 0);
    Ok(patch)
}

/// The axis of the batch, both in the input and in a state.
fn batch_axis(layer: Node) -> Match<usize> {
    Ok(usize::from(!layer.call()?.flag("layout")?))
}

/// Whether every element is 0, and not -0.
fn is_zeros(value: Value, visits_left: &mut usize) -> bool {
    let is_zero = |tensor: &Tensor| tensor.to_f64s().is_ok_and(|all| all.iter().all(|number| number.to_bits() == 0));
    if let Some(tensor) = value.fact().constant() {
        return is_zero(tensor);
    }
    let source = value.producer().and_then(|node| Some((node, node.call().ok()?)));
    let Some((node, call)) = source.filter(|_| *visits_left > 0) else { return false };
    *visits_left -= 1;
    if node.is("ConstantOfShape") {
        return ConstantOfShape::of(&call).is_ok_and(|fill| is_zero(&fill.value));
    }
    // Some 8-bit floats have no zero to convert to.
    let converts = node.has(Trait::Converts) && value.fact().dtype.is_some_and(|dtype| dtype.size() > Some(1));
    let carried: Vec<usize> =
        (0..call.inputs.len()).filter(|&slot| call.op.moves(slot) || (converts && slot == 0)).collect();
    !carried.is_empty()
        && !node.has(Trait::Fills)
        && carried.into_iter().all(|slot| node.optional(slot).is_some_and(|operand| is_zeros(operand, visits_left)))
}
