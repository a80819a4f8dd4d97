//! Keeping a model's constants in order while a conversion adds and replaces them.

use crate::ir::{Model, ValueId};

/// The first IR version in which a constant need not be listed as an input.
pub(super) const UNLISTED_SINCE: i64 = 4;

/// Raises an older model to that version, so that constants can be added to it.
pub(super) fn allow_unlisted(model: &mut Model) {
    if model.header.ir_version < UNLISTED_SINCE {
        model.freeze_defaults();
        model.header.ir_version = UNLISTED_SINCE;
    }
}

/// How many weights a model fails to list among its inputs, although its IR version demands that.
pub(crate) fn unlisted_weights(model: &Model) -> usize {
    if model.header.ir_version >= UNLISTED_SINCE {
        return 0;
    }
    let weights = model.nested_graphs(model.main()).into_iter().flat_map(|graph| model.initializers(graph));
    weights.filter(|&value| model[value].constant().is_some()).count()
}

/// Removes those of the values that are constants and that nothing reads any more.
pub(super) fn remove_unread(model: &mut Model, values: impl IntoIterator<Item = ValueId>) {
    for value in values {
        if model[value].constant().is_some() && model[value].uses().is_empty() {
            model.remove_constant(value);
        }
    }
}
