//! What a patch would change in the cost of a run, by the operator table's count.

use rustc_hash::FxHashMap;

use super::{Match, Node, Patch, decline, require};
use crate::ir::{Fragment, Step, ValueId};
use crate::ops::{Call, Cost, Fact};

/// The size that a dynamic axis is taken to have when a patch is priced.
pub(crate) const USUAL_OPEN_SIZE: usize = 32;

impl Node<'_> {
    /// Declines unless a patch rooted here saves work at usual sizes, and takes no longer at the smallest.
    pub(crate) fn check_costs_less(self, patch: &Patch) -> Match<()> {
        let costs = |open| self.costs(patch, open).ok_or_else(|| decline!("its cost is not known"));
        let ((before, after), (least_before, least_after)) = (costs(USUAL_OPEN_SIZE)?, costs(1)?);
        require!(after.work() < before.work() && least_after.time() <= least_before.time(), "that would cost no less");
        Ok(())
    }

    /// The cost of one run of this node, if every symbol in its sizes stands for `open`.
    pub(crate) fn cost(self, open: usize) -> Option<Cost> {
        let results: Vec<&Fact> = self.outputs().map(|result| result.fact()).collect();
        self.call().ok()?.cost(&results, Some(open))
    }

    /// The cost of the nodes that a patch rooted here removes, and that of the nodes that it adds.
    pub(crate) fn costs(self, patch: &Patch, open: usize) -> Option<(Cost, Cost)> {
        let removed = self.removed_by(patch).into_iter().map(|node| self.node(node));
        let before = removed.filter(|node| !node.is("Constant")).map(|node| node.cost(open)).sum::<Option<Cost>>()?;

        // Inference may issue symbols, and those of a patch that is only weighed must not count.
        let symbols = self.context.facts.symbols().clone();
        let (mut new, mut added) = (FxHashMap::<ValueId, Fact>::default(), Vec::new());
        for step in patch.builder.fragment.steps() {
            match step {
                Step::Constant { tensor, output } => drop(new.insert(*output, tensor.clone().into())),
                Step::Node { op, inputs, outputs } => {
                    let fact =
                        |id| if Fragment::position(id).is_some() { new.get(&id) } else { Some(self.value(id).fact()) };
                    let (version, operands) =
                        (self.context.version_or_first(op.domain()), inputs.iter().map(|&id| fact(id?)));
                    let call = Call::new(op, version, operands, outputs.len(), &symbols)?;
                    let results = outputs.iter().zip(call.infer().ok()?).filter_map(|(id, fact)| Some(((*id)?, fact)));
                    let results: Vec<(ValueId, Fact)> = results.collect();
                    added.push(call.cost(&results.iter().map(|(_, fact)| fact).collect::<Vec<_>>(), Some(open))?);
                    drop(call);
                    new.extend(results);
                }
                Step::Inline { .. } => return None,
            }
        }
        Some((before, added.into_iter().sum()))
    }
}
