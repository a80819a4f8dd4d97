//! Counting what an evaluation costs, so that a small file cannot make the optimizer compute without end.
//!
//! The unit is a step: an element read, two bytes allocated, or one turn of an inner loop. Steps are counted before
//! they are taken, and are the same on every machine. [`Call::evaluate`] counts what is read, and the helpers that
//! allocate count that. An operator counts for itself only what may far exceed both, such as the terms of a product.
//!
//! Counting happens inside [`within`] only. The engine runs outside it, and does whatever it is asked.

use std::cell::Cell;

use super::{Call, Fact, Trait};
use crate::error::{Error, Result};

/// What a call costs before it touches an element.
const STEPS_PER_CALL: usize = 256;

thread_local! {
    /// The steps that this thread may still take. It spares every helper of every operator a parameter.
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Runs `evaluate`, in which operators fail rather than take more than `allowance` steps. Also tells how many they took.
pub(crate) fn within<T>(allowance: u64, evaluate: impl FnOnce() -> T) -> (T, u64) {
    struct Restore(Option<u64>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LEFT.set(self.0);
        }
    }
    let _outer = Restore(LEFT.replace(Some(allowance)));
    let result = evaluate();
    (result, allowance - LEFT.get().unwrap_or(0))
}

/// Counts the product of `factors` as steps that are about to be taken.
pub(super) fn spend(factors: &[usize]) -> Result<()> {
    let Some(left) = LEFT.get() else { return Ok(()) };
    let steps = factors.iter().fold(1, |steps: u64, &factor| steps.saturating_mul(factor as u64));
    let too_much = || Error::Limit("computing it ahead of time takes more work than the limit allows".into());
    LEFT.set(Some(left.checked_sub(steps).ok_or_else(too_much)?));
    Ok(())
}

/// Counts the memory for `count` items.
pub(super) fn spend_on<T>(count: usize) -> Result<()> {
    spend(&[count.saturating_mul(size_of::<T>()) / 2])
}

/// Counts a call, and the elements that it reads.
pub(super) fn spend_on_inputs(call: &Call) -> Result<()> {
    spend(&[STEPS_PER_CALL + call.inputs.len()])?;
    let read = call.inputs.iter().skip(usize::from(call.op.has(Trait::Picks)));
    read.flatten().copied().filter_map(Fact::constant).try_for_each(|tensor| spend(&[tensor.len()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_amount_is_not_counted_and_the_limit_ends_with_its_scope() {
        let attempts = || [&[2, 3][..], &[usize::MAX, 2], &[4], &[1]].map(|factors| spend(factors).is_ok());
        assert_eq!(within(10, attempts), ([true, false, true, false], 10));
        assert!(spend(&[usize::MAX]).is_ok());
    }
}
