//! A rule's read-only view of a node.

use std::fmt;

use super::checks::also_used;
use super::context::Context;
use super::removal::Removal;
use super::{Answer, Match, Miss, OrMiss, Patch, Settings, Value, growth, matching};
use crate::dim::Dim;
use crate::ir::{Model, NodeId, Operator, Use, ValueId};
use crate::ops::{self, Call, Class, Op, Trait};
use crate::target::Target;

/// Before this opset, broadcasting was asked for by attributes that no rule reads.
pub(crate) const OLDEST_OPSET: i64 = 7;

/// A node, with the model and the inferred facts around it. It displays as ``MatMul `fc1` ``.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// The node in the model.
    pub id: NodeId,
    pub(super) context: &'a Context<'a>,
}

impl<'a> Node<'a> {
    /// The whole model.
    pub fn model(self) -> &'a Model {
        self.context.model
    }

    /// The user's choices that rules may depend on.
    pub(crate) fn settings(self) -> &'a Settings {
        self.context.settings
    }

    /// Where the result will run.
    pub fn target(self) -> Target {
        self.context.settings.target
    }

    /// The model's version of the default domain.
    pub fn opset(self) -> i64 {
        self.context.opset
    }

    /// The view of another node.
    pub fn node(self, id: NodeId) -> Node<'a> {
        Node { id, ..self }
    }

    /// The view of any value of the model.
    pub fn value(self, id: ValueId) -> Value<'a> {
        Value { id, context: self.context }
    }

    /// The operator, with its attributes as the file gives them.
    pub fn op(self) -> &'a Operator {
        self.model()[self.id].op()
    }

    /// The operator table's entry, unless the operator is unknown or a local function stands in for it.
    pub(crate) fn entry(self) -> Option<&'static Op> {
        let entry = ops::lookup(self.op(), self.context.version(self.op().domain())?)?;
        (self.opset() >= OLDEST_OPSET && self.model().function(self.op()).is_none()).then_some(entry)
    }

    /// Whether this is the named operator, in the meaning that the table gives it. For an operator of the
    /// user's own, the name is enough.
    pub fn is(self, name: &str) -> bool {
        self.op().is(name) && (self.entry().is_some() || is_custom(self.op()))
    }

    /// What rules may assume about the operator without knowing its name.
    pub fn class(self) -> Class {
        self.entry().map_or(Class::General, |entry| entry.class)
    }

    /// Whether the operator table gives the operator this trait.
    pub(crate) fn has(self, wanted: Trait) -> bool {
        self.entry().is_some_and(|entry| entry.has(wanted))
    }

    /// The node as the operator table sees it, for attributes with their defaults and for typed views.
    pub fn call(self) -> Match<Call<'a>> {
        self.entry().or_miss()?;
        let (node, context) = (&self.model()[self.id], self.context);
        let version = context.version(self.op().domain()).or_miss()?;
        let inputs = node.inputs().iter().map(|input| input.map(|value| context.facts.get(value)));
        Call::new(node.op(), version, inputs, node.outputs().len(), context.facts.symbols()).or_miss()
    }

    /// Whether a size is above 0 in every run that succeeds.
    pub fn is_never_zero(self, size: &Dim) -> bool {
        self.context.facts.is_never_zero(size)
    }

    /// Whether a size is above 0 unless the caller passes an input with an empty axis.
    pub fn is_zero_only_for_empty_input(self, size: &Dim) -> bool {
        self.context.facts.is_zero_only_for_empty_input(size)
    }

    /// Whether a size follows from the shapes of the model's inputs alone, and so not from any data.
    pub fn comes_from_input_shapes(self, size: &Dim) -> bool {
        self.context.facts.comes_from_input_shapes(size)
    }

    /// Whether equal inputs are known to give equal outputs, also through subgraphs.
    pub fn is_pure(self) -> bool {
        let model = self.model();
        let mut inner = self.op().attributes.graphs().flat_map(|graph| model.nodes(graph));
        self.call().is_ok_and(|call| !call.is_random()) && inner.all(|node| self.node(node).is_pure())
    }

    /// An input that may be omitted.
    pub fn optional(self, slot: usize) -> Option<Value<'a>> {
        self.model()[self.id].input(slot).map(|id| self.value(id))
    }

    /// An input that the pattern needs.
    pub fn input(self, slot: usize) -> Match<Value<'a>> {
        self.optional(slot).or_miss()
    }

    /// The inputs that are present.
    pub fn inputs(self) -> impl Iterator<Item = Value<'a>> {
        self.input_slots().iter().flatten().map(move |&id| self.value(id))
    }

    /// The input slots, for a patch that keeps most of them.
    pub fn input_slots(self) -> &'a [Option<ValueId>] {
        self.model()[self.id].inputs()
    }

    /// The first `N` inputs, which must be all that are present.
    pub fn operands<const N: usize>(self) -> Match<[Value<'a>; N]> {
        matching!(self.inputs().count() == N);
        let mut operands = [self.input(0)?; N];
        for (slot, operand) in operands.iter_mut().enumerate() {
            *operand = self.input(slot)?;
        }
        Ok(operands)
    }

    /// Tries a pattern on the two operands, and in the other order too if the operator is commutative.
    pub fn either<T>(self, mut pattern: impl FnMut(Value<'a>, Value<'a>) -> Match<T>) -> Match<T> {
        let [a, b] = self.operands()?;
        pattern(a, b).or_else(|first| match self.entry() {
            Some(entry) if entry.commutative && !matches!(first, Miss::Failed(_)) => {
                pattern(b, a).map_err(|second| first.or(second))
            }
            _ => Err(first),
        })
    }

    /// The operand beside `value`, which must be the first of the two unless the operator is commutative.
    pub fn other(self, value: Value<'a>) -> Match<Value<'a>> {
        self.either(|a, b| if a == value { Ok(b) } else { Err(Miss::NoMatch) })
    }

    /// The first output.
    pub fn output(self) -> Match<Value<'a>> {
        self.output_at(0).or_miss()
    }

    /// An output that may be omitted.
    pub fn output_at(self, slot: usize) -> Option<Value<'a>> {
        self.model()[self.id].output(slot).map(|id| self.value(id))
    }

    /// The outputs that are present.
    pub fn outputs(self) -> impl Iterator<Item = Value<'a>> {
        self.model()[self.id].outputs().iter().flatten().map(move |&id| self.value(id))
    }

    /// Whether both nodes are in the same graph, so that they run equally often.
    pub fn shares_graph(self, other: Node) -> bool {
        self.model()[self.id].graph() == self.model()[other.id].graph()
    }

    /// Starts a patch that removes this node.
    pub fn patch(self) -> Patch {
        Patch::new(self.opset(), self.output_at(0).map(|output| output.id))
    }

    /// Proposes that readers of the first output read an existing value instead.
    pub fn forward(self, value: Value) -> Answer {
        self.patch().finish(value.id)
    }

    /// The nodes that would go with a patch rooted here, those left unread included.
    pub(super) fn removed_by(self, patch: &Patch) -> Vec<NodeId> {
        let matched: Vec<NodeId> = patch.absorbed.iter().copied().chain([self.id]).collect();
        let replaced: Vec<ValueId> = patch.replacements.iter().map(|&(old, _)| old).collect();
        let kept: Vec<ValueId> = patch.operands(self.model()).into_iter().chain(patch.forwarded()).collect();
        Removal::of(self.model(), &matched, &replaced, &kept).nodes.into_iter().collect()
    }

    /// Declines, as the driver would, if a node that stays needs one that a patch rooted here absorbs.
    pub(crate) fn check_unneeded(self, patch: &Patch) -> Match<()> {
        let (model, removed) = (self.model(), self.removed_by(patch));
        let is_replaced = |output: &ValueId| patch.replacements.iter().any(|(old, _)| old == output);
        let outputs = patch.absorbed.iter().flat_map(|&node| model[node].outputs()).flatten();
        for &output in outputs.filter(|output| !is_replaced(output)) {
            let stays = |reader: &&Use| !matches!(reader, Use::Node(node, _) if removed.contains(node));
            if let Some(&reader) = model[output].uses().iter().find(stays) {
                return Err(also_used(model, output, reader));
            }
        }
        Ok(())
    }

    /// How many nodes fewer the graph would have after a patch rooted here.
    pub(crate) fn savings(self, patch: &Patch) -> isize {
        let removed = self.removed_by(patch);
        removed.iter().filter(|&&node| !self.node(node).is("Constant")).count() as isize - patch.node_count() as isize
    }

    /// Declines if `bytes` of constants in place of this node would break the growth budget. The driver
    /// checks that anyway; asking first saves computing constants that it would refuse.
    pub(crate) fn afford(self, bytes: usize) -> Match<()> {
        let removal = Removal::of(self.model(), &[self.id], &[], &[]);
        growth::check(self.context, &removal, &[], bytes as u64).map(drop)
    }
}

/// Whether an operator is outside ONNX's domains, and unknown to the table at any version.
pub(super) fn is_custom(op: &Operator) -> bool {
    !op.domain().is_empty() && !op.domain().starts_with("ai.onnx") && ops::lookup(op, i64::MAX).is_none()
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl From<Node<'_>> for NodeId {
    fn from(node: Node) -> NodeId {
        node.id
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.model().describe(self.id))
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
