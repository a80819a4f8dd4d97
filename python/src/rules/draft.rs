//! What a Python rule has built and looked at, and the patch that comes of it.

use std::collections::BTreeSet;

use graphwright::infer::Fact;
use graphwright::internal::rules::facts_for;
use graphwright::ir::{NodeId, Operator, ValueId};
use graphwright::rewrite::{Node, Patch};
use graphwright::tensor::Tensor;

/// A value of the model, or one that the rule has built.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operand {
    Existing(ValueId),
    New { step: usize, slot: usize },
}

enum Step {
    Constant(Tensor),
    Node(Operator, Vec<Option<Operand>>),
}

#[derive(Default)]
pub struct Draft {
    /// Each with the facts of its outputs. A step reads only earlier ones.
    steps: Vec<(Step, Vec<Fact>)>,
    /// The nodes that the rule has asked for as producers: its pattern, and the dead ends that it tried.
    pub visited: BTreeSet<NodeId>,
}

impl Draft {
    pub fn fact(&self, root: Node, operand: Operand) -> Fact {
        match operand {
            Operand::Existing(id) => root.value(id).fact().clone(),
            Operand::New { step, slot } => self.steps[step].1[slot].clone(),
        }
    }

    /// Names a value in a message.
    pub fn describe(&self, root: Node, operand: Operand) -> String {
        match operand {
            Operand::Existing(id) => root.value(id).to_string(),
            Operand::New { step, .. } => match &self.steps[step].0 {
                Step::Constant(_) => "a new constant".into(),
                Step::Node(op, _) => format!("the result of a new {op}"),
            },
        }
    }

    pub fn constant(&mut self, tensor: Tensor) -> Operand {
        self.steps.push((Step::Constant(tensor.clone()), vec![tensor.into()]));
        Operand::New { step: self.steps.len() - 1, slot: 0 }
    }

    pub fn node(&mut self, root: Node, op: Operator, inputs: Vec<Option<Operand>>, outputs: usize) -> Vec<Operand> {
        let known: Vec<_> = inputs.iter().map(|&input| Some(self.fact(root, input?))).collect();
        let (step, facts) = (self.steps.len(), facts_for(root, &op, &known, outputs));
        self.steps.push((Step::Node(op, inputs), facts));
        (0..outputs).map(|slot| Operand::New { step, slot }).collect()
    }

    /// The patch that replaces the root's outputs by `results`, with only the steps that those need.
    pub fn patch(&self, root: Node, results: &[Option<Operand>], absorbs: bool) -> Patch {
        let (is_needed, read) = self.needs(results);
        let mut patch = root.patch();
        let mut made = vec![Vec::new(); self.steps.len()];
        let resolve = |made: &[Vec<ValueId>], operand: &Option<Operand>| match (*operand)? {
            Operand::Existing(id) => Some(id),
            Operand::New { step, slot } => Some(made[step][slot]),
        };
        let mut computes = false;
        for (position, (step, facts)) in self.steps.iter().enumerate().filter(|&(position, _)| is_needed[position]) {
            made[position] = match step {
                Step::Constant(tensor) => vec![patch.constant(tensor.clone())],
                Step::Node(op, inputs) => {
                    computes = true;
                    patch.node_with_outputs(op.clone(), inputs.iter().map(|input| resolve(&made, input)), facts.len())
                }
            };
        }
        patch.replace_outputs(root, results.iter().map(|result| resolve(&made, result)));
        // Without new nodes, no work can be done twice.
        if absorbs && computes {
            patch.absorb(self.bypassed(root, &read));
        }
        patch
    }

    /// Whether the results depend on each step, and the model's values that they depend on.
    fn needs(&self, results: &[Option<Operand>]) -> (Vec<bool>, BTreeSet<ValueId>) {
        let (mut is_needed, mut read) = (vec![false; self.steps.len()], BTreeSet::new());
        let mut pending: Vec<Operand> = results.iter().flatten().copied().collect();
        while let Some(operand) = pending.pop() {
            match operand {
                Operand::Existing(id) => _ = read.insert(id),
                Operand::New { step, .. } => {
                    if !std::mem::replace(&mut is_needed[step], true)
                        && let Step::Node(_, inputs) = &self.steps[step].0
                    {
                        pending.extend(inputs.iter().flatten());
                    }
                }
            }
        }
        (is_needed, read)
    }

    /// The visited nodes on the way from a value that the replacement reads to the root. It takes over their work.
    fn bypassed(&self, root: Node, read: &BTreeSet<ValueId>) -> BTreeSet<NodeId> {
        let is_inner = |node: &Node| self.visited.contains(&node.id) && node.outputs().all(|v| !read.contains(&v.id));
        let (mut behind_root, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(node) = pending.pop() {
            let producers = node.inputs().filter_map(|input| input.producer()).filter(is_inner);
            pending.extend(producers.filter(|producer| behind_root.insert(producer.id)));
        }
        let mut bypassed = BTreeSet::new();
        pending.extend(behind_root.iter().map(|&id| root.node(id)));
        pending.retain(|node| node.inputs().any(|input| read.contains(&input.id)));
        while let Some(node) = pending.pop() {
            if behind_root.contains(&node.id) && bypassed.insert(node.id) {
                pending.extend(node.outputs().flat_map(|output| output.readers()));
            }
        }
        bypassed
    }
}
