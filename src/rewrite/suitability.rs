//! Asking the target whether it takes a patch, and whether it minds a form that a rule is about to write.

use super::context::Context;
use super::node::is_custom;
use super::reach::is_uncommon;
use super::removal::Removal;
use super::{Match, Miss, Node, Pass, Patch, Settings, decline, require};
use crate::ir::{Step, ValueId};
use crate::ops::Fact;
use crate::target::{Consequence, Harm, Lack, Mark, Pitfall, Target, Usage, has_decomposition};

/// Declines a patch that leaves a named target with a new node that it does not run, or runs on the CPU.
pub(super) fn check<'a>(
    context: &Context,
    pass: &Pass,
    patch: &Patch,
    removal: &Removal,
    fact_of: impl Fn(ValueId) -> &'a Fact,
) -> Match<()> {
    let (model, target) = (context.model, context.settings.target);
    if target == Target::Any {
        return Ok(());
    }
    // Other runtimes take what such a pass writes only in the forms that their users have met.
    let is_for_onnx_runtime = pass.listed_at.is_some() && !pass.is_portable();
    require!(
        !is_for_onnx_runtime || target.is_onnx_runtime() || target == Target::Native,
        "the pass is for ONNX Runtime, and the target is {target}"
    );
    let is_asked_for = context.settings.uncommon_operators || patch.decomposes.is_some();
    for step in patch.builder.fragment.steps() {
        let Step::Node { op, inputs, outputs } = step else { continue };
        let opset = context.version_or_first(op.domain());
        let mut namesakes = removal
            .nodes
            .iter()
            .filter(|&&old| model[old].op().op_type == op.op_type && model[old].op().domain() == op.domain())
            .peekable();
        let is_new = namesakes.peek().is_none();
        // The user answers for an operator of their own.
        if is_custom(op) {
            continue;
        }
        let [inputs, outputs] = [inputs, outputs].map(|ids| ids.iter().map(|id| id.map(&fact_of)).collect());
        let usage = Usage { op, opset, inputs, outputs };
        match target.support(&usage) {
            Ok(Some(mark)) if is_new && !is_asked_for && is_uncommon(context, op) => {
                let verb = if mark == Mark::Inlined { "has no kernel for" } else { "may not run every" };
                return Err(decline!("{} {verb} {op}; ask for it with --opset {opset}", target.runtime()));
            }
            Ok(_) => {}
            Err(lack) => {
                let was_lacking =
                    |&old: &_| Node { id: old, context }.lack().is_some_and(|old| old.consequence <= lack.consequence);
                let is_no_loss = match patch.decomposes {
                    // An operator that has a formula will be decomposed in its turn.
                    Some(cause) if is_new && has_decomposition(op, opset) => cause <= lack.consequence,
                    Some(cause) => cause < lack.consequence,
                    None => namesakes.any(was_lacking),
                };
                require!(is_no_loss || is_harmless(&lack, &usage), "{}", lack.reason);
            }
        }
    }
    Ok(())
}

fn is_harmless(lack: &Lack, usage: &Usage) -> bool {
    lack.consequence == Consequence::FallsBack && usage.computes_sizes()
}

impl Settings {
    /// Declines if the target runs this form badly. With no target, a user who names a pass accepts what it costs.
    pub fn avoid(&self, pitfall: Pitfall) -> Match<()> {
        match self.harm_of(pitfall) {
            None => Ok(()),
            Some((_, why)) if self.target != Target::Any => Err(Miss::Declined(why)),
            Some((Harm::Slow, _)) if self.names_passes => Ok(()),
            Some((_, why)) => Err(decline!("{why}; another --target may allow it")),
        }
    }

    /// What this form does to the target. For `any` at level `basic`, one runtime that minds is enough. Above that
    /// level the result is for ONNX Runtime.
    pub fn harm_of(&self, pitfall: Pitfall) -> Option<(Harm, String)> {
        pitfall.harm_to(if self.target == Target::Any && !self.is_basic() { Target::OrtCpu } else { self.target })
    }
}

impl Node<'_> {
    /// Why the target does not run this node itself, unless it does or that costs nothing.
    pub(crate) fn lack(self) -> Option<Lack> {
        let usage = Usage::of(self.model(), self.context.facts, self.id);
        self.target().support(&usage).err().filter(|lack| !is_harmless(lack, &usage))
    }
}
