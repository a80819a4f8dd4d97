//! Putting the nodes that an adapter wrote in the place of the old one.

use rustc_hash::FxHashSet;
use smallvec::smallvec;

use crate::convert::constants;
use crate::infer::Facts;
use crate::ir::{Fragment, Model, NodeId, ValueId, ValueList};

/// New nodes, and the value that stands in for each of the old one's outputs.
pub(super) struct Replacement {
    pub fragment: Fragment,
    pub results: ValueList,
}

impl Replacement {
    /// Replaces `node`, and returns the new nodes, which are written in `opset`. The results take over the old
    /// outputs' names and facts, and one of the nodes takes over the old one's name and notes.
    pub fn install(self, model: &mut Model, facts: &mut Facts, node: NodeId, opset: i64) -> Vec<NodeId> {
        let (stem, old) = (model.label(node).to_owned(), model[node].clone());
        let spliced = model.splice(self.fragment, node, &stem);
        for &constant in &spliced.constants {
            facts.set(constant, model[constant].constant().cloned().map(Into::into).unwrap_or_default());
        }
        let mut added = spliced.nodes.clone();
        added.iter().for_each(|&new| infer(model, facts, new, opset));

        // Only a new value may be renamed, and only once. Any other result is copied first.
        let mut unnamed: FxHashSet<ValueId> = spliced.constants.iter().copied().collect();
        unnamed.extend(added.iter().flat_map(|&new| model[new].outputs().iter().flatten()));
        for (&output, result) in old.outputs().iter().zip(self.results) {
            let Some((output, mut result)) = output.zip(result.and_then(|id| spliced.resolve(id))) else { continue };
            if !unnamed.remove(&result) {
                let copy = model.add_value(old.graph(), "");
                added.push(model.insert_node(node, "Identity".into(), smallvec![Some(result)], smallvec![Some(copy)]));
                result = copy;
            }
            succeed(model, facts, output, result);
        }

        let namesake = added.iter().rfind(|&&new| model[new].op().op_type == old.op().op_type);
        if let Some(&heir) = namesake.or(added.last()) {
            (model[heir].name, model[heir].notes) = (old.name.clone(), old.notes.clone());
        }
        model.remove_node(node);
        constants::remove_unread(model, old.inputs().iter().flatten().copied());
        added
    }
}

/// Gives `new` the name, the fact and the readers of `old`.
fn succeed(model: &mut Model, facts: &mut Facts, old: ValueId, new: ValueId) {
    model[new].name = model[old].name.clone();
    if model[new].constant().is_none() {
        facts.set(new, facts.get(old).clone());
    }
    for reader in model[old].uses().to_vec().into_iter().rev() {
        model.redirect(reader, new);
    }
}

/// Infers a node's outputs in an opset that the model does not import yet.
fn infer(model: &Model, facts: &mut Facts, node: NodeId, opset: i64) {
    let node = &model[node];
    let inputs: Vec<_> = node.inputs().iter().map(|input| input.map(|value| facts.get(value))).collect();
    let inferred = facts.infer_call(node.op(), opset, &inputs, node.outputs().len());
    for (output, fact) in node.outputs().iter().zip(inferred) {
        if let Some(output) = *output {
            facts.set(output, fact);
        }
    }
}
