//! Sharing out the work that computing constants may take, in the steps that [`work`] counts.
//!
//! Both allowances grow with the bytes at stake, so that a large model is held to no less than a small one.

use std::cell::Cell;

use super::{Match, Node};
use crate::ir::Model;
use crate::ops::work;

const STEPS_PER_NODE: u64 = 1 << 28;
const STEPS_PER_MODEL: u64 = 1 << 30;
const STEPS_PER_BYTE: u64 = 16;

/// What a node may take even when the model's allowance is spent, so that sizes and scalars still fold.
const LEAST_STEPS: u64 = 1 << 14;

/// The steps that are left to a model.
pub(super) struct Effort(Cell<u64>);

impl Effort {
    pub fn of(model: &Model, growth_budget: u64) -> Effort {
        Effort(Cell::new(allowance(STEPS_PER_MODEL, growth_budget.saturating_add(model.weight_bytes() as u64))))
    }
}

fn allowance(base: u64, bytes: u64) -> u64 {
    base.saturating_add(bytes.saturating_mul(STEPS_PER_BYTE))
}

impl Node<'_> {
    /// Evaluates operators on this node's behalf, and declines if they need more work than the node or the model is
    /// allowed. `bytes` is the size of the stored constants that they read and of the results that are to be stored.
    pub(crate) fn compute<T>(self, bytes: usize, evaluate: impl FnOnce() -> Match<T>) -> Match<T> {
        let Effort(left) = self.context.effort;
        let allowed = allowance(STEPS_PER_NODE, bytes as u64).min(left.get().max(LEAST_STEPS));
        let (result, spent) = work::within(allowed, evaluate);
        left.set(left.get().saturating_sub(spent));
        result
    }
}
