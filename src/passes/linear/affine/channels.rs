//! A scale and a shift per channel, in a form that no reshaping disturbs.

use crate::dim::Dim;
use crate::passes::scaling::Term;

/// Shapes come from the file, so they may ask for more channels than any weights have.
pub const MAX_CHANNELS: usize = 1 << 24;

/// Applies `terms[i / run % terms.len()]` to the element at row-major position `i`.
///
/// This names no axis, so it holds on both sides of a Reshape.
#[derive(Clone, Debug)]
pub struct Affine {
    terms: Vec<Term>,
    run: Dim,
}

impl Affine {
    /// The same term for every element.
    pub fn uniform(term: Term) -> Affine {
        Affine { terms: vec![term], run: Dim::ONE }
    }

    /// Terms that vary along the axes just ahead of `trailing`. There must be at least one.
    pub fn ahead_of(trailing: &[Dim], terms: &[Term]) -> Affine {
        // Equal neighbours are one channel, as where a Flatten has spread each over several features.
        let changes = (1..terms.len()).filter(|&index| terms[index] != terms[index - 1]);
        let repeats = changes.fold(terms.len(), num_integer::gcd);
        let run = trailing.iter().cloned().product::<Dim>() * repeats as i64;
        Affine { terms: terms.iter().copied().step_by(repeats).collect(), run }
    }

    /// Terms for the positions along one axis, to be read cyclically. `None` unless that axis alone decides.
    pub fn along(&self, shape: &[Dim], axis: usize) -> Option<Vec<Term>> {
        if self.is_uniform() {
            return Some(self.terms.clone());
        }
        let (size, trailing) = shape.get(axis..)?.split_first()?;
        let size = size.as_usize().filter(|size| (1..=MAX_CHANNELS).contains(size))?;
        let repeats = self.run.exact_div(&trailing.iter().cloned().product())?.as_usize()?;
        let period = repeats.checked_mul(self.terms.len())?;
        (size.checked_rem(period)? == 0).then(|| (0..period).map(|index| self.terms[index / repeats]).collect())
    }

    pub fn is_uniform(&self) -> bool {
        self.terms.len() == 1
    }

    /// The factor, if that is all there is to it.
    pub fn as_factor(&self) -> Option<f64> {
        (self.is_uniform() && !self.shifts()).then(|| self.terms[0].scale)
    }

    pub fn scales(&self) -> bool {
        self.terms.iter().any(|term| term.scale != 1.0)
    }

    pub fn shifts(&self) -> bool {
        self.terms.iter().any(|term| term.shift != 0.0)
    }

    pub fn without_shift(&self) -> Affine {
        let terms: Vec<Term> = self.terms.iter().map(|term| Term::scaling(term.scale)).collect();
        Affine::ahead_of(std::slice::from_ref(&self.run), &terms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scales(terms: Option<Vec<Term>>) -> Option<Vec<f64>> {
        Some(terms?.iter().map(|term| term.scale).collect())
    }

    #[test]
    fn channels_are_found_across_a_reshape() {
        let per_head = Affine::ahead_of(&[2.into()], &[3.0, 5.0].map(Term::scaling));
        let merged = [Dim::named("n"), 4.into()];
        assert_eq!(scales(per_head.along(&merged, 1)), Some(vec![3.0, 3.0, 5.0, 5.0]));
        assert_eq!(per_head.along(&merged, 0), None);
        assert_eq!(per_head.along(&[Dim::named("n"), 6.into()], 1), None);
    }

    #[test]
    fn features_are_channels_only_where_they_agree() {
        let image = [1.into(), 2.into(), 2.into()];
        let along_channels = |features: [f64; 4]| Affine::ahead_of(&[], &features.map(Term::scaling)).along(&image, 1);
        assert_eq!(scales(along_channels([3.0, 3.0, 5.0, 5.0])), Some(vec![3.0, 5.0]));
        assert_eq!(along_channels([3.0, 5.0, 3.0, 5.0]), None);
    }
}
