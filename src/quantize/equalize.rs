//! Equalizing the channels of activations across layers.
//!
//! ```text
//! Conv(w1, b1) -> Relu -> Conv(w2)    =>    Conv(w1·m, b1·m) -> Relu -> Conv(w2/m)
//! ```
//!
//! An activation has one scale, so a channel with a small range gets few steps. Relu, pooling and Add commute with a
//! positive factor for each channel, so the convolutions that write such a channel can enlarge it and those that read
//! it can undo that. Channels only grow toward the range that the tensor has anyway, which therefore stays valid.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::ranges::Ranges;
use crate::error::Result;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::support::disjoint_sets::DisjointSets;
use crate::tensor::Tensor;

/// A channel may only have been small in the samples.
const LARGEST_FACTOR: f32 = 16.0;

/// Rescales the weights of `convolutions`, so that the model's outputs stay the same.
pub(super) fn equalize(
    model: &mut Model,
    facts: &Facts,
    ranges: &mut Ranges,
    convolutions: &FxHashSet<NodeId>,
) -> Result<()> {
    let (mut sets, mut carriers) = (DisjointSets::new(model.value_capacity()), FxHashSet::default());
    for node in model.nodes(model.main()).filter(|&node| carries_factors(model, facts, node)) {
        let Some(output) = model[node].output(0) else { continue };
        model[node].inputs().iter().flatten().for_each(|input| sets.unite(input.index(), output.index()));
        carriers.insert(node);
    }
    let mut classes = IndexMap::<usize, Vec<ValueId>>::new();
    model.values(model.main()).for_each(|value| classes.entry(sets.root(value.index())).or_default().push(value));

    // A convolution can take factors if its weight and bias are its own.
    let is_own = |value: &ValueId| model[*value].constant().is_some() && model[*value].uses().len() == 1;
    let scalable: FxHashSet<NodeId> = convolutions
        .iter()
        .copied()
        .filter(|&node| model[node].inputs().iter().skip(1).flatten().all(is_own))
        .collect();
    let is_known = |node: NodeId| carriers.contains(&node) || scalable.contains(&node);
    let is_closed = |&value: &ValueId| {
        let reads = |reader: &Use| matches!(*reader, Use::Node(node, _) if is_known(node));
        model[value].producer().is_some_and(is_known) && model[value].uses().iter().all(reads)
    };
    classes.retain(|_, class| class.iter().all(is_closed));

    for class in classes.values() {
        let channels = |&value: &ValueId| facts.get(value).shape.as_ref()?.get(1)?.as_usize();
        let fits = |factors: &Vec<f32>| class.iter().all(|value| channels(value) == Some(factors.len()));
        let Some(factors) = factors(class, ranges).filter(fits) else { continue };
        for &value in class {
            let channels = ranges.reach_mut(value).into_iter().flat_map(|reach| &mut reach.channels);
            channels.zip(&factors).for_each(|(range, factor)| *range = range.map(|end| end * factor));
            let writer = model[value].producer().filter(|node| scalable.contains(node));
            writer.into_iter().try_for_each(|node| scale_outputs(model, node, &factors))?;
            let readers: Vec<NodeId> = model[value].readers().filter(|node| scalable.contains(node)).collect();
            readers.into_iter().try_for_each(|node| unscale_inputs(model, node, &factors))?;
        }
    }
    Ok(())
}

fn carries_factors(model: &Model, facts: &Facts, node: NodeId) -> bool {
    let (op, rank) = (model[node].op(), |slot| model[node].input(slot).and_then(|input| facts.get(input).rank()));
    let is_unary = ["Relu", "LeakyRelu", "MaxPool", "AveragePool", "GlobalAveragePool"].iter().any(|name| op.is(name));
    is_unary || (op.is("Add") && rank(0).is_some() && rank(0) == rank(1))
}

/// The square root of each channel's room, since the readers' weights lose what the activation gains.
fn factors(class: &[ValueId], ranges: &mut Ranges) -> Option<Vec<f32>> {
    let mut rooms = vec![f32::INFINITY; ranges.reach_mut(class[0])?.channels.len()];
    for &value in class {
        let reach = ranges.reach_mut(value).filter(|reach| reach.channels.len() == rooms.len())?;
        for (room, channel) in rooms.iter_mut().zip(&reach.channels) {
            let sides = (0..2).filter(|&side| channel[side] != 0.0);
            *room = sides.map(|side| reach.range[side] / channel[side]).fold(*room, f32::min);
        }
    }
    let factor = |room: &f32| if room.is_finite() { room.sqrt().clamp(1.0, LARGEST_FACTOR) } else { 1.0 };
    (rooms.len() > 1).then(|| rooms.iter().map(factor).collect())
}

fn scale_outputs(model: &mut Model, convolution: NodeId, factors: &[f32]) -> Result<()> {
    let constants: Vec<ValueId> = model[convolution].inputs().iter().skip(1).flatten().copied().collect();
    constants.into_iter().try_for_each(|constant| scale(model, constant, 1, |filter, _| factors[filter]))
}

fn unscale_inputs(model: &mut Model, convolution: NodeId, factors: &[f32]) -> Result<()> {
    let Some(weight) = model[convolution].input(1) else { return Ok(()) };
    let Some(&[filters, inputs, ..]) = model[weight].constant().map(Tensor::shape) else { return Ok(()) };
    let per_group = filters * inputs / factors.len();
    scale(model, weight, 2, |filter, input| factors[filter / per_group * inputs + input].recip())
}

/// Multiplies a constant by a factor that depends on its first axis, or on its first two.
fn scale(model: &mut Model, constant: ValueId, axes: usize, factor: impl Fn(usize, usize) -> f32) -> Result<()> {
    let Some(tensor) = model[constant].constant() else { return Ok(()) };
    let (shape, mut values) = (tensor.shape(), tensor.values::<f32>()?.into_owned());
    let inputs = if axes == 2 { shape[1] } else { 1 };
    for (at, run) in values.chunks_mut(shape[axes..].iter().product()).enumerate() {
        let factor = factor(at / inputs, at % inputs);
        run.iter_mut().for_each(|value| *value *= factor);
    }
    let scaled = Tensor::new(shape, values)?;
    model.set_initializer(constant, scaled);
    Ok(())
}
