//! A rewrite as the driver shows it: the model as it is, and what is about to change.

use crate::infer::{Facts, Sensitivity};
use crate::ir::{Fragment, Model, NodeId, ValueId};
use crate::ops::Jump;
use crate::target::Target;

/// A rewrite that has yet to be made.
pub(crate) struct Proposal<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
    pub sensitivity: &'a Sensitivity,
    /// Its number in the run, from 1.
    pub number: usize,
    pub pass: &'a str,
    pub target: Target,
    pub contract: Contract,
    /// The nodes that go, the root first.
    pub removed: &'a [NodeId],
    /// The nodes and constants that come.
    pub added: &'a Fragment,
    /// The node ahead of which they are put.
    pub position: Option<NodeId>,
    /// Each value that loses its readers, with the value that they will read.
    pub replacements: &'a [(ValueId, ValueId)],
}

/// What the pass promises, and what the user has vouched for.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Contract {
    /// Whether the pass keeps every bit.
    pub is_exact: bool,
    /// Whether the level lets a fused operator refuse an empty input that the caller passed.
    pub may_refuse_empty: bool,
    /// Whether the pass offers other forms, which may carry a NaN or an infinity to further elements.
    pub is_alternative: bool,
    pub nonempty_inputs: bool,
    pub binary_masks: bool,
}

/// In what sense the two sides must be equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Demand {
    /// Over the reals, with stored constants within a rounding error.
    Reals,
    /// Bit for bit as the operator table computes them, because a zero's sign or the end of a domain lies ahead.
    Bits,
    /// Bit for bit in every runtime.
    BitsEverywhere,
}

impl Proposal<'_> {
    /// Equality over the reals is not enough where a last bit could become a whole step.
    pub(super) fn demand(&self) -> Demand {
        if self.contract.is_exact || !self.jumps(&[Jump::Step, Jump::Tie]).is_empty() {
            Demand::BitsEverywhere
        } else if self.jumps(&[Jump::ZeroSign, Jump::Edge]).is_empty() {
            Demand::Reals
        } else {
            Demand::Bits
        }
    }

    /// The nodes at which a last bit that this rewrite changes could lead to such jumps.
    pub(super) fn jumps(&self, kinds: &[Jump]) -> Vec<NodeId> {
        let replaced = self.replacements.iter().flat_map(|&(old, _)| kinds.iter().map(move |&jump| (old, jump)));
        // A rounding trick may lie wholly among the removed nodes.
        let inner = self.removed.iter().flat_map(|&node| self.model[node].outputs()).flatten();
        let inner = inner.filter(|_| kinds.contains(&Jump::Step)).map(|&value| (value, Jump::Step));
        replaced.chain(inner).filter_map(|(value, jump)| self.sensitivity.leads_to(value, jump)).collect()
    }

    /// Whether the removed nodes would have run whenever the new ones do. They need not if work leaves a loop.
    pub(super) fn would_have_run(&self) -> bool {
        let model = self.model;
        let Some(home) = self.removed.first().map(|&root| model[root].graph()) else { return true };
        let runs_as_often =
            |at: NodeId| model[at].graph() == home || (model[home].parent() == Some(at) && self.starts(at));
        self.replacements.iter().all(|&(old, _)| model[old].graph() == home) && self.position.is_none_or(runs_as_often)
    }

    /// Whether a node is a Loop that is sure to run its body.
    fn starts(&self, node: NodeId) -> bool {
        let is_positive = |limit: ValueId| match self.facts.get(limit).known_elements().as_deref() {
            Some([limit]) => self.facts.is_never_zero(limit),
            _ => false,
        };
        self.model[node].op().is("Loop") && (0..2).all(|slot| self.model[node].input(slot).is_none_or(is_positive))
    }

    /// The value that the present readers of `value` will read.
    pub(super) fn successor(&self, value: ValueId) -> ValueId {
        self.replacements.iter().fold(value, |value, &(old, new)| if value == old { new } else { value })
    }
}
