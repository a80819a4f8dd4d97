//! What is known about a node that a rule has yet to propose.

use super::Node;
use super::context::Context;
use crate::error::Result;
use crate::ir::Operator;
use crate::ops::{self, Call, Fact, Op};

impl Context<'_> {
    /// The facts of a new node's outputs, whose types must be legal. There are none for an unknown operator.
    pub fn infer<'f>(
        &'f self,
        op: &'f Operator,
        inputs: impl IntoIterator<Item = Option<&'f Fact>>,
        outputs: usize,
    ) -> Result<Vec<Fact>> {
        let call = Call::new(op, self.version_or_first(op.domain()), inputs, outputs, self.facts.symbols());
        let Some(call) = call else { return Ok(Vec::new()) };
        let facts = call.infer()?;
        call.check_types(&facts).map(|()| facts)
    }
}

/// The table's entry for an operator, in the model that `near` belongs to.
pub fn entry_for(near: Node, op: &Operator) -> Option<&'static Op> {
    ops::lookup(op, near.context.version_or_first(op.domain()))
}

/// A fact for each output of a new node in that model. They are blank if the node is malformed, which the driver
/// reports once the patch is proposed.
pub fn facts_for(near: Node, op: &Operator, inputs: &[Option<Fact>], outputs: usize) -> Vec<Fact> {
    let mut facts = near.context.infer(op, inputs.iter().map(Option::as_ref), outputs).unwrap_or_default();
    facts.resize_with(outputs, Fact::default);
    facts
}
