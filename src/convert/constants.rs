//! Keeping a model's constants in order while a conversion adds and replaces them.

use crate::ir::{Model, UNLISTED_SINCE, ValueId};

/// Raises an older model to the IR version that lets weights go unlisted, so that constants can be added to it.
pub(crate) fn allow_unlisted(model: &mut Model) {
    if model.header.ir_version < UNLISTED_SINCE {
        model.freeze_defaults();
        model.header.ir_version = UNLISTED_SINCE;
    }
}

/// Removes those of the values that are constants and that nothing reads any more.
pub(crate) fn remove_unread(model: &mut Model, values: impl IntoIterator<Item = ValueId>) {
    for value in values {
        if model[value].constant().is_some() && model[value].uses().is_empty() {
            model.remove_constant(value);
        }
    }
}
