//! Reading and editing the declarations of a model's inputs and outputs.

use indexmap::IndexSet;

use crate::error::Error;
use crate::ir::{DeclaredDim, Model, ValueInfo};

/// The declared axes of each input that has some, by its position.
pub(super) fn input_dims(model: &Model) -> impl Iterator<Item = (usize, &[DeclaredDim])> {
    let ports = model[model.main()].inputs().iter().enumerate();
    ports.filter_map(|(index, port)| Some((index, port.info.tensor()?.shape.as_deref()?)))
}

/// The axes of a declaration, if it has any.
pub(super) fn dims_mut(info: &mut ValueInfo) -> &mut [DeclaredDim] {
    info.tensor_mut().and_then(|tensor| tensor.shape.as_deref_mut()).unwrap_or_default()
}

/// Says that the model lacks something, and what it has instead.
pub(super) fn not_among<'a>(wanted: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known = Vec::from_iter(known.collect::<IndexSet<_>>());
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Error::Usage(format!("the model has no {wanted}; it has {known}"))
}
