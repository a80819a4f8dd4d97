//! Giving inputs and outputs other names.

use rustc_hash::{FxHashMap, FxHashSet};

use super::ports::{find_port, ports};
use crate::error::{Error, Result};
use crate::ir::{GraphId, Model, ValueId, ValueInfo};
use crate::onnx::Annotation;

/// Renames inputs and outputs, given as pairs of the old name and the new one. They change all at once, so two may swap
/// names. An inner value that has one of the new names gets a suffix.
///
/// # Errors
/// An old name is not that of an input or output, or two of those would have one name. The model is then unchanged.
pub fn rename(model: &mut Model, names: &[(String, String)]) -> Result<()> {
    let mut new_names: FxHashMap<ValueId, &str> = FxHashMap::default();
    for (old, new) in names {
        let value = find_port(model, ports(model), "input or output", old).map_err(|error| {
            let is_inner = model.values(model.main()).any(|value| model[value].name == *old);
            let advice = "--expose makes it an output";
            if is_inner { Error::Usage(format!("`{old}` is not an input or output; {advice}")) } else { error }
        })?;
        if new.is_empty() {
            return Err(Error::Usage(format!("the new name of `{old}` is empty")));
        }
        if let Some(earlier) = new_names.insert(value, new).filter(|earlier| earlier != new) {
            return Err(Error::Usage(format!("`{old}` cannot be renamed to both `{earlier}` and `{new}`")));
        }
    }
    let mut holders = FxHashMap::default();
    for value in ports(model) {
        let name = new_names.get(&value).copied().unwrap_or(model[value].name.as_str());
        if let Some(other) = holders.insert(name, value).filter(|&other| other != value) {
            let [first, second] = [other, value].map(|value| describe_port(model, value));
            return Err(Error::Usage(format!("{first} and {second} would both be named `{name}`")));
        }
    }
    let hints = Hints::take(model);
    new_names.into_iter().for_each(|(value, name)| name.clone_into(&mut model[value].name));
    hints.restore(model);
    Ok(())
}

/// Names a port for a message, as in ``the input `x` ``.
pub(super) fn describe_port(model: &Model, value: ValueId) -> String {
    let is_input = model[model.main()].inputs().iter().any(|port| port.value() == value);
    format!("the {} `{}`", if is_input { "input" } else { "output" }, model[value].name)
}

/// The `value_info` and the annotations of a model, held by value while names change. A file holds them by name.
pub(super) struct Hints {
    infos: Vec<(GraphId, ValueId, ValueInfo)>,
    annotations: Vec<Annotation>,
}

impl Hints {
    /// Takes the entries out of the main graph and its subgraphs.
    pub(super) fn take(model: &mut Model) -> Hints {
        let mut hints = Vec::new();
        for graph in model.nested_graphs(model.main()) {
            let entries = std::mem::take(&mut model[graph].value_info);
            let values: FxHashMap<&str, _> = model.values(graph).map(|value| (&*model[value].name, value)).collect();
            hints.extend(entries.into_iter().filter_map(|(name, info)| Some((graph, *values.get(&*name)?, info))));
        }
        Hints { infos: hints, annotations: Annotation::take_all(model) }
    }

    /// Drops the annotations of tensors that `other` annotates too, and returns those tensors.
    pub(super) fn yield_annotations_to(&mut self, other: &Hints) -> Vec<ValueId> {
        let taken: FxHashSet<ValueId> = other.annotations.iter().map(|annotation| annotation.tensor).collect();
        self.annotations.extract_if(.., |own| taken.contains(&own.tensor)).map(|own| own.tensor).collect()
    }

    /// Makes all names unique, and puts the entries back under them. A port has a declaration of its own.
    pub(super) fn restore(self, model: &mut Model) {
        model.make_names_unique();
        let ports: FxHashSet<ValueId> = ports(model).collect();
        for (graph, value, info) in self.infos.into_iter().filter(|(_, value, _)| !ports.contains(value)) {
            let name = model[value].name.clone();
            model[graph].value_info.push((name, info));
        }
        Annotation::restore_all(self.annotations, model);
    }
}
