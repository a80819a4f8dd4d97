//! Holding inferred types, shapes and elements against those of a real run.

use std::collections::BTreeMap;

use graphwright::dim::{Dim, Symbol};
use graphwright::infer::Facts;
use graphwright::ir::{Model, ValueId};

use super::reference::Values;

/// The first value of the main graph about which inference claims something false, and the claim.
pub(super) fn false_claim(model: &Model, facts: &Facts, values: &Values) -> Option<(ValueId, String)> {
    let mut sizes = BTreeMap::new();
    model.values(model.main()).find_map(|value| {
        let (fact, real) = (facts.get(value), values.get(&value)?);
        let claim = |what: String| Some((value, format!("`{}` is {real:?}, not {what}", model[value].name)));
        let shape: Vec<i64> = real.shape().iter().map(|&size| size as i64).collect();
        if fact.dtype.is_some_and(|dtype| dtype != real.dtype())
            || fact.rank().is_some_and(|rank| rank != real.rank())
            || fact.shape.iter().flatten().zip(shape).any(|(dim, size)| !fits(dim, size, &mut sizes))
        {
            return claim(fact.to_string());
        }
        // Elements that come from floats may round either way, and are judged by their effect on the outputs.
        let is_exact = |input| !facts.get(input).dtype.is_some_and(|dtype| dtype.is_float());
        let elements = fact.elements().filter(|_| fact.constant().is_none())?;
        model[value].producer().filter(|&node| model.dependencies(node).all(is_exact))?;
        let mut pairs = elements.iter().zip(real.to_i64s().ok()?).filter_map(|(dim, n)| Some((dim.as_ref()?, n)));
        pairs.find(|&(dim, number)| !fits(dim, number, &mut sizes)).and_then(|(dim, _)| claim(format!("[{dim}]")))
    })
}

/// Whether a size can be this number. A symbol takes the first number that it meets.
fn fits(dim: &Dim, number: i64, sizes: &mut BTreeMap<Symbol, i64>) -> bool {
    if let Some(symbol) = dim.as_symbol() {
        return *sizes.entry(symbol.clone()).or_insert(number) == number;
    }
    dim.evaluate(&|symbol| sizes.get(symbol).copied()).is_none_or(|claimed| claimed == number)
}
