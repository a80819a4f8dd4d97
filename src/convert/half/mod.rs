//! Converting a model's float32 arithmetic and weights to float16.
//!
//! A value needs one Cast if its producer and its readers are not all in one precision, however many readers there
//! are. The nodes that may go either way are therefore placed by a minimum cut.

mod needs;

use ::half::f16;
use ::half::slice::HalfFloatSliceExt;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Serialize;
use smallvec::smallvec;

pub use self::needs::Kept;
use self::needs::{Need, Survey, follows, reads_any_type};
use crate::error::Result;
use crate::infer::{self, Facts};
use crate::ir::{Def, Model, NodeId, Operator, Port, Use, ValueId, ValueInfo};
use crate::min_cut::{self, Network, Vertex};
use crate::passes::{Level, Options, optimize};
use crate::rewrite::Record;
use crate::tensor::{DType, Tensor};

/// The side that a tie avoids.
const SINGLE: Vertex = min_cut::INSIDE;
const HALF: Vertex = min_cut::OUTSIDE;

/// What [`to_half`] should do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct HalfOptions {
    /// Makes the model's float32 inputs and outputs float16 too.
    pub interface: bool,
    /// Nodes that stay in float32. See [`Model::find_nodes`] for what a name may be.
    pub keep: Vec<String>,
}

/// What [`to_half`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Halving {
    /// The nodes that now compute in float16.
    pub converted: usize,
    /// The nodes that stay in float32, by reason.
    pub kept: IndexMap<Kept, usize>,
    /// The Casts that were added.
    pub casts: usize,
}

/// Converts what is safe and worth converting, and joins the two precisions with as few Casts as possible.
///
/// # Errors
/// A name in `options.keep` matches no node.
pub fn to_half(model: &mut Model, options: &HalfOptions) -> Result<Halving> {
    let (main, facts) = (model.main(), Facts::of(model));
    let nodes = model.nested_nodes(main);
    let requested =
        options.keep.iter().map(|name| model.find_nodes(&nodes, name)).collect::<Result<Vec<_>>>()?.concat();
    let is_float = |value: &ValueId| facts.get(*value).dtype == Some(DType::F32);
    let floats: Vec<ValueId> =
        model.nested_graphs(main).into_iter().flat_map(|g| model.values(g)).filter(is_float).collect();

    let (mut survey, mut network) = (Survey::new(model, &facts), Network::new());
    let mut ends = IndexMap::new();
    for node in nodes {
        let operands = model[node].inputs().iter().filter(|_| !reads_any_type(model, node));
        if operands.chain(model[node].outputs()).flatten().any(is_float) {
            let need = Some(survey.need(node)).filter(|_| !requested.contains(&node));
            ends.insert(
                node,
                match need.unwrap_or(Need::Single(Kept::Requested)) {
                    Need::Single(reason) => (SINGLE, reason),
                    Need::Half => (HALF, Kept::FewerCasts),
                    Need::Either => (network.item(), Kept::FewerCasts),
                },
            );
        }
    }
    let port = if options.interface { HALF } else { SINGLE };
    let sides = Sides { nodes: ends.iter().map(|(&node, &(end, _))| (node, end)).collect(), port };
    for &value in floats.iter().filter(|&&value| model[value].constant().is_none()) {
        let readers = model[value].uses().iter().filter_map(|&reader| sides.of_use(model, reader));
        let touching: Vec<Vertex> = readers.chain([sides.of_source(model, value)]).collect();
        network.charge(&touching, &touching, 1);
    }
    let is_single = network.solve();
    let is_half = |end: Vertex| !is_single[end];

    let mut halving = Halving::default();
    for (&node, &(end, reason)) in &ends {
        if is_half(end) {
            halving.converted += 1;
            retype_result(model, node)?;
        } else {
            *halving.kept.entry(reason).or_default() += 1;
        }
    }
    for value in floats {
        let is_constant = model[value].constant().is_some();
        let made_half = !is_constant && is_half(sides.of_source(model, value));
        let mut others = model[value].uses().to_vec();
        others.retain(|&reader| sides.of_use(model, reader).is_some_and(|end| is_half(end) != made_half));
        if !others.is_empty() {
            halving.casts += usize::from(!is_constant);
            supply(model, value, &others, if made_half { DType::F32 } else { DType::F16 })?;
        }
        let source = model[value].def() == Def::Input && made_half;
        if let Some(index) = model[main].inputs().iter().position(|port| source && port.value() == value) {
            model[main].input_infos_mut().skip(index).take(1).for_each(declare_half);
        }
    }
    if options.interface {
        let outputs = model[main].output_infos_mut();
        outputs.filter(|info| info.tensor().is_some_and(|tensor| tensor.dtype == DType::F32)).for_each(declare_half);
    }
    if model.header.ir_version < 4 {
        // The new constants are not listed as inputs, which older versions demand.
        model.freeze_defaults();
        model.header.ir_version = 4;
    }
    model.make_names_unique();
    infer::annotate(model, &Facts::of(model));
    Ok(halving)
}

/// Optimizes and converts. Constants are folded before, in float32, and operators are fused after, when it is known
/// which types they need kernels for.
pub fn optimize_to_half(model: &mut Model, passes: &Options, half: &HalfOptions) -> Result<(Record, Halving)> {
    let mut record = optimize(model, &Options { level: passes.level.min(Level::Basic), ..passes.clone() })?;
    let halving = to_half(model, half)?;
    if passes.level > Level::Basic {
        let fusions = optimize(model, passes)?;
        record.rewrites.extend(fusions.rewrites);
        record.declines = fusions.declines;
    }
    Ok((record, halving))
}

/// A copy of a converted model that takes and gives the same types as the original, so the two can be compared.
pub(crate) fn with_interface_of(original: &Model, converted: &Model) -> Result<Model> {
    let (mut model, main) = (converted.clone(), converted.main());
    let dtype = |port: &Port| port.info.tensor().map(|tensor| tensor.dtype);
    let was_single = |port: &Port| {
        let is_twin = |old: &&Port| original[old.value()].name == converted[port.value()].name;
        let old = original[main].inputs().iter().chain(original[main].outputs()).find(is_twin);
        dtype(port) == Some(DType::F16) && old.and_then(dtype) == Some(DType::F32)
    };
    let ports = || converted[main].inputs().iter().chain(converted[main].outputs());
    if !ports().any(was_single) {
        return Ok(model);
    }
    for port in converted[main].inputs().iter().filter(|port| was_single(port)) {
        let readers = model[port.value()].uses().to_vec();
        supply(&mut model, port.value(), &readers, DType::F16)?;
    }
    for (slot, port) in (0..).zip(converted[main].outputs()).filter(|(_, port)| was_single(port)) {
        supply(&mut model, port.value(), &[Use::Output(main, slot)], DType::F32)?;
    }
    for (info, _) in model[main].infos_mut().zip(ports()).filter(|(_, port)| was_single(port)) {
        info.tensor_mut().into_iter().for_each(|tensor| tensor.dtype = DType::F32);
    }
    model[main].value_info.clear();
    model.make_names_unique();
    Ok(model)
}

/// The end that each producer and reader stands for.
struct Sides {
    nodes: FxHashMap<NodeId, Vertex>,
    /// The side of the model's own inputs and outputs. Those of subgraphs are float32.
    port: Vertex,
}

impl Sides {
    fn of_source(&self, model: &Model, value: ValueId) -> Vertex {
        match model[value].producer() {
            Some(node) => self.nodes[&node],
            None if model[value].graph() == model.main() && model[value].initializer().is_none() => self.port,
            None => SINGLE,
        }
    }

    fn of_use(&self, model: &Model, reader: Use) -> Option<Vertex> {
        match reader {
            Use::Node(node, _) if reads_any_type(model, node) => None,
            Use::Node(node, slot) if follows(model, node, slot as usize) => self.nodes.get(&node).copied(),
            Use::Output(graph, _) if graph == model.main() => Some(self.port),
            _ => Some(SINGLE),
        }
    }
}

fn declare_half(info: &mut ValueInfo) {
    info.tensor_mut().into_iter().for_each(|tensor| tensor.dtype = DType::F16);
}

fn halved(tensor: &Tensor) -> Result<Tensor> {
    let mut values = vec![f16::ZERO; tensor.len()];
    values.convert_from_f32_slice(&tensor.values::<f32>()?);
    Tensor::new(tensor.shape(), values)
}

/// Most operators take their result's type from their operands. These two have it in an attribute.
fn retype_result(model: &mut Model, node: NodeId) -> Result<()> {
    let op = model[node].op();
    if op.is("Cast") {
        model.set_attribute(node, "to", i64::from(DType::F16.code()));
    } else if op.is("ConstantOfShape") {
        let fill = halved(op.attributes.tensor("value")?.unwrap_or(&Tensor::vector([0f32])))?;
        model.set_attribute(node, "value", fill);
    }
    Ok(())
}

/// Gives `readers` a value in another type: a converted constant, or one Cast for them all.
fn supply(model: &mut Model, value: ValueId, readers: &[Use], dtype: DType) -> Result<()> {
    let (graph, name) = (model[value].graph(), model[value].name.clone());
    let data = model[value].constant().filter(|_| dtype == DType::F16).map(halved).transpose()?;
    if let Some(data) = data.clone().filter(|_| readers.len() == model[value].uses().len()) {
        model.set_initializer(value, data);
        return Ok(());
    }
    let copy = model.add_value(graph, format!("{name}_{dtype}"));
    if readers.iter().any(|reader| matches!(reader, Use::Output(of, _) if *of == graph)) {
        (model[copy].name, model[value].name) = (name.clone(), format!("{name}_uncast"));
    }
    readers.iter().for_each(|&reader| model.redirect(reader, copy));
    if let Some(data) = data {
        model.set_initializer(copy, data);
        return Ok(());
    }
    let cast = Operator::new("Cast").with("to", i64::from(dtype.code()));
    let next = model[value].producer().map_or_else(|| model.nodes(graph).next(), |producer| model.next_node(producer));
    match next {
        Some(next) => model.insert_node(next, cast, smallvec![Some(value)], smallvec![Some(copy)]),
        None => model.append_node(graph, cast, smallvec![Some(value)], smallvec![Some(copy)]),
    };
    Ok(())
}
