//! Adding, multiplying and comparing polynomials.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::coefficient::{Coefficient, Real};
use super::{Algebra, Atom};
use crate::tensor::DType;

/// No rewrite of ours needs more, and multiplying out can double them at each step.
const MAX_MONOMIALS: usize = 256;

/// Monomials with distinct atoms, sorted by those. One whose coefficient cancels is kept, since it was computed.
#[derive(Clone)]
pub(super) struct Polynomial(pub Vec<Monomial>);

#[derive(Clone)]
pub(super) struct Monomial {
    /// Sorted. A power is a repeated atom. At most one is a weighted sum.
    pub atoms: Vec<usize>,
    pub coefficient: Coefficient,
}

impl From<Coefficient> for Polynomial {
    fn from(coefficient: Coefficient) -> Polynomial {
        Polynomial(vec![Monomial { atoms: Vec::new(), coefficient }])
    }
}

impl From<Real> for Polynomial {
    fn from(number: Real) -> Polynomial {
        Coefficient::from(number).into()
    }
}

impl Polynomial {
    /// Whether the new side's polynomial is this one.
    pub fn agrees_with(&self, new: &Polynomial, dtype: DType) -> bool {
        let vanishes = |monomial: &Monomial| monomial.coefficient.agrees_with(&Real::from(0.0).into(), dtype);
        let is_kept = |old: &Monomial| match new.coefficient_of(&old.atoms) {
            Some(coefficient) => old.coefficient.agrees_with(coefficient, dtype),
            None => vanishes(old),
        };
        let has_precedent =
            |new: &Monomial| self.coefficient_of(&new.atoms).is_some() || (new.atoms.is_empty() && vanishes(new));
        new.0.iter().all(has_precedent) && self.0.iter().all(is_kept)
    }

    fn coefficient_of(&self, atoms: &[usize]) -> Option<&Coefficient> {
        self.0.binary_search_by(|monomial| monomial.atoms[..].cmp(atoms)).ok().map(|found| &self.0[found].coefficient)
    }

    /// A function of a polynomial without variables, if that is finite.
    pub fn map_constant(&self, function: fn(Real) -> Real) -> Option<Polynomial> {
        let [Monomial { atoms, coefficient }] = &self.0[..] else { return None };
        atoms.is_empty().then(|| coefficient.map(function))?.map(Polynomial::from)
    }

    /// The magnitude of the first coefficient of a variable, if that is one number and not 0.
    pub fn leading_factor(&self) -> Option<Real> {
        let leading = self.0.iter().find(|monomial| !monomial.atoms.is_empty())?.coefficient.scalar()?;
        leading.value.is_normal().then(|| leading.value.abs().into())
    }
}

impl Algebra<'_> {
    /// Collects like monomials.
    pub(super) fn total(&mut self, monomials: impl IntoIterator<Item = Monomial>) -> Option<Polynomial> {
        let mut sums = BTreeMap::<Vec<usize>, Coefficient>::new();
        for Monomial { atoms, coefficient } in monomials {
            match sums.entry(atoms) {
                Entry::Vacant(slot) => _ = slot.insert(coefficient),
                Entry::Occupied(mut sum) => {
                    _ = sum.insert(sum.get().combine(&coefficient, Real::plus, &mut self.numbers_left)?)
                }
            }
        }
        // Adding zeros computes nothing, so a bias of zeros is as good as none.
        if sums.len() > 1 && sums.get(&Vec::new()).is_some_and(Coefficient::is_zero) {
            sums.pop_first();
        }
        let monomials = sums.into_iter().map(|(atoms, coefficient)| Monomial { atoms, coefficient });
        Some(Polynomial(monomials.collect())).filter(|sum| sum.0.len() <= MAX_MONOMIALS)
    }

    pub(super) fn product(&mut self, a: &Polynomial, b: &Polynomial) -> Option<Polynomial> {
        // A coefficient can stand inside one sum only, so of two weighted sums each becomes an atom with its weights.
        if self.is_weighted(a) && self.is_weighted(b) {
            let [a, b] = [a, b].map(|factor| self.opaque("value", factor.clone(), DType::F64));
            return self.product(&a, &b);
        }
        (a.0.len() * b.0.len() <= MAX_MONOMIALS).then_some(())?;
        let mut products = Vec::new();
        for (a, b) in a.0.iter().flat_map(|a| b.0.iter().map(move |b| (a, b))) {
            let mut atoms = [&a.atoms[..], &b.atoms].concat();
            atoms.sort_unstable();
            products.push(Monomial {
                atoms,
                coefficient: a.coefficient.combine(&b.coefficient, Real::times, &mut self.numbers_left)?,
            });
        }
        self.total(products)
    }

    fn is_weighted(&self, polynomial: &Polynomial) -> bool {
        let mut atoms = polynomial.0.iter().flat_map(|monomial| &monomial.atoms);
        atoms.any(|&atom| matches!(self.atoms[atom], Atom::Sum { weighted: true, .. }))
    }
}
