//! Quantization annotations, which are kept as bytes and refer to tensors by name.

use rustc_hash::FxHashMap;

use super::wire::{Field, Fields};
use crate::ir::{GraphId, Model, ValueId};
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
    model[main].notes.set_opaque(opaque);
}

/// An annotation that refers to values, and so outlasts a change of their names.
pub(crate) struct Annotation {
    graph: GraphId,
    pub tensor: ValueId,
    parameters: Vec<(Vec<u8>, ValueId)>,
}

impl Annotation {
    /// Takes them out of the main graph and its subgraphs. One that names a missing tensor is dropped.
    pub(crate) fn take_all(model: &mut Model) -> Vec<Annotation> {
        let (mut finder, mut taken, mut rests) =
            (Finder { model, by_graph: FxHashMap::default() }, Vec::new(), Vec::new());
        for graph in model.nested_graphs(model.main()) {
            let (annotations, rest): (Vec<_>, Vec<_>) = each(Fields(model[graph].notes.opaque()))
                .partition(|field| field.number == graph::QUANTIZATION_ANNOTATION);
            taken.extend(annotations.into_iter().filter_map(|field| Annotation::of(field, graph, &mut finder)));
            rests.push((graph, rest.into_iter().flat_map(|field| field.record).copied().collect()));
        }
        rests.into_iter().for_each(|(graph, rest)| model[graph].notes.set_opaque(rest));
        taken
    }

    fn of(field: Field<'_>, graph: GraphId, finder: &mut Finder) -> Option<Annotation> {
        let last = |message, number| inner(message, number).last().map_or(Some(&[][..]), |text| text.bytes().ok());
        let mut find = |name: &[u8]| finder.find(graph, &raw_names::from_bytes(name));
        let tensor = find(last(field, annotation::TENSOR_NAME)?)?;
        let parameter = |pair| Some((last(pair, entry::KEY)?.to_vec(), find(last(pair, entry::VALUE)?)?));
        let parameters = inner(field, annotation::PARAMETERS).map(parameter).collect::<Option<_>>()?;
        Some(Annotation { graph, tensor, parameters })
    }

    /// Puts them back, under the names that their values have now.
    pub(crate) fn restore_all(annotations: Vec<Annotation>, model: &mut Model) {
        let field = |number: u32, content: Vec<u8>| {
            let mut encoded = Vec::new();
            prost::encoding::bytes::encode(number, &content, &mut encoded);
            encoded
        };
        for alike in annotations.chunk_by(|a, b| a.graph == b.graph) {
            let name = |value: ValueId| raw_names::to_bytes(&model[value].name).into_owned();
            let mut opaque = model[alike[0].graph].notes.opaque().to_vec();
            for Annotation { tensor, parameters, .. } in alike {
                let mut message = field(annotation::TENSOR_NAME, name(*tensor));
                for (key, value) in parameters {
                    let pair = [field(entry::KEY, key.clone()), field(entry::VALUE, name(*value))].concat();
                    message.extend(field(annotation::PARAMETERS, pair));
                }
                opaque.extend(field(graph::QUANTIZATION_ANNOTATION, message));
            }
            model[alike[0].graph].notes.set_opaque(opaque);
        }
    }
}
