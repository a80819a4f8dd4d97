//! A proposed edit.

use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use super::removal::reads;
use super::{Answer, Match, Node, OrMiss};
use crate::ir::{Attributes, Fragment, GraphId, Model, NodeId, Step, ValueId, ValueList};
use crate::ops::Builder;
use crate::target::Consequence;

/// New nodes, the values that they replace, and the nodes that must go. It is a [`Builder`] too.
///
/// The rule's root always goes. So does every node that only removed nodes read.
#[derive(Clone, Debug)]
pub struct Patch {
    pub(super) builder: Builder,
    pub(super) replacements: SmallVec<[(ValueId, ValueId); 2]>,
    pub(super) absorbed: SmallVec<[NodeId; 4]>,
    /// What the rule has said of single nodes: the value whose producer carries one on, or `None` if it cancels.
    pub(super) told: SmallVec<[(NodeId, Option<ValueId>); 2]>,
    pub(super) ahead_of: Option<NodeId>,
    pub(super) is_outside_budget: bool,
    pub(super) is_exact: bool,
    /// What became of the root in the target, if the patch is its formula.
    pub(super) decomposes: Option<Consequence>,
    result: Option<ValueId>,
}

impl Patch {
    pub(super) fn new(opset: i64, result: Option<ValueId>) -> Patch {
        let builder = Builder::new(opset);
        Patch {
            builder,
            replacements: SmallVec::new(),
            absorbed: SmallVec::new(),
            told: SmallVec::new(),
            ahead_of: None,
            is_outside_budget: false,
            is_exact: false,
            decomposes: None,
            result,
        }
    }

    /// Says that the patch takes over these nodes' work. The driver declines if anything that stays
    /// still needs one of them, since the work would then be done twice.
    pub fn absorb<N: Into<NodeId>>(&mut self, nodes: impl IntoIterator<Item = N>) -> &mut Patch {
        self.absorbed.extend(nodes.into_iter().map(Into::into));
        self
    }

    /// Makes every use of `old` read `new`, which is a value of the model or of this patch.
    pub fn replace(&mut self, old: impl Into<ValueId>, new: impl Into<ValueId>) -> &mut Patch {
        self.replacements.push((old.into(), new.into()));
        self
    }

    /// Replaces the root's first output, and gives the patch as the rule's answer.
    pub fn finish(mut self, new: impl Into<ValueId>) -> Answer {
        let old = self.result.or_miss()?;
        self.replace(old, new);
        Ok(self)
    }

    /// Replaces each output of a node by the value in the same slot.
    pub fn replace_outputs<V: Into<Option<ValueId>>>(&mut self, node: Node, new: impl IntoIterator<Item = V>) {
        for (slot, new) in new.into_iter().enumerate() {
            if let (Some(old), Some(new)) = (node.output_at(slot), new.into()) {
                self.replace(old, new);
            }
        }
    }

    /// Adds a copy of a node in which some input slots read other values, and returns the copy's outputs.
    pub fn copy(&mut self, node: Node, changes: &[(usize, ValueId)]) -> ValueList {
        let mut inputs = ValueList::from_slice(node.input_slots());
        for &(slot, value) in changes {
            inputs.resize(inputs.len().max(slot + 1), None);
            inputs[slot] = Some(value);
        }
        let wanted: Vec<bool> = node.model()[node.id].outputs().iter().map(Option::is_some).collect();
        let outputs = self.builder.fragment.node(node.op().clone(), inputs, &wanted);
        outputs.iter().flatten().take(1).for_each(|&output| self.carries_on(node, output));
        outputs
    }

    /// As [`Patch::copy`], returning the first output.
    pub fn copy_first(&mut self, node: Node, changes: &[(usize, ValueId)]) -> Match<ValueId> {
        self.copy(node, changes).first().copied().flatten().or_miss()
    }

    /// Says, for the record alone, that if `old` goes, the new node that gives `new` is what became of it.
    pub(crate) fn carries_on(&mut self, old: Node, new: ValueId) {
        self.told.push((old.id, Some(new)));
    }

    /// Says, for the record alone, that if `old` goes, it is because it would only have been undone.
    pub(crate) fn cancels(&mut self, old: Node) {
        self.told.push((old.id, None));
    }

    /// Adds a copy of a subgraph's or function's body, and returns its outputs.
    pub(crate) fn inline(
        &mut self,
        model: &Model,
        body: GraphId,
        inputs: ValueList,
        bindings: Attributes,
    ) -> Vec<ValueId> {
        self.builder.fragment.inline(model, body, inputs, bindings)
    }

    /// Puts the new nodes in the graph of a node that encloses the root, just ahead of that node.
    pub(crate) fn place_ahead_of(&mut self, node: Node) {
        self.ahead_of = Some(node.id);
    }

    /// Says that the new constants are old ones in another layout. The rule answers for their size, and the
    /// growth budget does not apply.
    pub(crate) fn exempt_from_budget(&mut self) {
        self.is_outside_budget = true;
    }

    /// Says that this patch of a rounding pass keeps every bit that matters, which the rule answers for.
    pub(crate) fn keeps_what_matters(&mut self) {
        self.is_exact = true;
    }

    /// Says that the patch is the formula of a node that the target lacks. It may then use operators that need
    /// decomposing in their turn, and the growth budget does not apply.
    pub(crate) fn decomposes(&mut self, lack: Consequence) {
        (self.decomposes, self.is_outside_budget) = (Some(lack), true);
    }

    pub(super) fn inlines(&self) -> bool {
        self.builder.fragment.steps().iter().any(|step| matches!(step, Step::Inline { .. }))
    }

    pub(super) fn node_count(&self) -> usize {
        self.builder.fragment.steps().iter().filter(|step| matches!(step, Step::Node { .. })).count()
    }

    /// The model's values that the new nodes read.
    pub(super) fn operands(&self, model: &Model) -> Vec<ValueId> {
        let mut operands = Vec::new();
        for step in self.builder.fragment.steps() {
            if let Step::Node { inputs, .. } | Step::Inline { inputs, .. } = step {
                operands.extend(inputs.iter().flatten().filter(|&&input| Fragment::position(input).is_none()));
            }
            if let Step::Inline { body, .. } = *step {
                let returned = model[body].outputs().iter().map(|port| port.value());
                let read = model.nodes(body).flat_map(|node| reads(model, node));
                operands.extend(read.chain(returned).filter(|&value| model[value].graph() != body));
            }
        }
        operands
    }

    /// The model's values that stand in for replaced ones.
    pub(super) fn forwarded(&self) -> impl Iterator<Item = ValueId> {
        self.replacements.iter().map(|&(_, new)| new).filter(|&new| Fragment::position(new).is_none())
    }
}

impl Deref for Patch {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Patch {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
