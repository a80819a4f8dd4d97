//! The ways to prove that two terms are equal, one in each file, tried from the cheapest on.

mod evaluation;
mod expansion;
mod index_maps;
mod polynomials;
mod sizes;
mod structure;

use super::Method;
use super::claim::{Claim, Pair};
use super::conditions::Known;
use super::elements;
use super::proposal::Demand;

/// Proves that the new side succeeds and that all pairs are equal. Returns the most involved method that this took.
pub(super) fn prove(claim: &Claim, demand: Demand) -> Option<Method> {
    if claim.has_run && claim.pairs.iter().all(structure::proves) {
        return Some(Method::Structure);
    }
    let known = Known::of(claim);
    let exact: Vec<Option<Method>> =
        claim.pairs.iter().map(|pair| without_algebra(claim, &known, pair, demand)).collect();
    if !exact.contains(&None) && known.new_side_succeeds() {
        return exact.into_iter().flatten().chain([Method::Structure]).max();
    }
    if demand != Demand::Reals {
        return None;
    }

    let expanded = expansion::expand(claim);
    let known = Some(Known::of(&expanded)).filter(Known::new_side_succeeds)?;
    let mut algebra = polynomials::Algebra::new(&expanded);
    let mut over_the_reals = |pair: &Pair| match structure::proves(pair) {
        true => Some(Method::Expansion),
        false => algebra.proves(&elements::of(&expanded, &known, pair, Demand::Reals)?).then_some(Method::Polynomials),
    };
    let methods = exact.into_iter().zip(&expanded.pairs).map(|(exact, pair)| exact.or_else(|| over_the_reals(pair)));
    methods.collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// The methods that need no reasoning about real numbers.
fn without_algebra(claim: &Claim, known: &Known, pair: &Pair, demand: Demand) -> Option<Method> {
    if structure::proves(pair) {
        Some(Method::Structure)
    } else if evaluation::proves(claim, pair, demand) {
        Some(Method::Evaluation)
    } else if sizes::proves(claim, known, pair) {
        Some(Method::Sizes)
    } else {
        let elements = elements::of(claim, known, pair, demand.max(Demand::Bits))?;
        index_maps::proves(claim, &elements).then_some(Method::IndexMaps)
    }
}
