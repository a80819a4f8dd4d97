//! What must stay as it is, for reasons that lie outside the graph's arithmetic.

use rustc_hash::FxHashSet;

use super::removal::Removal;
use super::{Match, Patch, decline, require};
use crate::ir::{Fragment, Initializer, Model, NodeId, ValueId};

/// What no patch may remove or rename.
pub(super) struct Kept {
    /// The nodes that the user named, and those whose subgraphs hold them.
    requested: FxHashSet<NodeId>,
    /// The values that quantization annotations name.
    annotated: FxHashSet<ValueId>,
    /// The nodes that compute those, and the nodes whose subgraphs hold an annotation.
    annotated_nodes: FxHashSet<NodeId>,
}

impl Kept {
    pub fn of(model: &Model, requested: &[NodeId]) -> Kept {
        let annotated = crate::onnx::annotated_values(model);
        let holders = annotated.iter().flat_map(|&(graph, value)| [model[graph].parent(), model[value].producer()]);
        Kept {
            requested: with_enclosing(model, requested.iter().copied()),
            annotated_nodes: with_enclosing(model, holders.flatten()),
            annotated: annotated.into_iter().map(|(_, value)| value).collect(),
        }
    }
}

/// Declines a patch that would remove or rename what is kept, or make an output of a sparse tensor.
pub(super) fn check(model: &Model, kept: &Kept, patch: &Patch, removal: &Removal) -> Match<()> {
    let returned =
        patch.replacements.iter().filter(|&&(old, new)| model[old].is_output() && Fragment::position(new).is_none());
    // ONNX Runtime makes a sparse weight dense for the nodes that read it, but returns it as it is.
    if let Some(&(old, _)) = returned.clone().find(|&&(_, new)| is_sparse(model, new)) {
        return Err(decline!("graph output `{}` would become a sparse tensor", model[old].name));
    }
    if kept.requested.is_empty() && kept.annotated.is_empty() {
        return Ok(());
    }
    let renamed = returned.map(|&(_, new)| new).filter(|&new| !model[new].is_output());
    for node in removal.nodes.iter().copied().chain(renamed.clone().filter_map(|new| model[new].producer())) {
        require!(!kept.requested.contains(&node), "{} is kept as it is, by --keep", model.describe(node));
        require!(!kept.annotated_nodes.contains(&node), "a quantization annotation needs {}", model.describe(node));
    }
    for value in removal.constants.iter().copied().chain(renamed) {
        require!(!kept.annotated.contains(&value), "a quantization annotation needs `{}`", model[value].name);
    }
    Ok(())
}

fn is_sparse(model: &Model, value: ValueId) -> bool {
    let holds_sparse =
        |node: NodeId| model[node].op().is("Constant") && model[node].op().attributes.get("sparse_value").is_some();
    matches!(model[value].initializer(), Some(Initializer::Sparse(_)))
        || model[value].producer().is_some_and(holds_sparse)
}

/// The nodes, and those whose subgraphs hold them.
fn with_enclosing(model: &Model, nodes: impl Iterator<Item = NodeId>) -> FxHashSet<NodeId> {
    nodes.flat_map(|node| std::iter::successors(Some(node), |&node| model[model[node].graph()].parent())).collect()
}
