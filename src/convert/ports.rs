//! Reading and editing the declarations of a model's inputs and outputs.

use indexmap::IndexSet;

use crate::error::{Error, Result};
use crate::ir::{DeclaredDim, Model, Port, ValueId, ValueInfo};
use crate::support::raw_names;

/// The inputs and then the outputs of the main graph.
pub(super) fn ports(model: &Model) -> impl Iterator<Item = ValueId> {
    let graph = &model[model.main()];
    graph.inputs().iter().chain(graph.outputs()).map(Port::value)
}

/// The one among some ports that has this name. `kind` says what they are.
pub(super) fn find_port(
    model: &Model,
    among: impl Iterator<Item = ValueId>,
    kind: &str,
    name: &str,
) -> Result<ValueId> {
    let among: Vec<ValueId> = among.collect();
    let found = among.iter().copied().find(|&value| raw_names::is_spelled(&model[value].name, name));
    found.ok_or_else(|| not_among(kind, name, among.iter().map(|&value| model[value].name.as_str())))
}

/// The declared axes of each input that has some, by its position.
pub(super) fn input_dims(model: &Model) -> impl Iterator<Item = (usize, &[DeclaredDim])> {
    let ports = model[model.main()].inputs().iter().enumerate();
    ports.filter_map(|(index, port)| Some((index, port.info.tensor()?.shape.as_deref()?)))
}

/// The axes of a declaration, if it has any.
pub(super) fn dims_mut(info: &mut ValueInfo) -> &mut [DeclaredDim] {
    info.tensor_mut().and_then(|tensor| tensor.shape.as_deref_mut()).unwrap_or_default()
}

/// Says that the model lacks something, what it has instead, and which of those is the nearest.
pub(super) fn not_among<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    const MAX_LISTED: usize = 12;
    let known = Vec::from_iter(known.collect::<IndexSet<_>>());
    let Some(meant) = nearest(name, known.iter().copied()) else {
        return Error::Usage(format!("the model has no {kind} `{name}`; it has none"));
    };
    let (listed, more) = known.split_at(known.len().min(MAX_LISTED));
    let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
    Error::Usage(format!(
        "the model has no {kind} `{name}`; it has {}{more}; did you mean `{meant}`?",
        listed.join(", ")
    ))
}

/// The known name that is most like a mistaken one.
pub(super) fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.map(|other| (1.0 - strsim::normalized_damerau_levenshtein(other, name), other));
    distances.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}
