//! Keeping rewrites from inflating the file.

use super::context::Context;
use super::removal::Removal;
use super::{Match, require};
use crate::ir::{AttrValue, Model, NodeId, ValueId};
use crate::tensor::Tensor;

/// Constants from this size on count as weights, which are never stored a second time.
pub(crate) const WEIGHT_BYTES: u64 = 4096;

/// The bytes by which a patch with `added` bytes of constants would grow the model; negative if it shrinks.
pub(super) fn check(context: &Context, removal: &Removal, kept: &[ValueId], added: u64) -> Match<i64> {
    let model = context.model;
    let size = |value: ValueId| context.facts.get(value).constant().map_or(0, |tensor| tensor.byte_len() as u64);
    let freed: u64 = removal.constants.iter().map(|&value| size(value)).sum::<u64>()
        + removal.nodes.iter().map(|&node| attribute_bytes(model, node)).sum::<u64>();
    let Some(growth) = added.checked_sub(freed).filter(|&growth| growth > 0) else {
        return Ok(-saturate(freed - added));
    };

    let stays = |value: ValueId| match model[value].producer() {
        Some(producer) => !removal.nodes.contains(&producer),
        None => !removal.constants.contains(&value),
    };
    for &source in removal.nodes.iter().flat_map(|&node| model[node].inputs()).flatten() {
        let copied = size(source) >= WEIGHT_BYTES && growth >= size(source) / 2 && !kept.contains(&source);
        require!(
            !copied || !stays(source),
            "`{}` is also used elsewhere, and would be stored twice",
            model[source].name
        );
    }

    // Savings may pay for many small additions, but not for a single large one.
    let budget = context.settings.growth_budget;
    let fits = growth <= budget && context.grown.saturating_add(saturate(growth)) <= saturate(budget);
    require!(fits, "it would add {growth} bytes, past the growth budget of {budget}; --growth-budget raises that");
    Ok(saturate(growth))
}

fn saturate(bytes: u64) -> i64 {
    i64::try_from(bytes).unwrap_or(i64::MAX)
}

/// The data that a node carries itself, as a Constant does.
fn attribute_bytes(model: &Model, node: NodeId) -> u64 {
    let bytes = model[node].op().attributes.iter().map(|(_, attribute)| match &attribute.value {
        AttrValue::Tensor(stored) => Tensor::byte_len(&stored.tensor),
        AttrValue::Float(_) => 4,
        AttrValue::Int(_) => 8,
        AttrValue::Floats(values) => 4 * values.len(),
        AttrValue::Ints(values) => 8 * values.len(),
        AttrValue::String(string) => string.len(),
        AttrValue::Strings(strings) => strings.iter().map(|string| string.len()).sum(),
        _ => 0,
    });
    bytes.sum::<usize>() as u64
}
