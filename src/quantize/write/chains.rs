//! Finding the nodes between static layers that can compute in integers too.
//!
//! Leaving integers for one Add costs two conversions, and in ONNX Runtime two changes of layout. So a node becomes a
//! *link* if it has an integer kernel, all that it reads is rounded anyway, and its result leads to another layer.
//! What follows the last layer stays float, where rounding would only lose.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::ops::{GEMM_ACTIVATIONS, Reduce};
use crate::quantize::extent::Extent;
use crate::quantize::layers::{Kind, Layer};
use crate::quantize::plan::Plan;
use crate::quantize::ranges::{Grid, clamp_of, gate_of};
use crate::quantize::unit::{Format, Unit};
use crate::tensor::{DType, Tensor};

/// What a link does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    /// It moves or selects elements of its first input, and so keeps their grid.
    Moves,
    /// It computes new values from this many of its first inputs.
    Computes(usize),
    /// It is an Add that TensorRT fuses into the convolution before it, if the input in this slot is rounded.
    Residual(usize),
}

/// How a node's result is rounded.
#[derive(Clone, Copy)]
pub(super) struct Outcome {
    pub grid: Grid,
    /// The Relu or Clip after the node, whose work saturation at the ends of the grid does.
    pub absorbed: Option<NodeId>,
}

#[derive(Default)]
pub(super) struct Chains {
    pub links: FxHashMap<NodeId, Link>,
    /// For the layers and computing links whose results are rounded for all their readers.
    pub outcomes: FxHashMap<NodeId, Outcome>,
}

impl Chains {
    pub fn of(plan: &Plan, facts: &Facts, layers: &FxHashMap<NodeId, (&Unit, &Layer)>) -> Chains {
        let model = &plan.model;
        let is_static = |node: NodeId| {
            layers.get(&node).is_some_and(|(unit, layer)| unit.format == Format::Static && layer.kind != Kind::Lookup)
        };
        let nodes: Vec<NodeId> = model.nodes(model.main()).collect();
        let unsmoothed = nodes.iter().filter(|&&node| is_static(node) && layers[&node].0.smoothed.is_none());
        let factors: FxHashSet<ValueId> = unsmoothed.flat_map(|&node| operands(model, node, 2)).collect();
        if plan.recipe.is_for_tensorrt() {
            let links = nodes.iter().filter_map(|&node| Some((node, residual(model, node, &factors, &is_static)?)));
            return Chains { links: links.collect(), ..Chains::default() };
        }

        let (mut chains, mut fed, mut links) = (Chains::default(), FxHashSet::default(), Vec::new());
        for &node in &nodes {
            let outputs = || model[node].outputs().iter().flatten().copied();
            if !outputs().all(|output| plan.ranges.grid(output).is_ok() && !plan.ranges.is_lopsided(output)) {
                continue;
            }
            if is_static(node) {
                // A MatMul's bias is still to be added, and its result is best left as exact as its sums.
                fed.extend(outputs().filter(|_| !model[node].op().is("MatMul")));
            } else if let Some(link) = link_of(plan, facts, node) {
                let inputs = || operands(model, node, if let Link::Computes(count) = link { count } else { 1 });
                let is_rounded = |input: ValueId| match model[input].constant() {
                    Some(constant) => bears_rounding(constant),
                    None => fed.contains(&input) || factors.contains(&input),
                };
                if inputs().all(is_rounded) && inputs().any(|input| fed.contains(&input)) && !drowns_inputs(plan, node)
                {
                    fed.extend(outputs());
                    links.push((node, link));
                }
            }
        }
        let mut wanted = factors;
        for (node, link) in links.into_iter().rev() {
            if model[node].outputs().iter().flatten().any(|output| wanted.contains(output)) {
                wanted.extend(model[node].inputs().iter().flatten());
                chains.links.insert(node, link);
            }
        }

        for node in nodes {
            let Some(output) = model[node].output(0).filter(|output| fed.contains(output)) else { continue };
            let is_rounded = match chains.links.get(&node) {
                Some(link) => *link != Link::Moves,
                None => is_static(node) && (writes_only_integers(model, node, output) || wanted.contains(&output)),
            };
            chains.outcomes.extend(outcome(plan, facts, output).filter(|_| is_rounded).map(|outcome| (node, outcome)));
        }
        chains
    }
}

/// An integer convolution cannot write floats. An integer Gemm can, but ONNX Runtime would first fuse it with an
/// activation that follows, into a float kernel.
fn writes_only_integers(model: &Model, layer: NodeId, result: ValueId) -> bool {
    let is_fusable = |reader: NodeId| {
        let is_inner = model[reader].output(0).is_some_and(|output| !model[output].is_output());
        is_inner && GEMM_ACTIVATIONS.iter().any(|name| model[reader].op().is(name))
    };
    let op = model[layer].op();
    op.is("Conv") || (op.is("Gemm") && matches!(model[result].uses(), &[Use::Node(reader, _)] if is_fusable(reader)))
}

fn operands(model: &Model, node: NodeId, count: usize) -> impl Iterator<Item = ValueId> {
    model[node].inputs().iter().take(count).flatten().copied()
}

pub(super) fn outcome(plan: &Plan, facts: &Facts, result: ValueId) -> Option<Outcome> {
    let model = &plan.model;
    let absorbing = || {
        let &[Use::Node(clamp, 0)] = model[result].uses() else { return None };
        let ([least, most], grid) = (clamp_of(model, facts, clamp)?, plan.ranges.grid(model[clamp].output(0)?).ok()?);
        let ([low, high], slack) = (grid.range(), grid.scale / 2.0);
        (low >= least - slack && high <= most + slack).then_some(Outcome { grid, absorbed: Some(clamp) })
    };
    absorbing().or_else(|| Some(Outcome { grid: plan.ranges.grid(result).ok()?, absorbed: None }))
}

fn link_of(plan: &Plan, facts: &Facts, node: NodeId) -> Option<Link> {
    let (model, call) = (&plan.model, facts.call(&plan.model, node)?);
    match call.op.name {
        "MaxPool" | "Reshape" | "Flatten" | "Transpose" | "Squeeze" | "Unsqueeze" | "Slice" | "Split" => {
            Some(Link::Moves)
        }
        "Resize" => {
            let extrapolates = call.string("coordinate_transformation_mode").ok()? == "tf_crop_and_resize";
            (call.string("mode").ok()? == "nearest" && !extrapolates).then_some(Link::Moves)
        }
        "Add" | "Mul" | "Concat" => Some(Link::Computes(model[node].inputs().len())),
        // The integer kernel has no dilations, and counts a window that reaches beyond the padding in its own way.
        "AveragePool" => {
            let is_whole = matches!(call.attributes.int("ceil_mode"), Ok(None | Some(0)));
            (is_whole && call.attributes.get("dilations").is_none()).then_some(Link::Computes(1))
        }
        "GlobalAveragePool" | "Sigmoid" | "LeakyRelu" => Some(Link::Computes(1)),
        "ReduceMean" => {
            let (reduce, rank) = (Reduce::of(&call).ok()?, call.input(0).ok()?.rank()?);
            (rank > 2 && reduce.axes.iter().copied().eq(2..rank)).then_some(Link::Computes(1))
        }
        _ => (clamp_of(model, facts, node).is_some() || gate_of(model, facts, node).is_some())
            .then_some(Link::Computes(1)),
    }
}

/// Whether one operand, such as a mask, makes a result so wide that another would lose its steps.
fn drowns_inputs(plan: &Plan, node: NodeId) -> bool {
    /// How many times as coarse a result may be as the coarsest computed operand, and as the finest.
    const LIMITS: [f32; 2] = [8.0, 64.0];
    let (model, node) = (&plan.model, &plan.model[node]);
    let steps = |values: &[Option<ValueId>]| -> Vec<f32> {
        values.iter().flatten().filter_map(|&value| Some(plan.ranges.grid(value).ok()?.scale)).collect()
    };
    let (inputs, Some(result)) = (steps(node.inputs()), steps(node.outputs()).pop()) else { return false };
    let finest = inputs.iter().copied().fold(f32::INFINITY, f32::min);
    if node.op().is("Mul") {
        let factors = node.inputs().iter().flatten().find_map(|&input| model[input].constant()?.to_f64s().ok());
        let least =
            factors.into_iter().flatten().map(f64::abs).filter(|&factor| factor > 0.0).fold(f64::INFINITY, f64::min);
        return result > LIMITS[1] * finest * least as f32;
    }
    let coarsest = inputs.iter().copied().fold(0.0, f32::max);
    (node.op().is("Add") || node.op().is("Concat")) && (result > LIMITS[0] * coarsest || result > LIMITS[1] * finest)
}

/// Whether one uint8 grid holds each element of a constant to within a percent.
fn bears_rounding(constant: &Tensor) -> bool {
    let Some(values) = constant.values::<f32>().ok().filter(|_| constant.dtype() == DType::F32) else { return false };
    let extent = Extent::of(&values, &[]);
    let step = Grid::over(extent.whole(), false).scale;
    extent.is_finite && values.iter().all(|value| ((value / step).round() * step - value).abs() <= 0.01 * value.abs())
}

/// An Add of a static convolution's result and a tensor that some static layer reads or writes too.
fn residual(
    model: &Model,
    node: NodeId,
    factors: &FxHashSet<ValueId>,
    is_static: &impl Fn(NodeId) -> bool,
) -> Option<Link> {
    let inputs = [model[node].input(0)?, model[node].input(1)?];
    let is_convolved =
        |value: ValueId| model[value].producer().is_some_and(|of| is_static(of) && model[of].op().is("Conv"));
    let is_fused = |slot: usize| is_convolved(inputs[slot]) && model[inputs[slot]].uses().len() == 1;
    let is_shortcut = |slot: usize| factors.contains(&inputs[slot]) || is_convolved(inputs[slot]);
    let shortcut = [1, 0].into_iter().find(|&slot| is_shortcut(slot) && is_fused(1 - slot));
    shortcut.filter(|_| model[node].op().is("Add")).map(Link::Residual)
}
