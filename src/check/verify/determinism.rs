//! Taking out of a model what would make two right versions of it disagree: unseeded draws, and a kernel's shortcut.

use std::borrow::Cow;

use crate::infer::Facts;
use crate::ir::{Model, NodeId};

/// Whether a node draws random numbers that something reads.
pub(super) fn is_draw(model: &Model, facts: &Facts, node: NodeId) -> bool {
    let (call, node, op) = (facts.call(model, node), &model[node], model[node].op());
    let is_off = |flag| facts.get(flag).constant().is_some_and(|flag| flag.bytes().iter().all(|&byte| byte == 0));
    let is_random = match op.op_type.as_str() {
        "Dropout" => node.input(2).is_some_and(|training| !is_off(training)),
        _ => call.is_some_and(|call| call.is_random()),
    };
    is_random && node.outputs().iter().flatten().any(|&out| !model[out].uses().is_empty())
}

/// The labels of a reference's random nodes. A node's position here is its seed.
#[derive(Default)]
pub(crate) struct Seeds(Vec<String>);

impl Seeds {
    pub(crate) fn of(model: &Model) -> Seeds {
        Seeds(draws(model).into_iter().map(|node| model.label(node).to_owned()).collect())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives a model's random nodes the seeds of the reference's: by name if the names tell, else in their order.
    /// Returns false if they cannot be paired.
    pub(crate) fn apply(&self, model: &mut Cow<'_, Model>) -> bool {
        let nodes = if self.is_empty() { Vec::new() } else { draws(model) };
        if nodes.len() != self.0.len() {
            return false;
        }
        let labels: indexmap::IndexSet<&str> = self.0.iter().map(String::as_str).collect();
        let by_name: indexmap::IndexSet<usize> =
            nodes.iter().filter_map(|&node| labels.get_index_of(model.label(node))).collect();
        for (position, &node) in nodes.iter().enumerate() {
            let seed = 1 + if by_name.len() == nodes.len() { by_name[position] } else { position };
            match model[node].op() {
                op if op.attributes.get("seed").is_some() => {}
                op if op.is("Dropout") => model.to_mut().set_attribute(node, "seed", seed as i64),
                _ => model.to_mut().set_attribute(node, "seed", seed as f32),
            }
        }
        true
    }
}

fn draws(model: &Model) -> Vec<NodeId> {
    let facts = Facts::of(model);
    model.all_nodes().into_iter().filter(|&node| is_draw(model, &facts, node)).collect()
}

/// MatMulNBits' `accuracy_level` lets a kernel round its activations, to 8 bits at level 4. Whether it does so depends
/// on the CPU, so this asks for full accuracy. Returns whether any node changed.
pub(super) fn ask_full_accuracy(model: &mut Cow<'_, Model>) -> bool {
    let may_round = |&node: &NodeId| {
        let op = model[node].op();
        op.op_type == "MatMulNBits" && op.attributes.int("accuracy_level").ok().flatten() > Some(1)
    };
    let nodes: Vec<NodeId> = model.all_nodes().into_iter().filter(may_round).collect();
    nodes.iter().for_each(|&node| model.to_mut().set_attribute(node, "accuracy_level", 0i64));
    !nodes.is_empty()
}
