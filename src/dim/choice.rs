//! Operations whose result is one of their operands: minimum, maximum and broadcast.

use std::mem::discriminant;
use std::sync::Arc;

use super::{Atom, Dim};

impl Dim {
    /// The lesser of the two.
    pub fn min_with(&self, other: &Dim) -> Dim {
        choose(self, other, Atom::Min, |a, b| a.is_at_most(b))
    }

    /// The greater of the two.
    pub fn max_with(&self, other: &Dim) -> Dim {
        choose(self, other, Atom::Max, |a, b| b.is_at_most(a))
    }

    /// The size that two sizes broadcast to, given that they do. `None` when two constants clash.
    ///
    /// This is not their maximum: 0 against 1 gives 0.
    pub fn broadcast(&self, other: &Dim) -> Option<Dim> {
        match (self.as_int(), other.as_int()) {
            (Some(1), _) => Some(other.clone()),
            (_, Some(1)) => Some(self.clone()),
            (Some(a), Some(b)) => (a == b).then(|| self.clone()),
            (Some(_), None) => Some(self.clone()),
            (None, Some(_)) => Some(other.clone()),
            (None, None) => Some(choose(self, other, Atom::Broadcast, decides_broadcast)),
        }
    }
}

/// Whether a broadcast of `a` and `b` that succeeds gives `a`.
fn decides_broadcast(a: &Dim, b: &Dim) -> bool {
    let exceeds_one = |dim: &Dim| dim.lower_bound().is_some_and(|bound| bound > 1);
    // min(a, c) with c > 1 is 1 only where `a` is.
    let caps_a = matches!(b.as_atom(), Some(Atom::Min(operands))
        if operands.contains(a) && operands.iter().all(|operand| operand == a || exceeds_one(operand)));
    caps_a || exceeds_one(a)
}

/// Builds an associative, commutative and idempotent operation, dropping each operand that another one `beats`.
fn choose(a: &Dim, b: &Dim, build: fn(Arc<[Dim]>) -> Atom, beats: impl Fn(&Dim, &Dim) -> bool) -> Dim {
    let (a, b) = if a <= b { (a, b) } else { (b, a) };
    if a == b || beats(a, b) {
        return a.clone();
    }
    if beats(b, a) {
        return b.clone();
    }
    let kind = build(Arc::default());
    let mut operands = [spread(a, &kind), spread(b, &kind)].concat();
    operands.sort();
    operands.dedup();
    let mut kept: Vec<Dim> = Vec::new();
    for operand in &operands {
        if !kept.iter().any(|earlier| beats(earlier, operand)) {
            kept.retain(|earlier| !beats(operand, earlier));
            kept.push(operand.clone());
        }
    }
    if kept.len() == 1 { kept.remove(0) } else { Dim::from_atom(build(kept.into())) }
}

/// The operands of `dim` if it is an atom of this kind, else `dim` alone. A constant moves inside a minimum or
/// maximum, so that cropping twice gives `max(0, n - 2)` and not `max(0, max(0, n - 1) - 1)`.
fn spread(dim: &Dim, kind: &Atom) -> Vec<Dim> {
    let offset = if matches!(kind, Atom::Broadcast(_)) { 0 } else { dim.constant_term() };
    match (dim - offset).as_atom() {
        Some(atom) if discriminant(atom) == discriminant(kind) => atom.operands().map(|dim| dim + offset).collect(),
        _ => vec![dim.clone()],
    }
}
