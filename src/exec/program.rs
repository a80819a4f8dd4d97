//! A graph as the engine sees it: a flat list of nodes over numbered slots, with function calls inlined.

use rustc_hash::FxHashMap;

use super::quantized::QuantizedConstant;
use crate::error::{Result, ensure, unsupported};
use crate::ir::{Operator, TensorType};
use crate::ops::{Call, Fact, GroupQueryAttention, Prepared, Symbols};
use crate::tensor::Tensor;

/// Names a value within one [`Program`].
pub(super) type Slot = usize;

/// The main graph or a body. It holds for inputs of any shape.
#[derive(Debug, Default)]
pub(super) struct Program {
    /// Tells it from the other programs of a plan.
    pub id: usize,
    /// The graph's inputs, then the values that it reads from enclosing graphs.
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    /// What the file declares about each output, for loops that never run.
    pub output_types: Vec<Option<TensorType>>,
    pub nodes: Vec<Node>,
    /// For each slot, its content if that is the same in every run.
    pub constants: Vec<Option<Tensor>>,
    /// Further constants, which only nodes of this program read, and only as their weights.
    pub quantized: FxHashMap<Slot, QuantizedConstant>,
    /// For each slot, how many nodes must have run before it is dead. Outputs never are.
    pub lifetimes: Vec<usize>,
}

/// One application of an operator.
#[derive(Debug)]
pub(super) struct Node {
    /// The node's name in the model, or else its first output's.
    pub label: String,
    /// References to a calling function's attributes are resolved.
    pub op: Operator,
    pub opset: i64,
    pub inputs: Vec<Option<Slot>>,
    pub outputs: Vec<Option<Slot>>,
    /// The branches of an If, then before else, or the body of a Loop, Scan or SequenceMap.
    pub bodies: Vec<Body>,
    /// What runs the node, if the operator table prepares it. Like a node with bodies, it runs between two stages.
    pub prepared: Option<Prepared>,
}

/// A subgraph.
#[derive(Debug)]
pub(super) struct Body {
    pub program: Program,
    /// The enclosing program's slots that feed the body's last inputs.
    pub captures: Vec<Slot>,
}

impl Program {
    pub fn add_slot(&mut self, constant: Option<Tensor>) -> Slot {
        self.constants.push(constant);
        self.constants.len() - 1
    }

    pub fn constant(&self, slot: Slot) -> Option<&Tensor> {
        self.constants[slot].as_ref().or_else(|| self.quantized.get(&slot).map(QuantizedConstant::floats))
    }

    /// Works out the lifetimes, and lets go of constants that only served to compute others.
    pub fn finish(&mut self) {
        self.lifetimes = vec![0; self.constants.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            node.reads().for_each(|slot| self.lifetimes[slot] = position + 1);
        }
        self.outputs.iter().for_each(|&slot| self.lifetimes[slot] = usize::MAX);
        for (constant, &lifetime) in self.constants.iter_mut().zip(&self.lifetimes) {
            constant.take_if(|_| lifetime == 0);
        }
    }
}

impl Node {
    /// The inputs, then what the bodies capture.
    pub fn reads(&self) -> impl Iterator<Item = Slot> {
        let captures = self.bodies.iter().flat_map(|body| &body.captures);
        self.inputs.iter().flatten().chain(captures).copied()
    }

    /// The small input whose content decides the shapes of the outputs, if a stage is worth specializing to it.
    pub fn sizing_input(&self) -> Option<Slot> {
        let is_attention = self.op.is("com.microsoft.GroupQueryAttention");
        self.inputs.get(GroupQueryAttention::TOTAL).copied().flatten().filter(|_| is_attention)
    }

    /// Names the node for a message.
    pub fn describe(&self) -> String {
        format!("{} `{}`", self.op.op_type, self.label)
    }

    /// The node as the operator table sees it, given a fact for each input slot.
    pub fn call<'a>(
        &'a self,
        inputs: impl IntoIterator<Item = Option<&'a Fact>>,
        symbols: &'a Symbols,
    ) -> Result<Call<'a>> {
        Call::new(&self.op, self.opset, inputs, self.outputs.len(), symbols)
            .ok_or_else(|| unsupported!("{} is unknown in opset {}", self.op, self.opset))
    }

    /// Runs the operator table's evaluator, and checks that it gave every wanted output.
    pub fn evaluate(&self, call: &Call) -> Result<Vec<Tensor>> {
        let results = call.evaluate()?;
        self.check_results(&results)?;
        Ok(results)
    }

    pub fn check_results<T>(&self, results: &[T]) -> Result<()> {
        let wanted = self.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        ensure!(results.len() >= wanted, "it has {wanted} outputs, but gives only {}", results.len());
        Ok(())
    }
}
