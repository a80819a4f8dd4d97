//! Finding the values that a user names, and declaring them as inputs or outputs.

use super::ports::nearest;
use crate::dim::{Dim, Symbol};
use crate::error::{Error, Result};
use crate::infer::Facts;
use crate::ir::{DeclaredDim, DimSize, Model, ValueId, ValueInfo};
use crate::support::raw_names;

/// The value of the main graph that has this name.
pub(super) fn find(model: &Model, name: &str) -> Result<ValueId> {
    let (main, is_named) = (model.main(), |value: &ValueId| raw_names::is_spelled(&model[*value].name, name));
    if let Some(value) = model.values(main).find(is_named) {
        return Ok(value);
    }
    let inner = model.nested_graphs(main).into_iter().flat_map(|graph| model.values(graph)).find(is_named);
    if let Some(holder) = inner.and_then(|value| model[model[value].graph()].parent()) {
        return Err(Error::Usage(format!("`{name}` exists only inside {}", model.describe(holder))));
    }
    let by_node = model.nodes(main).find(|&node| model[node].name == name).and_then(|node| model[node].output(0));
    let names = model.values(main).map(|value| model[value].name.as_str());
    let meant = by_node.map(|value| model[value].name.as_str()).or_else(|| nearest(name, names));
    let advice = meant.map_or(String::new(), |meant| format!("; did you mean `{meant}`?"));
    Err(Error::Usage(format!("the main graph has no value `{name}`{advice}")))
}

/// A port's own declaration, else what inference knows, else the file's hint.
pub(super) fn declaration(model: &Model, facts: &Facts, value: ValueId) -> Result<ValueInfo> {
    let (graph, name) = (&model[model.main()], &model[value].name);
    let port = graph.inputs().iter().chain(graph.outputs()).find(|port| port.value() == value);
    let hint = || {
        graph.value_info.iter().find(|(other, info)| other == name && info.ty.is_some()).map(|(_, info)| info.clone())
    };
    let with_rank = inferred(facts, value).filter(|_| facts.get(value).shape.is_some());
    let found = port.map(|port| port.info.clone()).or(with_rank).or_else(hint).or_else(|| inferred(facts, value));
    found.ok_or_else(|| Error::Usage(format!("the type of `{name}` is not declared, nor known to be that of a tensor")))
}

/// What inference knows of a tensor, as far as a declaration can say it.
pub(super) fn inferred(facts: &Facts, value: ValueId) -> Option<ValueInfo> {
    let declare = |size: &Dim| match (size.as_int(), size.as_symbol()) {
        (Some(number), _) => DimSize::Value(number),
        (_, Some(Symbol::Named(name))) => DimSize::Param(name.to_string()),
        _ => DimSize::Unknown,
    };
    let fact = facts.get(value);
    let shape = fact.shape.as_ref().map(|shape| shape.iter().map(declare).map(DeclaredDim::from).collect());
    Some(ValueInfo::of_tensor(fact.dtype?, shape))
}
