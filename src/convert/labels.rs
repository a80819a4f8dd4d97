//! What a model says about itself: doc strings, metadata and denotations.

use super::ports::{dims_mut, not_among};
use crate::error::{Error, Result};
use crate::ir::{Model, Notes};

/// Removes what helps only in debugging: every doc string, and the metadata of graphs, nodes, values and weights,
/// where exporters put stack traces. The model's own metadata stays, since programs read it.
pub fn strip(model: &mut Model) {
    let notes = &model.header.notes;
    model.header.notes = Notes::new(None, notes.metadata().to_vec(), notes.opaque().to_vec().into());
    for graph in model.roots().flat_map(|root| model.nested_graphs(root)).collect::<Vec<_>>() {
        model.edit_notes(graph, |notes| *notes = Notes::new(None, Vec::new(), notes.opaque().to_vec().into()));
    }
}

/// Sets an entry of the model's `metadata_props`, or removes it.
///
/// # Errors
/// The entry to remove does not exist.
pub fn set_metadata(model: &mut Model, key: &str, value: Option<&str>) -> Result<()> {
    let notes = &model.header.notes;
    let mut entries = notes.metadata().to_vec();
    let position = entries.iter().position(|(other, _)| other == key);
    if position.is_none() && value.is_none() {
        return Err(not_among("metadata", key, entries.iter().map(|(key, _)| key.as_str())));
    }
    entries.retain(|(other, _)| other != key);
    if let Some(value) = value {
        entries.insert(position.unwrap_or(entries.len()), (key.to_owned(), value.to_owned()));
    }
    model.header.notes = Notes::new(notes.doc().map(str::to_owned), entries, notes.opaque().to_vec().into());
    Ok(())
}

/// Sets or removes the denotation of an input or output, such as `IMAGE`, or of one of its axes, such as `DATA_BATCH`.
///
/// # Errors
/// There is no such input, output or axis.
pub fn set_denotation(model: &mut Model, port: &str, axis: Option<usize>, denotation: Option<&str>) -> Result<()> {
    let main = model.main();
    let ports = model[main].inputs().iter().chain(model[main].outputs());
    let names: Vec<String> = ports.map(|port| model[port.value()].name.clone()).collect();
    if !names.iter().any(|name| name == port) {
        return Err(not_among("input or output", port, names.iter().map(String::as_str)));
    }
    for (info, _) in model[main].infos_mut().zip(&names).filter(|(_, name)| *name == port) {
        let place = match axis {
            None => info.ty.as_mut().map(|ty| &mut ty.denotation),
            Some(axis) => dims_mut(info).get_mut(axis).map(|dim| &mut dim.denotation),
        };
        let lacking =
            || Error::Usage(format!("`{port}` declares no {}", axis.map_or("type".into(), |n| format!("axis {n}"))));
        *place.ok_or_else(lacking)? = denotation.map(str::to_owned);
    }
    Ok(())
}
