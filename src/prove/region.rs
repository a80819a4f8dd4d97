//! Choosing the nodes around a rewrite that a check looks into. All other values are operands, of which only their
//! inferred facts are known.

use rustc_hash::FxHashSet;

use super::Proposal;
use crate::ir::{Fragment, Model, NodeId, Step, ValueId};
use crate::ops::Content;

/// Some nodes of the model as it is before a rewrite.
pub(super) struct Region {
    /// Each after the nodes that it reads.
    pub nodes: Vec<NodeId>,
    /// Those among them that stay, and are computed again from what the rewrite gives them.
    pub rerun: Vec<NodeId>,
    /// Whether there is nothing further upstream to take in.
    pub is_whole: bool,
}

impl Region {
    /// The removed nodes, and `depth` layers of those that lead to them.
    pub fn for_proof(proposal: &Proposal, rerun: &[NodeId], depth: usize) -> Region {
        Region::grow(proposal, rerun, depth, &|_| Some(1))
    }

    /// As [`Region::for_proof`], without what cannot be run. Sizes are always followed back to the tensors that have them.
    pub fn for_test(proposal: &Proposal, rerun: &[NodeId], depth: usize) -> Region {
        Region::grow(proposal, rerun, depth, &|value| {
            let holds_sizes = matches!(proposal.facts.get(value).content, Content::Symbolic(_));
            can_run(proposal, proposal.model[value].producer()?).then_some(usize::from(!holds_sizes))
        })
    }

    /// Adds every other node of the graphs around the rewrite, since each may rule out some sizes.
    pub fn with_surroundings(mut self, proposal: &Proposal) -> Region {
        let (model, known): (_, FxHashSet<NodeId>) = (proposal.model, self.nodes.iter().copied().collect());
        let graphs = proposal.removed.first().into_iter().flat_map(|&root| model.scopes(model[root].graph()));
        let others = graphs.flat_map(|graph| model.nodes(graph)).filter(|node| !known.contains(node));
        self.nodes.extend(others.filter(|&node| can_run(proposal, node)));
        sort(model, &mut self.nodes);
        self
    }

    /// `cost` tells how many layers it takes to look into a value's producer, if that may be done at all.
    fn grow(proposal: &Proposal, rerun: &[NodeId], depth: usize, cost: &dyn Fn(ValueId) -> Option<usize>) -> Region {
        let model = proposal.model;
        let replaced = proposal.replacements.iter().filter_map(|&(old, _)| model[old].producer());
        let mut nodes: FxHashSet<NodeId> = proposal.removed.iter().chain(rerun).copied().chain(replaced).collect();
        let mut layer: Vec<ValueId> = nodes.iter().flat_map(|&node| model.dependencies(node)).collect();
        layer.extend(operands(proposal));
        let mut is_whole = true;
        for left in (0..=depth).rev() {
            let mut next = Vec::new();
            while let Some(value) = layer.pop() {
                let producer = model[value].producer().filter(|node| !nodes.contains(node));
                let Some((node, cost)) = producer.zip(cost(value)) else { continue };
                if cost > left {
                    is_whole = false;
                    continue;
                }
                nodes.insert(node);
                if cost == 0 { &mut layer } else { &mut next }.extend(model.dependencies(node));
            }
            if next.is_empty() {
                break;
            }
            layer = next;
        }
        let mut nodes: Vec<NodeId> = nodes.into_iter().collect();
        sort(model, &mut nodes);
        Region { nodes, rerun: rerun.to_vec(), is_whole }
    }
}

/// The values of the model that the new side reads.
pub(super) fn operands<'a>(proposal: &'a Proposal) -> impl Iterator<Item = ValueId> + 'a {
    let read = proposal.added.steps().iter().flat_map(|step| match step {
        Step::Constant { .. } => &[][..],
        Step::Node { inputs, .. } | Step::Inline { inputs, .. } => &inputs[..],
    });
    let forwarded = proposal.replacements.iter().map(|&(_, new)| new);
    read.flatten().copied().chain(forwarded).filter(|&value| Fragment::position(value).is_none())
}

/// Whether the operator table can compute a node. What it cannot, no rule can know more of than its facts.
pub(super) fn can_run(proposal: &Proposal, node: NodeId) -> bool {
    let Proposal { model, facts, .. } = *proposal;
    let is_container = |value| {
        matches!(facts.get(value).content, Content::Sequence(_) | Content::SequenceOf(_) | Content::Optional(_))
    };
    let call = facts.call(model, node).filter(|_| !model.dependencies(node).any(is_container));
    call.is_some_and(|call| call.op.can_evaluate() && !call.is_random())
}

/// Puts nodes in an order in which they can run: outer graphs first.
pub(super) fn sort(model: &Model, nodes: &mut [NodeId]) {
    let depth = |node: NodeId| model.scopes(model[node].graph()).count();
    nodes.sort_by(|&a, &b| depth(a).cmp(&depth(b)).then(model.compare_places(a, b)));
}
