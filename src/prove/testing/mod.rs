//! Testing a rewrite that no method proves, by running both sides on the operator table's evaluator.
//!
//! The first test takes the smallest region, whose operands may be anything. Agreement there says the most. A
//! difference there says little, since a rule may rely on what lies upstream, such as a Sigmoid that bounds its operand.
//! So the region grows until the difference goes away, or until its operands are the model's own inputs. Only a
//! difference that is still there, and that the next nodes do not hide, refutes the rewrite.

mod case;
mod comparison;
mod memory;
mod run;
mod schedule;
mod search;
mod trial;

pub(crate) use self::memory::Memory;
use self::search::{Counterexample, Outcome};
use super::region::Region;
use super::{Finding, Proposal, Refutation, Verdict, downstream, reading};
use crate::dim::{Dim, Symbol};
use crate::error::Result;
use crate::ir::{Model, NodeId, Step};
use crate::ops::Jump;

/// How many nodes upstream of the rewrite a test starts, tried in turn.
const DEPTHS: [usize; 5] = [0, 1, 3, 8, usize::MAX];

/// How many nodes downstream of the rewrite a difference must survive.
const ONWARD_STEPS: usize = 2;

pub(super) fn test(
    proposal: &Proposal,
    memory: &mut Memory,
    fails_on: &dyn Fn(Model) -> Result<bool>,
) -> Result<Finding> {
    // Rounding may change a last bit, but not the whole step that comes of it further on.
    let mut ends = if proposal.contract.is_exact { Vec::new() } else { proposal.jumps(&[Jump::Step, Jump::ZeroSign]) };
    let mut tester = Tester { proposal, memory, allows_noise: ends.is_empty(), suspects: Vec::new() };
    let near = downstream::between(proposal, &ends);
    ends.extend(downstream::meeting(proposal));
    let met = downstream::between(proposal, &ends);

    for depth in DEPTHS {
        let region = Region::for_test(proposal, &near, depth);
        let is_whole = region.is_whole;
        match tester.search(region)? {
            Outcome::Agree => return Ok(Finding::Stands(Verdict::Tested)),
            Outcome::Differ(_) if met != near && tester.agrees(Region::for_test(proposal, &met, depth))? => {
                return Ok(Finding::Stands(Verdict::Tested));
            }
            Outcome::Differ(_) if is_whole => return tester.confirm(&met, fails_on),
            Outcome::Unsupported(reason) if tester.suspects.is_empty() => {
                return Ok(Finding::Stands(Verdict::Skipped(reason)));
            }
            _ if is_whole => break,
            _ => {}
        }
    }
    Ok(tester.undecided())
}

struct Tester<'a> {
    proposal: &'a Proposal<'a>,
    memory: &'a mut Memory,
    allows_noise: bool,
    /// The regions on which the sides have differed, the smallest first.
    suspects: Vec<(Region, Counterexample)>,
}

impl Tester<'_> {
    fn search(&mut self, region: Region) -> Result<Outcome> {
        let outcome = self.memory.search(self.proposal, &reading::read(self.proposal, &region), self.allows_noise)?;
        if let Outcome::Differ(found) = &outcome {
            self.suspects.push((region, found.clone()));
        }
        Ok(outcome)
    }

    fn agrees(&mut self, region: Region) -> Result<bool> {
        Ok(matches!(self.search(region)?, Outcome::Agree))
    }

    /// The sides differ on inputs of the model. That counts unless the next nodes hide it, or others refuse the sizes.
    fn confirm(mut self, rerun: &[NodeId], fails_on: &dyn Fn(Model) -> Result<bool>) -> Result<Finding> {
        let proposal = self.proposal;
        let further = (0..ONWARD_STEPS).fold(rerun.to_vec(), |nodes, _| downstream::onward(proposal, &nodes));
        if further != rerun && self.agrees(Region::for_test(proposal, &further, usize::MAX))? {
            return Ok(Finding::Stands(Verdict::Tested));
        }
        match self.search(Region::for_test(proposal, rerun, usize::MAX).with_surroundings(proposal))? {
            Outcome::Differ(found) => refute(proposal, found, &self.suspects, fails_on),
            Outcome::Agree => Ok(Finding::Stands(Verdict::Tested)),
            Outcome::NoneAccepted | Outcome::Unsupported(_) => Ok(self.undecided()),
        }
    }

    fn undecided(&self) -> Finding {
        Finding::Stands(Verdict::Skipped(match self.suspects.first() {
            Some((_, Counterexample { difference, .. })) => {
                format!("on some operands {difference}, but the model could not be run to tell whether those occur")
            }
            None => "no operands were found on which the original nodes run".into(),
        }))
    }
}

/// The golden case is the smallest region on which the rule makes its mistake again.
fn refute(
    proposal: &Proposal,
    found: Counterexample,
    suspects: &[(Region, Counterexample)],
    fails_on: &dyn Fn(Model) -> Result<bool>,
) -> Result<Finding> {
    let mut case = None;
    for (region, counterexample) in suspects {
        let Some((model, text)) = case::write(proposal, region, counterexample) else { continue };
        if fails_on(model)? {
            case = Some(text);
            break;
        }
    }
    let added = proposal.added.steps().iter().filter_map(|step| match step {
        Step::Node { op, .. } => Some(op.to_string()),
        Step::Inline { .. } => Some("a body".into()),
        Step::Constant { .. } => None,
    });
    let named = |(symbol, size): (Symbol, i64)| (Dim::from(symbol).to_string(), size);
    Ok(Finding::Refuted(Box::new(Refutation {
        rewrite: proposal.number,
        pass: proposal.pass.into(),
        removed: proposal.removed.iter().map(|&node| proposal.model.describe(node)).collect(),
        added: added.collect(),
        difference: found.difference,
        sizes: found.sizes.into_iter().map(named).collect(),
        case,
    })))
}
