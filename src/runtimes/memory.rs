//! Refusing at once a model that no engine could run on this machine.

use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::Model;

/// Fails if the main graph computes a tensor that is known to be larger than the system will allocate.
///
/// An engine would find that out only on its way there, and some end the process when they do.
pub(crate) fn check_largest_tensor(model: &Model) -> Result<()> {
    let facts = Facts::of(model);
    let bytes = |value| {
        let (dtype, shape) = facts.get(value).dtype.zip(facts.get(value).static_shape())?;
        Some(shape.iter().fold(dtype.size()?, |bytes, &size| bytes.saturating_mul(size)))
    };
    let computed = model.values(model.main()).filter(|&value| model[value].producer().is_some());
    let Some((bytes, value)) = computed.filter_map(|value| Some((bytes(value)?, value))).max() else { return Ok(()) };
    // The memory is never touched, so asking for it costs nothing.
    let mut trial = Vec::<u8>::new();
    let granted = trial.try_reserve_exact(bytes);
    std::hint::black_box(trial);
    granted.map_err(|_| {
        Error::Limit(format!("`{}` is {}, which does not fit in memory", model[value].name, facts.get(value)))
    })
}
