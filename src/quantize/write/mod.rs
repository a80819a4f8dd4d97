//! Writing a [`Plan`] into the model, in the operators that the target runs fast.

mod blocks;
mod chains;
mod dynamic;
mod links;
mod pairs;
mod stored;
mod twins;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use self::chains::Chains;
use self::pairs::Rounded;
pub(super) use self::twins::twins;
use super::layers::{Kind, Layer};
use super::options::Scheme;
use super::plan::Plan;
use super::rounding::Codes;
use super::unit::{Format, Unit};
use crate::convert::constants;
use crate::error::{Result, invalid};
use crate::infer::Facts;
use crate::ir::{GraphId, Model, NodeId, Operator, Use, ValueId, ValueList};
use crate::passes;
use crate::target::Target;
use crate::tensor::Tensor;

/// The plan's model, with these units quantized.
pub(super) fn assemble(plan: &Plan, units: &[&Unit]) -> Result<Model> {
    let facts = Facts::of(&plan.model);
    let layers: FxHashMap<NodeId, (&Unit, &Layer)> =
        units.iter().flat_map(|&unit| unit.layers.iter().map(move |layer| (layer.node, (unit, layer)))).collect();
    let (chains, mut writer) = (Chains::of(plan, &facts, &layers), Writer::new(plan));
    for node in plan.model.nested_nodes(plan.model.main()) {
        if writer.model[node].is_removed() {
            continue;
        }
        match layers.get(&node) {
            Some((unit, layer)) => writer.layer(unit, layer)?,
            None => writer.link(node, &chains, &facts)?,
        }
        writer.round_results(node, &chains)?;
    }
    let mut model = writer.finish();
    if plan.recipe.scheme == Scheme::Static && plan.recipe.target == Target::OrtCpu && !plan.recipe.is_for_tensorrt() {
        // ONNX Runtime gives each reader a DequantizeLinear of its own, and then no longer recognizes these functions.
        let only = ["ort-gelu", "ort-norm"].map(String::from).into();
        passes::optimize(&mut model, &passes::Options { only, target: Target::OrtCpu, ..Default::default() })?;
    }
    Ok(model)
}

/// Edits a model, node by node in their order.
struct Writer<'a> {
    plan: &'a Plan,
    model: Model,
    /// Where new nodes go: before a node, or at the end of a graph.
    place: (GraphId, Option<NodeId>),
    /// Where the current layer's weight goes.
    home: GraphId,
    /// What new names start with.
    stem: String,
    /// The constants of each weight so far, by the address of its codes and by their role.
    constants: FxHashMap<(*const Codes, &'static str), ValueId>,
    /// What has been computed from a value in a graph, for its other readers to share.
    smoothed: FxHashMap<(GraphId, ValueId, *const f32), ValueId>,
    dynamic: FxHashMap<(GraphId, ValueId, bool), dynamic::Input>,
    rounded: FxHashMap<ValueId, Rounded>,
    /// The value of the plan's model that a new one stands for.
    origins: FxHashMap<ValueId, ValueId>,
    /// Values that have lost a reader.
    released: Vec<ValueId>,
}

impl<'a> Writer<'a> {
    fn new(plan: &'a Plan) -> Writer<'a> {
        Writer {
            plan,
            model: plan.model.clone(),
            place: (plan.model.main(), None),
            home: plan.model.main(),
            stem: String::new(),
            constants: FxHashMap::default(),
            smoothed: FxHashMap::default(),
            dynamic: FxHashMap::default(),
            rounded: FxHashMap::default(),
            origins: FxHashMap::default(),
            released: Vec::new(),
        }
    }

    fn layer(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        self.go_before(layer.node);
        // ONNX Runtime wants standard blocks in the graph of their layers.
        let is_local = matches!(unit.format, Format::Blocks { .. }) && !self.plan.recipe.has_block_operators();
        self.home = if is_local { self.place.0 } else { self.model.main() };
        self.released.extend(self.model[layer.node].inputs().iter().flatten());
        if layer.kind == Kind::Lookup {
            return self.lookup(unit, layer);
        }
        self.correct_bias(unit, layer)?;
        self.smooth_input(unit, layer)?;
        match unit.format {
            Format::Static => self.static_layer(unit, layer),
            Format::Dynamic { .. } if layer.kind == Kind::Recurrent => self.dynamic_lstm(unit, layer),
            Format::Dynamic { per_row } => self.dynamic_product(unit, layer, per_row),
            Format::Blocks { .. } => self.block_product(unit, layer),
            Format::Stored => self.stored_layer(unit, layer),
        }
    }

    fn correct_bias(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        let (Some((reader, bias)), Some(codes)) = (layer.bias(&self.model), unit.codes.first()) else { return Ok(()) };
        if codes.shortfalls.iter().any(|&shortfall| shortfall != 0.0) {
            let values = bias.values::<f32>()?;
            let corrected: Vec<f32> = values.iter().zip(&codes.shortfalls).map(|(bias, more)| bias + more).collect();
            let corrected = self.constant("bias", Tensor::vector(corrected));
            self.released.push(corrected);
            self.redirect(reader, corrected);
        }
        Ok(())
    }

    fn smooth_input(&mut self, unit: &Unit, layer: &Layer) -> Result<()> {
        let Some(by) = &unit.multipliers else { return Ok(()) };
        let key = (self.place.0, self.input(layer.node, 0)?, by.as_ptr());
        if !self.smoothed.contains_key(&key) {
            let smoothed = self.multiply(key.1, by);
            self.smoothed.insert(key, smoothed);
        }
        self.redirect(Use::Node(layer.node, 0), self.smoothed[&key]);
        Ok(())
    }

    fn multiply(&mut self, value: ValueId, by: &[f32]) -> ValueId {
        let by = self.constant("smoothing", Tensor::vector(by));
        self.node("Mul", [value, by])
    }

    /// Removes what only the float layers read: their weights, and the Transposes and pairs that led to them.
    fn finish(mut self) -> Model {
        while let Some(value) = self.released.pop() {
            let only_converts =
                |&node: &NodeId| ["Transpose", "DequantizeLinear"].iter().any(|of| self.model[node].op().is(of));
            match self.model[value].producer().filter(only_converts) {
                Some(producer) if self.model[value].uses().is_empty() => self.remove(producer),
                _ => constants::remove_unread(&mut self.model, [value]),
            }
        }
        self.model.make_names_unique();
        self.model
    }

    fn input(&self, node: NodeId, slot: usize) -> Result<ValueId> {
        self.model[node].input(slot).ok_or_else(|| invalid!("{} lacks an input", self.model.describe(node)))
    }

    fn output(&self, node: NodeId) -> Result<ValueId> {
        self.model[node].output(0).ok_or_else(|| invalid!("{} lacks its output", self.model.describe(node)))
    }

    fn go_before(&mut self, node: NodeId) {
        (self.place, self.stem) = ((self.model[node].graph(), Some(node)), self.model.label(node).into());
    }

    fn go_after(&mut self, node: NodeId) {
        self.go_before(node);
        self.place.1 = self.model.next_node(node);
    }

    /// Constants go into the main graph, where every layer that shares them can see them.
    fn constant(&mut self, role: &str, tensor: Tensor) -> ValueId {
        self.model.add_constant(self.model.main(), format!("{}_{role}", self.stem), tensor)
    }

    /// A constant that is made from a weight, once for all its readers.
    fn shared(
        &mut self,
        codes: &Arc<Codes>,
        role: &'static str,
        make: impl FnOnce(&Codes) -> Result<Tensor>,
    ) -> Result<ValueId> {
        let key = (Arc::as_ptr(codes), role);
        if !self.constants.contains_key(&key) {
            let constant = self.model.add_constant(self.home, format!("{}_{role}", self.stem), make(codes)?);
            self.constants.insert(key, constant);
        }
        Ok(self.constants[&key])
    }

    fn node(&mut self, op: impl Into<Operator>, inputs: impl IntoIterator<Item = ValueId>) -> ValueId {
        let op = op.into();
        let output = self.value(&op.op_type);
        self.add(op, inputs.into_iter().map(Some).collect(), smallvec![Some(output)]);
        output
    }

    fn value(&mut self, role: &str) -> ValueId {
        self.model.add_value(self.place.0, format!("{}_{}", self.stem, role.to_lowercase()))
    }

    fn add(&mut self, op: Operator, inputs: ValueList, outputs: ValueList) -> NodeId {
        if !op.domain().is_empty() {
            self.model.header.opsets.import(op.domain(), 1);
        }
        match self.place {
            (_, Some(before)) => self.model.insert_node(before, op, inputs, outputs),
            (graph, None) => self.model.append_node(graph, op, inputs, outputs),
        }
    }

    fn redirect(&mut self, reader: Use, value: ValueId) {
        if let Use::Node(node, slot) = reader {
            self.released.extend(self.model[node].input(slot as usize));
        }
        self.model.redirect(reader, value);
    }

    fn remove(&mut self, node: NodeId) {
        self.released.extend(self.model[node].inputs().iter().flatten());
        self.model.remove_node(node);
    }

    /// Makes `readers` read `new` in place of `old`, and hands the name over.
    fn take_over(&mut self, old: ValueId, new: ValueId, readers: &[Use]) {
        readers.iter().for_each(|&reader| self.model.redirect(reader, new));
        self.origins.insert(new, old);
        let unrounded = format!("{}_unrounded", self.model[old].name);
        self.model[new].name = std::mem::replace(&mut self.model[old].name, unrounded);
    }

    /// Removes a node, whose result is now `result` and whose name goes to the producer of `heir`.
    fn replace(&mut self, node: NodeId, result: ValueId, heir: ValueId) -> Result<()> {
        let old = self.output(node)?;
        let readers = self.model[old].uses().to_vec();
        self.take_over(old, result, &readers);
        if let Some(heir) = self.model[heir].producer() {
            self.model[heir].name = std::mem::take(&mut self.model[node].name);
        }
        self.remove(node);
        Ok(())
    }

    /// Replaces a MatMul, or a Gemm whose bias is still to be added.
    fn replace_product(&mut self, node: NodeId, product: ValueId, heir: ValueId) -> Result<()> {
        let result = self.model[node].input(2).map_or(product, |bias| self.node("Add", [product, bias]));
        self.replace(node, result, heir)
    }
}
