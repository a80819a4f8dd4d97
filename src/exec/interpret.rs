//! Runs a program node by node on the operator table's evaluator, within a budget.

use super::control::{self, Runner};
use super::flatten;
use super::program::{Node, Program, Slot};
use crate::error::{Context, Error, Result, unsupported};
use crate::ir::{Model, NodeId, ValueId};
use crate::ops::{Fact, Symbols};
use crate::tensor::{Tensor, element_count};

/// How much work [`evaluate_node`] may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Budget {
    /// How often bodies may run, over all loops and branches together.
    pub iterations: usize,
    /// The size of the largest tensor that may be computed, and of all scan outputs together.
    pub bytes: usize,
}

impl Budget {
    /// A budget with both limits.
    pub fn new(iterations: usize, bytes: usize) -> Budget {
        Budget { iterations, bytes }
    }
}

/// Computes a node whose inputs and captures are all constants: an If, a Loop, a Scan, a function call or any other.
///
/// The result has one tensor for each output slot; an omitted slot gets an empty one.
///
/// # Errors
/// [`Error::Limit`] if the budget runs out, and [`Error::Unsupported`] if the node needs an operator that has no
/// evaluator or that draws random numbers.
pub fn evaluate_node(model: &Model, node: NodeId, budget: Budget) -> Result<Vec<Tensor>> {
    evaluate_node_on(model, node, Vec::new(), budget)
}

/// As [`evaluate_node`], with tensors for the values that are not constants.
pub fn evaluate_node_on(
    model: &Model,
    node: NodeId,
    given: Vec<(ValueId, Tensor)>,
    budget: Budget,
) -> Result<Vec<Tensor>> {
    let program = flatten::single_node(model, node, given)?;
    Interpreter { budget: Some(budget), iterations: 0, kept_bytes: 0 }.interpret(&program, Vec::new())
}

/// The plainest way to run a program.
#[derive(Default)]
pub(super) struct Interpreter {
    /// Set while folding, which also refuses randomness.
    budget: Option<Budget>,
    iterations: usize,
    kept_bytes: usize,
}

impl Interpreter {
    pub fn interpret(&mut self, program: &Program, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let mut values = program.constants.clone();
        program.inputs.iter().zip(inputs).for_each(|(&slot, tensor)| values[slot] = Some(tensor));
        let read = |values: &[Option<Tensor>], slot: Slot| {
            values[slot].as_ref().or_else(|| program.constant(slot)).expect("a live slot has a value").clone()
        };
        for (position, node) in program.nodes.iter().enumerate() {
            let results = self.node(node, |slot| read(&values, slot)).context(|| node.describe())?;
            for (output, result) in node.outputs.iter().zip(results) {
                if let Some(slot) = *output {
                    values[slot] = Some(result);
                }
            }
            for slot in node.reads().chain(node.outputs.iter().flatten().copied()) {
                values[slot].take_if(|_| program.lifetimes[slot] <= position + 1);
            }
        }
        Ok(program.outputs.iter().map(|&slot| read(&values, slot)).collect())
    }

    pub fn node(&mut self, node: &Node, read: impl Fn(Slot) -> Tensor) -> Result<Vec<Tensor>> {
        crate::support::interrupt::check()?;
        if !node.bodies.is_empty() {
            return control::run(node, read, self);
        }
        if let Some(prepared) = &node.prepared {
            let results = prepared.run(&node.inputs.iter().map(|input| input.map(&read)).collect::<Vec<_>>())?;
            return node.check_results(&results).map(|()| results);
        }
        let facts: Vec<_> = node.inputs.iter().map(|input| input.map(|slot| Fact::from(read(slot)))).collect();
        let symbols = Symbols::default();
        let call = node.call(facts.iter().map(Option::as_ref), &symbols)?;
        if self.budget.is_some() {
            if call.is_random() {
                return Err(unsupported!("it draws random numbers"));
            }
            // Sizes are checked before anything is allocated, wherever inference knows them.
            for fact in call.infer()? {
                if let Some((dtype, shape)) = fact.dtype.zip(fact.static_shape()) {
                    self.check_bytes(element_count(&shape)?.saturating_mul(dtype.size().unwrap_or(1)))?;
                }
            }
        }
        let results = node.evaluate(&call)?;
        results.iter().try_for_each(|result| self.check_bytes(result.byte_len()))?;
        Ok(results)
    }

    fn check_bytes(&self, needed: usize) -> Result<()> {
        match self.budget {
            Some(Budget { bytes, .. }) if needed > bytes => Err(Error::Limit(format!("it needs over {bytes} bytes"))),
            _ => Ok(()),
        }
    }
}

impl Runner for Interpreter {
    fn run(&mut self, program: &Program, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        self.iterations += 1;
        match self.budget {
            Some(Budget { iterations, .. }) if self.iterations > iterations => {
                Err(Error::Limit(format!("it needs over {iterations} iterations")))
            }
            _ => self.interpret(program, inputs),
        }
    }

    fn keep(&mut self, slice: &Tensor) -> Result<()> {
        self.kept_bytes = self.kept_bytes.saturating_add(slice.byte_len());
        self.check_bytes(self.kept_bytes)
    }
}
