//! Keeping a pass that rounds away from the floats whose bits matter.

use super::context::Context;
use super::{Match, Pass, Patch, Value, decline};
use crate::ir::NodeId;
use crate::ops::Jump;
use crate::target::Consequence;

/// Declines a patch that may change a bit where [that matters](crate::infer::Sensitivity).
pub(super) fn check(context: &Context, pass: &Pass, patch: &Patch, matched: &[NodeId]) -> Match<()> {
    // A pass of the caller's own answers for its rounding itself. A node that the target cannot run has no bits to keep.
    if pass.is_exact() || patch.is_exact || pass.listed_at.is_none() || patch.decomposes == Some(Consequence::Fails) {
        return Ok(());
    }
    for &(id, _) in &patch.replacements {
        Value { id, context }.tolerates(&Jump::ALL)?;
    }
    // A rounding trick may lie wholly inside the pattern.
    let mut inner = matched.iter().flat_map(|&node| context.model[node].outputs()).flatten();
    inner.try_for_each(|&id| Value { id, context }.tolerates(&[Jump::Step]))
}

impl Value<'_> {
    /// Declines if a change in the last bit of this value could lead to one of these jumps.
    pub(crate) fn tolerates(self, jumps: &[Jump]) -> Match<()> {
        let found = jumps.iter().find_map(|&jump| Some((jump, self.context.sensitivity.leads_to(self.id, jump)?)));
        let Some((jump, cause)) = found else { return Ok(()) };
        let cause = self.model().describe(cause);
        Err(match jump {
            Jump::Step => decline!("the last bit of {self} could become a whole step at {cause}"),
            Jump::Tie => decline!("the last bit of {self} could decide a tie at {cause}"),
            Jump::Edge => decline!("the last bit of {self} could turn a number into NaN or an infinity at {cause}"),
            Jump::ZeroSign => decline!("the sign of a zero in {self} decides the sign of an infinity at {cause}"),
        })
    }
}
