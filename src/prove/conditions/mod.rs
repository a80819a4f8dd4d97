//! Proving that the new side succeeds wherever the old one did.
//!
//! Equal results are half a proof. `Reshape(x, [0, -1])` gives the right answer whenever it gives one, and fails on
//! an empty batch. So each operator states what it [needs](Need) of its operands' sizes. What the old side needed is
//! known to hold, since only runs that succeeded matter, and what the new side needs must follow from that.

mod needs;

use self::needs::{Need, needs};
use super::claim::{Claim, Id, Step};
use super::meaning::Meaning;
use crate::dim::{Atom, Dim};
use crate::ops::{Dims, Fact, Jump, Role};

/// What the success of the old side shows.
pub(super) struct Known<'a> {
    claim: &'a Claim<'a>,
    met: Vec<Need>,
    calls: Vec<Signature<'a>>,
}

/// All that decides whether a step succeeds.
type Signature<'a> = (&'a Meaning, Vec<Option<Operand>>);

#[derive(PartialEq)]
enum Operand {
    /// What is known of it is all that matters.
    Like(Fact),
    Itself(Id),
}

impl<'a> Known<'a> {
    pub fn of(claim: &'a Claim<'a>) -> Known<'a> {
        let mut known = Known { claim, met: Vec::new(), calls: Vec::new() };
        for step in claim.steps.iter().filter(|step| claim.has_run && !step.is_new) {
            known.met.extend(needs(claim, step));
            known.calls.extend(signature(claim, step));
            let sizes = step.inputs.iter().flatten().chain(&step.outputs).filter_map(|&term| claim.shape(term));
            known.met.extend(sizes.flatten().filter(|size| size.as_int().is_none()).cloned().map(Need::Natural));
        }
        known
    }

    /// Whether every step that the new side takes is sure to succeed.
    pub fn new_side_succeeds(&self) -> bool {
        let claim = self.claim;
        let is_taken = claim.upstream(claim.pairs.iter().map(|pair| pair.after));
        let is_in_doubt = |step: &&Step| (step.is_new || !claim.has_run) && step.outputs.iter().any(|&id| is_taken[id]);
        claim.steps.iter().filter(is_in_doubt).all(|step| {
            let has_precedent = || signature(claim, step).is_some_and(|signature| self.calls.contains(&signature));
            !step.fails && (needs(claim, step).iter().all(|need| self.holds(need)) || has_precedent())
        })
    }

    /// Whether two terms have the same shape, and no two different types.
    pub fn same_layout(&self, a: Id, b: Id) -> bool {
        let (a, b) = (self.claim.fact(a), self.claim.fact(b));
        let same_sizes = |(a, b): (&Dims, &Dims)| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| self.equal(a, b));
        a.dtype == b.dtype && a.shape.as_ref().zip(b.shape.as_ref()).is_some_and(same_sizes)
    }

    fn holds(&self, need: &Need) -> bool {
        let limits = self.claim.limits();
        match need {
            Need::Equal(a, b) => self.equal(a, b),
            Need::Broadcast(a, b) => self.broadcast(a, b) || self.broadcast(b, a),
            Need::BroadcastTo(size, full) => self.stretches(size, full),
            Need::Positive(size) => self.is_positive(size),
            Need::Natural(size) => limits.is_at_least(size, 0) || self.met.contains(need),
            Need::TakenAsWritten { entry, copied } => {
                let copies_zero = copied.as_ref().is_some_and(|copied| limits.is_zero_only_with(entry, copied));
                self.is_positive(entry) || (copies_zero && self.holds(&Need::Natural(entry.clone())))
            }
            Need::Unknown => false,
        }
    }

    fn equal(&self, a: &Dim, b: &Dim) -> bool {
        a == b || {
            let b = self.settled(b);
            self.equals_of(a).into_iter().any(|a| self.settled(a) == b)
        }
    }

    /// A size with numbers for the symbols that are known to equal one, as that of an axis which was squeezed.
    fn settled(&self, size: &Dim) -> Dim {
        size.substitute(&|symbol| {
            self.equals_of(&symbol.clone().into()).into_iter().find(|it| it.as_int().is_some()).cloned()
        })
    }

    /// A size, and all that a chain of known equalities leads to.
    fn equals_of<'s>(&'s self, size: &'s Dim) -> Vec<&'s Dim> {
        let (mut found, mut visited) = (vec![size], 0);
        while let Some(&size) = found.get(visited) {
            visited += 1;
            for need in &self.met {
                let Need::Equal(a, b) = need else { continue };
                let other = [(a, b), (b, a)].into_iter().find(|(own, other)| *own == size && !found.contains(other));
                found.extend(other.map(|(_, other)| other));
            }
        }
        found
    }

    fn is_positive(&self, size: &Dim) -> bool {
        // A product of sizes is positive only if each of them is.
        let shows = |known: &Dim| {
            known == size || (known.exact_div(size).is_some() && self.holds(&Need::Natural(size.clone())))
        };
        self.equals_of(size).into_iter().any(|size| self.claim.limits().is_positive(size))
            || self.met.iter().any(|need| matches!(need, Need::Positive(known) if shows(known)))
    }

    /// Whether `size` is 1 or `full`.
    fn stretches(&self, size: &Dim, full: &Dim) -> bool {
        let parts = |size: &Dim| match size.as_atom() {
            Some(Atom::Broadcast(parts)) => parts.to_vec(),
            _ => vec![size.clone()],
        };
        let is_met = |need: &Need| match need {
            Need::BroadcastTo(own, other) => own == size && other == full,
            // Two sizes that broadcast stretch to their result.
            Need::Broadcast(a, b) => (a == size || b == size) && a.broadcast(b).as_ref() == Some(full),
            _ => false,
        };
        let all = parts(full);
        self.equal(size, &Dim::ONE)
            || self.equal(size, full)
            || parts(size).iter().all(|part| all.contains(part))
            || self.met.iter().any(is_met)
    }

    /// Whether `a` stretches to `b`, or to a size that broadcasts with `b`.
    fn broadcast(&self, a: &Dim, b: &Dim) -> bool {
        self.stretches(a, b)
            || self.met.iter().any(|need| match need {
                Need::Broadcast(x, y) => {
                    [(x, y), (y, x)].iter().any(|(x, y)| self.stretches(a, x) && self.stretches(b, y))
                }
                _ => false,
            })
    }
}

/// No operator fails on account of a float that it computes with, or of an element that it only moves.
fn signature<'a>(claim: &'a Claim, step: &'a Step) -> Option<Signature<'a>> {
    let call = claim.call(step)?;
    let operand = |slot: usize, term: Id| {
        let (fact, role) = (claim.fact(term), call.op.role(slot));
        let is_inert_float = fact.dtype.is_some_and(|dtype| dtype.is_float()) && call.jump(slot) != Some(Jump::Step);
        match fact.shape {
            Some(_) if is_inert_float || matches!(role, Role::Moved) => Operand::Like(fact.without_content()),
            Some(_) if fact.known_elements().is_some() => Operand::Like(fact.clone()),
            _ => Operand::Itself(term),
        }
    };
    let operands = step.inputs.iter().enumerate().map(|(slot, input)| input.map(|term| operand(slot, term)));
    Some((step.meaning.as_ref()?, operands.collect()))
}
