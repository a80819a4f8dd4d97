//! Types and shapes that keep their names through a run.
//!
//! Inference numbers the sizes that have no name, and numbers them anew each time, so `?3` before could be `?7` after.
//! Here a value keeps what was known of it in the original, and new values are inferred from that.

use super::item::with_inner_nodes;
use crate::infer::Facts;
use crate::ir::{Model, ValueId};
use crate::ops::Fact;
use crate::rewrite::{FateKind, Rewrite};

/// Extends facts to the values that a rewrite has just made.
pub(super) fn follow(facts: &mut Facts, model: &Model, rewrite: &Rewrite) {
    let added = with_inner_nodes(model, &rewrite.added);
    let read = added.iter().flat_map(|&node| model[node].inputs()).flatten().copied();
    for value in read.chain(rewrite.replaced.iter().map(|&(_, new)| new)) {
        if let Some(tensor) = model[value].constant() {
            facts.set(value, tensor.clone().into());
        }
    }
    let moved = rewrite.fates.iter().filter(|fate| fate.kind == FateKind::Copied && model[fate.node].is_removed());
    let outputs = moved.flat_map(|fate| model[fate.node].outputs().iter().zip(model[fate.heirs[0]].outputs()));
    let mut alike: Vec<(ValueId, ValueId)> = outputs.filter_map(|(&old, &new)| old.zip(new)).collect();
    let is_added =
        |value: ValueId| model[value].producer().is_some_and(|node| rewrite.added.binary_search(&node).is_ok());
    alike.extend(rewrite.replaced.iter().filter(|&&(_, new)| is_added(new)));
    alike.retain(|&(old, _)| facts.get(old).shape.is_some());

    let inherit = |facts: &mut Facts| alike.iter().for_each(|&(old, new)| facts.set(new, facts.get(old).clone()));
    // First, so that no symbol is invented for a size that has one, and again, since inference may rename it.
    inherit(facts);
    rewrite.added.iter().for_each(|&node| _ = facts.update(model, node));
    inherit(facts);

    // Facts share the data of constants, which would otherwise outlive them.
    for &input in rewrite.removed.iter().flat_map(|&node| model[node].inputs()).flatten() {
        if model[input].uses().is_empty() && model[input].initializer().is_none() {
            facts.set(input, Fact::default());
        }
    }
}

/// Adds the shapes that only the rewritten graph lets inference see.
pub(super) fn complete(facts: &mut Facts, model: &Model) {
    for node in model.nested_nodes(model.main()) {
        if model[node].outputs().iter().flatten().any(|&output| facts.get(output).shape.is_none()) {
            facts.update(model, node);
        }
    }
}
