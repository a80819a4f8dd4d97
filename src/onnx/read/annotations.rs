//! Quantization annotations, which are kept unread and refer to tensors by name.

use rustc_hash::FxHashMap;

use super::wire::{Field, Fields};
use crate::ir::{GraphId, Model, Notes, ValueId};
use crate::onnx::schema::{annotation, entry, graph};
use crate::support::raw_names;

fn each(mut fields: Fields<'_>) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || fields.next().ok()?)
}

fn inner(message: Field<'_>, number: u32) -> impl Iterator<Item = Field<'_>> {
    message.fields().into_iter().flat_map(each).filter(move |field| field.number == number)
}

/// The tensor and its parameters, if this field of a graph is an annotation.
fn names(field: Field<'_>) -> impl Iterator<Item = String> {
    let parameters = inner(field, annotation::PARAMETERS).flat_map(|pair| inner(pair, entry::VALUE));
    let named = inner(field, annotation::TENSOR_NAME).chain(parameters);
    let named = named.take_while(move |_| field.number == graph::QUANTIZATION_ANNOTATION);
    named.filter_map(|name| name.bytes().ok().map(raw_names::from_bytes))
}

/// Finds values by name, and lists a graph's names only once it is asked about them.
struct Finder<'a> {
    model: &'a Model,
    by_graph: FxHashMap<GraphId, FxHashMap<&'a str, ValueId>>,
}

impl Finder<'_> {
    fn find(&mut self, graph: GraphId, name: &str) -> Option<ValueId> {
        let model = self.model;
        let list = |&graph: &GraphId| model.values(graph).map(|value| (model[value].name.as_str(), value)).collect();
        model.scopes(graph).find_map(|scope| self.by_graph.entry(scope).or_insert_with_key(list).get(name).copied())
    }
}

/// Each value that an annotation names, with the graph that has the annotation.
pub(crate) fn annotated_values(model: &Model) -> Vec<(GraphId, ValueId)> {
    let (mut finder, mut found) = (Finder { model, by_graph: FxHashMap::default() }, Vec::new());
    for graph in model.nested_graphs(model.main()) {
        let named = each(Fields(model[graph].notes.opaque())).flat_map(names);
        found.extend(named.filter_map(|name| Some((graph, finder.find(graph, &name)?))));
    }
    found
}

/// Drops the main graph's annotations that name a tensor which it no longer has.
pub(crate) fn drop_stale_annotations(model: &mut Model) {
    let (main, mut finder) = (model.main(), Finder { model, by_graph: FxHashMap::default() });
    let notes = &model[main].notes;
    let kept =
        each(Fields(notes.opaque())).filter(|&field| names(field).all(|name| finder.find(main, &name).is_some()));
    let opaque: Vec<u8> = kept.flat_map(|field| field.record).copied().collect();
    model[main].notes = Notes::new(notes.doc().map(str::to_owned), notes.metadata().to_vec(), opaque.into());
}
