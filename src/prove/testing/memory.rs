//! Testing alike rewrites once. A model repeats its layers, and with them the claims that hold no weights.

use std::hash::{DefaultHasher, Hash, Hasher};

use rustc_hash::FxHashSet;

use super::search::{Outcome, search};
use crate::error::Result;
use crate::prove::Proposal;
use crate::prove::claim::{Claim, Source};

/// A claim with a larger constant holds a weight, and will not come again.
const MAX_CONSTANT_BYTES: usize = 1 << 16;

/// The claims of one run whose sides have agreed.
#[derive(Default)]
pub(crate) struct Memory(FxHashSet<u64>);

impl Memory {
    /// As [`search`], unless the same claim has passed before.
    pub(super) fn search(&mut self, proposal: &Proposal, claim: &Claim, allows_noise: bool) -> Result<Outcome> {
        let key = fingerprint(proposal, claim, allows_noise);
        if key.is_some_and(|key| self.0.contains(&key)) {
            return Ok(Outcome::Agree);
        }
        let outcome = search(proposal, claim, allows_noise)?;
        self.0.extend(key.filter(|_| matches!(outcome, Outcome::Agree)));
        Ok(outcome)
    }
}

/// Covers all that a search reads, apart from which values of the model the operands are.
fn fingerprint(proposal: &Proposal, claim: &Claim, allows_noise: bool) -> Option<u64> {
    let mut hasher = DefaultHasher::new();
    (proposal.contract, allows_noise, &claim.branches).hash(&mut hasher);
    for term in &claim.terms {
        (std::mem::discriminant(&term.source), term.fact.dtype, &term.fact.shape, term.fact.elements())
            .hash(&mut hasher);
        if let Source::Constant(tensor) = &term.source {
            (tensor.byte_len() <= MAX_CONSTANT_BYTES).then(|| tensor.hash(&mut hasher))?;
        }
    }
    for step in &claim.steps {
        (step.meaning.as_ref()?, &step.inputs, &step.outputs, step.is_new).hash(&mut hasher);
    }
    claim.pairs.iter().for_each(|pair| (pair.before, pair.after).hash(&mut hasher));
    Some(hasher.finish())
}
