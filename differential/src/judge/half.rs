//! What a conversion to float16 must keep: ids, positions, angles and tiny constants, and the rest up to its rounding.

use std::collections::HashSet;

use graphwright::infer::Facts;
use graphwright::ir::{Def, Model, NodeId, ValueId};
use graphwright::tensor::DType;

use super::lineage::{ancestors, ancestors_among, decisive_nodes, is_among, is_reproducible, rounded_operands};
use super::reference::Reference;

/// Operators that turn a rounding error in a float into a large one.
const DISCONTINUOUS: &str = "ArgMax ArgMin DynamicQuantizeLinear DynamicQuantizeMatMul Equal Greater GreaterOrEqual \
    Hardmax Less LessOrEqual Mod NonZero QuantizeLinear Shrink Sign ThresholdedRelu TopK Unique";

/// The magnitudes of float16's normal numbers.
const RANGE: std::ops::Range<f64> = 6.2e-5..6.5e4;

/// The nodes that must not round to float16: those that decide a whole number, and those that make angles of positions.
pub(super) fn steady_nodes(model: &Model, facts: &Facts) -> HashSet<NodeId> {
    let waves = model.all_nodes().into_iter().filter(|&node| is_among(model[node].op(), "Cos Sin"));
    let angles = waves.filter_map(|node| model[node].input(0)).filter(|&angle| !is_data(model, facts, angle));
    angles.flat_map(|angle| sources(model, angle)).chain(decisive_nodes(model, facts)).collect()
}

/// Whether the conversion can keep an output. It cannot where data meets a threshold or leaves the range of float16.
pub(super) fn can_keep(reference: &Reference, feed: usize, output: Option<ValueId>) -> bool {
    let (model, facts, values) = (&reference.sample.model, &reference.facts, &reference.values()[feed]);
    let holds = |value: &ValueId, test: fn(f64) -> bool| {
        values.get(value).and_then(|tensor| tensor.to_f64s().ok()).is_some_and(|all| all.into_iter().any(test))
    };
    let is_outside = |value: &ValueId| holds(value, |x| x != 0.0 && !RANGE.contains(&x.abs()));
    let is_at_risk = |node: NodeId| {
        let (inputs, mut outputs) = (|| model[node].inputs().iter().flatten(), model[node].outputs().iter().flatten());
        let leaves_range = outputs.any(|&y| is_outside(&y) && is_data(model, facts, y)) && !inputs().any(is_outside);
        let is_fed_outside =
            inputs().any(|&x| model[x].def() == Def::Input && is_outside(&x) && is_data(model, facts, x));
        leaves_range || is_fed_outside || inputs().any(|x| holds(x, |x| !x.is_finite())) || jumps(model, facts, node)
    };
    !output.map_or_else(|| model.all_nodes(), |output| ancestors(model, output)).into_iter().any(is_at_risk)
}

/// Whether a node turns a rounding error that the conversion may make into a large one.
fn jumps(model: &Model, facts: &Facts, node: NodeId) -> bool {
    let dtype = |value: Option<ValueId>| facts.get(value?).dtype;
    let reads_floats = dtype(model[node].input(0)).is_none_or(DType::is_float);
    let (op, mut results) = (model[node].op(), model[node].outputs().iter().map(|&output| dtype(output)));
    let gives_places = match &*op.op_type {
        "Cast" => results.any(|dtype| dtype == Some(DType::Bool)),
        "MaxPool" => results.any(|dtype| dtype == Some(DType::I64)),
        _ => false,
    };
    let is_rounded = |value| sources(model, value).into_iter().any(|node| !is_reproducible(model, facts, node));
    (reads_floats && (gives_places || is_among(op, DISCONTINUOUS)))
        || rounded_operands(model, facts, node).into_iter().any(is_rounded)
}

/// The nodes that have a part in a value's elements other than through a shape.
fn sources(model: &Model, value: ValueId) -> Vec<NodeId> {
    ancestors_among(model, value, |node| !is_among(model[node].op(), "Shape Size"))
}

/// Whether a value follows from an input of floats, and not just from sizes, ids and constants.
fn is_data(model: &Model, facts: &Facts, value: ValueId) -> bool {
    let read = sources(model, value).into_iter().flat_map(|node| model.dependencies(node));
    read.chain([value])
        .any(|value| model[value].def() == Def::Input && facts.get(value).dtype.is_none_or(DType::is_float))
}
