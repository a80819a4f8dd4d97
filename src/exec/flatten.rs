//! Turns a model's graphs into [`Program`]s.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::program::{Body, Node, Program, Slot};
use super::quantized::QuantizedConstant;
use super::{expand, sparse, steps};
use crate::error::{Context, Error, Result, ensure, invalid, unsupported};
use crate::ir::{AttrValue, Attributes, Def, GraphId, Model, NodeId, Operator, Opsets, Use, ValueId};
use crate::ops::{self, Fact, Op, Prepared, Symbols};
use crate::tensor::Tensor;

/// How deep bodies and function calls may nest. A function that calls itself ends here.
const MAX_DEPTH: usize = 64;
/// How many nodes function calls may expand to.
const MAX_INLINED_NODES: usize = 1 << 22;

/// The program of the main graph. Nodes that read only constants are computed here, once.
pub(super) fn main_graph(model: &Model) -> Result<Program> {
    let mut flattener = Flattener::new(model, true);
    let place = Place { opsets: &model.header.opsets, arguments: &Attributes::default(), depth: 0 };
    let body = flattener.graph(model.main(), place)?;
    flattener.check_operators()?;
    Ok(body.program)
}

/// A program without inputs that runs one node, whose operands must be constants or `given`, and returns its outputs.
pub(super) fn single_node(model: &Model, node: NodeId, given: Vec<(ValueId, Tensor)>) -> Result<Program> {
    let root = model.scopes(model[node].graph()).last();
    let function = root.and_then(|root| model.functions.with_body(root));
    let opsets = function.map_or(&model.header.opsets, |function| &function.opsets);
    let mut flattener = Flattener::new(model, false);
    flattener.frames.push(Frame::default());
    for (value, tensor) in given {
        let slot = flattener.program().add_slot(Some(tensor));
        flattener.frame().slots.insert(value, Some(slot));
    }
    flattener.node(node, Place { opsets, arguments: &Attributes::default(), depth: 0 })?;
    flattener.check_operators()?;
    let mut outputs = Vec::new();
    for output in model[node].outputs() {
        // An omitted output still takes its position.
        let slot = output.map(|value| flattener.slot(value)).transpose()?.flatten();
        outputs.push(slot.unwrap_or_else(|| flattener.program().add_slot(Some(Tensor::vector::<f32>([])))));
    }
    let mut program = std::mem::take(flattener.program());
    program.outputs = outputs;
    program.finish();
    Ok(program)
}

struct Flattener<'a> {
    model: &'a Model,
    folds: bool,
    /// The programs under construction, outermost first.
    frames: Vec<Frame>,
    /// Each operator that cannot run, with the first node that needs it.
    missing: IndexMap<String, String>,
    inlined_nodes: usize,
    programs: usize,
}

#[derive(Default)]
struct Frame {
    program: Program,
    /// `None` stands for a function input that the caller omitted.
    slots: FxHashMap<ValueId, Option<Slot>>,
    captures: Vec<Slot>,
}

/// What a node's meaning depends on beyond itself.
#[derive(Clone, Copy)]
struct Place<'a> {
    opsets: &'a Opsets,
    /// The attributes of the function call that is being inlined.
    arguments: &'a Attributes,
    depth: usize,
}

impl Place<'_> {
    fn deeper(self) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Limit(format!("subgraphs and function calls nest more than {MAX_DEPTH} deep")));
        }
        Ok(Place { depth: self.depth + 1, ..self })
    }

    /// The operator with its references to the caller's attributes filled in.
    fn bind(self, op: &Operator) -> Result<Operator> {
        let mut bound = op.clone();
        for (name, attribute) in op.attributes.iter() {
            if let AttrValue::Reference { name: argument, .. } = &attribute.value {
                ensure!(self.depth > 0, "attribute `{name}` refers to a caller's, but there is no caller");
                match self.arguments.get(argument) {
                    Some(value) => bound.attributes.set(name, value.clone()),
                    None => drop(bound.attributes.remove(name)),
                }
            }
        }
        Ok(bound)
    }
}

impl<'a> Flattener<'a> {
    fn new(model: &'a Model, folds: bool) -> Self {
        Flattener { model, folds, frames: Vec::new(), missing: IndexMap::new(), inlined_nodes: 0, programs: 0 }
    }

    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a program is under construction")
    }

    fn program(&mut self) -> &mut Program {
        &mut self.frame().program
    }

    fn check_operators(&self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let list: Vec<_> = self.missing.iter().map(|(op, node)| format!("{op} (node `{node}`)")).collect();
        Err(unsupported!("the native engine does not implement {}", list.join(", ")))
    }

    fn define(&mut self, value: ValueId) -> Slot {
        let slot = self.program().add_slot(None);
        self.frame().slots.insert(value, Some(slot));
        slot
    }

    fn slot(&mut self, value: ValueId) -> Result<Option<Slot>> {
        self.slot_in(self.frames.len() - 1, value)
    }

    /// The slot of a value in one frame. Constants and captures get theirs when they are first read.
    fn slot_in(&mut self, frame: usize, value: ValueId) -> Result<Option<Slot>> {
        if let Some(&slot) = self.frames[frame].slots.get(&value) {
            return Ok(slot);
        }
        let record = &self.model[value];
        let slot = if let (Def::Initializer, Some(initializer)) = (record.def(), record.initializer()) {
            let tensor = sparse::dense(initializer).context(|| format!("initializer `{}`", record.name))?;
            Some(self.frames[frame].program.add_slot(Some(tensor)))
        } else {
            ensure!(frame > 0, "`{}` has no value where it is read", record.name);
            self.slot_in(frame - 1, value)?.map(|outer| self.capture(frame, outer))
        };
        self.frames[frame].slots.insert(value, slot);
        Ok(slot)
    }

    fn capture(&mut self, frame: usize, outer: Slot) -> Slot {
        let constant = self.frames[frame - 1].program.constants[outer].clone();
        let Frame { program, captures, .. } = &mut self.frames[frame];
        let slot = program.add_slot(constant);
        if program.constants[slot].is_none() {
            program.inputs.push(slot);
            captures.push(outer);
        }
        slot
    }

    fn graph(&mut self, graph: GraphId, place: Place) -> Result<Body> {
        let model = self.model;
        self.frames.push(Frame::default());
        for port in model[graph].inputs() {
            let slot = self.define(port.value());
            self.program().inputs.push(slot);
        }
        model.nodes(graph).try_for_each(|node| self.node(node, place))?;
        for port in model[graph].outputs() {
            let slot = self.slot(port.value())?;
            let slot = slot.ok_or_else(|| invalid!("output `{}` is an omitted input", model[port.value()].name))?;
            self.program().outputs.push(slot);
            self.program().output_types.push(port.info.tensor().cloned());
        }
        let Frame { mut program, captures, .. } = self.frames.pop().expect("it was pushed above");
        program.id = self.programs;
        self.programs += 1;
        program.finish();
        Ok(Body { program, captures })
    }

    fn node(&mut self, id: NodeId, place: Place) -> Result<()> {
        let model = self.model;
        let op = place.bind(model[id].op()).context(|| model.describe(id))?;
        let mut inputs = Vec::new();
        for input in model[id].inputs() {
            inputs.push(input.map(|value| self.slot(value)).transpose().context(|| model.describe(id))?.flatten());
        }
        let opset = place.opsets.version(op.domain()).or(model.header.opsets.version(op.domain())).unwrap_or(1);
        let entry = ops::lookup(&op, opset);
        if !entry.is_some_and(|entry| entry.standard && entry.can_evaluate()) && model.function(&op).is_some() {
            return self.inline(id, op, &inputs, place);
        }

        let mut bodies = Vec::new();
        for &name in body_names(&op) {
            let graph =
                op.attributes.graph(name).and_then(|graph| graph.ok_or_else(|| invalid!("`{name}` is missing")));
            bodies.push(self.graph(graph.context(|| model.describe(id))?, place.deeper()?)?);
        }
        if !can_run(&op, opset) {
            let is_known = ops::first_opset(&op).is_some() && entry.is_none();
            let name = if is_known { format!("{op} in opset {opset}") } else { op.to_string() };
            self.missing.entry(name).or_insert_with(|| model.label(id).to_owned());
        }
        let outputs = model[id].outputs().iter().map(|output| output.map(|value| self.define(value))).collect();
        let mut node = Node { label: model.label(id).to_owned(), op, opset, inputs, outputs, bodies, prepared: None };
        if entry.is_some_and(Op::can_prepare) {
            node.prepared = self.prepare(&node).context(|| model.describe(id))?;
        }
        if !self.folds {
            self.program().nodes.push(node);
        } else if !self.keep_quantized(id, &node) {
            for node in expand::expansion(&node, self.program()).unwrap_or_else(|| vec![node]) {
                if !self.fold(&node) {
                    self.program().nodes.push(node);
                }
            }
        }
        Ok(())
    }

    fn prepare(&self, node: &Node) -> Result<Option<Prepared>> {
        // Only a whole model folds. A single node is computed for a pass or a proof, which must never get a container.
        if !self.folds {
            return Err(unsupported!("it is computed only when the model runs"));
        }
        let (unknown, symbols) = (Fact::default(), Symbols::default());
        node.call(node.inputs.iter().map(|input| input.map(|_| &unknown)), &symbols)?.prepare()
    }

    /// Takes over a DequantizeLinear of constants whose result serves only as the weights of products and convolutions.
    fn keep_quantized(&mut self, id: NodeId, node: &Node) -> bool {
        let model = self.model;
        let (&[Some(value)], &[Some(slot)]) = (model[id].outputs(), &node.outputs[..]) else { return false };
        let takes_weights =
            |reader: NodeId| steps::takes_weights(model[reader].op()) && model[reader].graph() == model[id].graph();
        let is_weights = |place: &Use| matches!(*place, Use::Node(node, 1) if takes_weights(node));
        if !node.op.is("DequantizeLinear") || !model[value].uses().iter().all(is_weights) {
            return false;
        }
        let (program, symbols) = (self.program(), Symbols::default());
        let facts = constant_facts(node, program);
        let weights =
            node.call(facts.iter().map(Option::as_ref), &symbols).ok().and_then(|call| QuantizedConstant::of(&call));
        let is_constant = node.reads().all(|slot| program.constants[slot].is_some());
        weights.filter(|_| is_constant).map(|weights| program.quantized.insert(slot, weights)).is_some()
    }

    /// Computes a node that reads only constants. One that fails is left to the run, which may never reach it.
    fn fold(&mut self, node: &Node) -> bool {
        // Nothing runs in a model that cannot. A body may never run, so it is left to its own first run.
        if !self.missing.is_empty() || !node.bodies.is_empty() || (self.frames.len() > 1 && !node.inputs.is_empty()) {
            return false;
        }
        let program = self.program();
        if node.reads().any(|slot| program.constants[slot].is_none()) {
            return false;
        }
        let facts = constant_facts(node, program);
        let symbols = Symbols::default();
        let call = node.call(facts.iter().map(Option::as_ref), &symbols).ok().filter(|call| !call.is_random());
        let Some(Ok(results)) = call.map(|call| node.evaluate(&call)) else { return false };
        for (output, result) in node.outputs.iter().zip(results) {
            if let Some(slot) = *output {
                program.constants[slot] = Some(result);
            }
        }
        true
    }

    fn inline(&mut self, id: NodeId, call: Operator, inputs: &[Option<Slot>], place: Place) -> Result<()> {
        let model = self.model;
        let function = model.function(&call).expect("the caller found it");
        let body = &model[function.body];
        let outputs = model[id].outputs();
        let fits = inputs.len() <= body.inputs().len() && outputs.len() <= body.outputs().len();
        ensure!(fits, "{} has more inputs or outputs than its function", model.describe(id));

        let mut arguments = function.signature.attributes.clone();
        call.attributes.iter().for_each(|(name, attribute)| arguments.set(name, attribute.value.clone()));
        let place = Place { opsets: &function.opsets, arguments: &arguments, ..place.deeper()? };
        for (position, port) in body.inputs().iter().enumerate() {
            self.frame().slots.insert(port.value(), inputs.get(position).copied().flatten());
        }
        for node in model.nodes(function.body) {
            self.inlined_nodes += 1;
            if self.inlined_nodes > MAX_INLINED_NODES {
                return Err(Error::Limit(format!("function calls expand to more than {MAX_INLINED_NODES} nodes")));
            }
            self.node(node, place)?;
        }
        for (output, port) in outputs.iter().zip(body.outputs()) {
            if let Some(value) = *output {
                let slot = self.slot(port.value())?;
                self.frame().slots.insert(value, slot);
            }
        }
        Ok(())
    }
}

/// Whether the engine has an operator at this version of its domain.
pub(crate) fn can_run(op: &Operator, opset: i64) -> bool {
    !body_names(op).is_empty()
        || ops::lookup(op, opset).is_some_and(|entry| entry.can_evaluate() || entry.can_prepare() || steps::draws(op))
}

/// The attributes that hold the bodies of a control-flow operator.
fn body_names(op: &Operator) -> &'static [&'static str] {
    match (op.domain(), op.op_type.as_str()) {
        ("", "If") => &["then_branch", "else_branch"],
        ("", "Loop" | "Scan" | "SequenceMap") => &["body"],
        _ => &[],
    }
}

fn constant_facts(node: &Node, program: &Program) -> Vec<Option<Fact>> {
    node.inputs.iter().map(|&input| program.constants[input?].clone().map(Fact::from)).collect()
}
