//! What the page knows about each box and value, as text. Equal descriptions are stored once.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::item::Item;
use super::scene::Role;
use crate::app::report::words::spelled_numbers;
use crate::dim::Dim;
use crate::infer::Facts;
use crate::ir::{AttrValue, GraphId, Model, NCHWC, ValueId};
use crate::ops::Fact;
use crate::tensor::Tensor;

/// Longer lists are cut short, and larger tensors show only their type.
const ELEMENTS_SHOWN: usize = 16;
const CHARACTERS_SHOWN: usize = 400;
const BRIEF_CHARACTERS: usize = 24;
/// A node that is only drawn beside a change lists no more inputs or outputs.
pub(super) const MAX_NEIGHBOUR_OPERANDS: usize = 12;

/// A model at one moment.
#[derive(Clone, Copy)]
pub(super) struct ModelState<'a> {
    pub model: &'a Model,
    pub facts: &'a Facts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Node,
    /// An input or output.
    Port,
    /// A box that holds others and is no node itself.
    #[default]
    Fold,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Card {
    pub kind: Kind,
    /// A node's index in its model.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<usize>,
    /// The operator, `input`, `output`, or a fold's title.
    pub op: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub domain: String,
    pub name: String,
    /// The fold that it opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold: Option<usize>,
    /// What to write in the box in place of the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caption: Option<String>,
    /// How many blocks a stack holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats: Option<usize>,
    /// The subgraph or function that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<(String, String)>,
    /// Positions in [`Cards::values`].
    inputs: Vec<Option<usize>>,
    outputs: Vec<Option<usize>>,
}

impl Card {
    pub(super) fn of_fold(title: String, repeats: Option<usize>) -> Card {
        Card { op: title, repeats, ..Card::default() }
    }

    pub(super) fn opening(self, fold: Option<usize>) -> Card {
        Card { fold, ..self }
    }

    pub(super) fn captioned(self, caption: String) -> Card {
        Card { caption: Some(caption), ..self }
    }
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct ValueCard {
    /// The value's index in its model.
    id: usize,
    name: String,
    /// The element type and shape; empty if neither is known.
    #[serde(rename = "type")]
    ty: String,
    /// The same, short enough to write beside an edge.
    brief: String,
    /// For a weight, its elements if they are few, and otherwise an empty string.
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Cards {
    pub cards: IndexSet<Card, FxBuildHasher>,
    values: IndexSet<ValueCard, FxBuildHasher>,
}

impl Cards {
    /// Describes an item as it is in one state of the model.
    pub(super) fn describe(&mut self, state: ModelState, item: Item, role: Role) -> Card {
        let (model, most) = (state.model, if role == Role::Context { MAX_NEIGHBOUR_OPERANDS } else { usize::MAX });
        let mut slots = |slots: &[Option<ValueId>]| -> Vec<Option<usize>> {
            let mut position = |value| self.values.insert_full(describe_value(state, value)).0;
            slots.iter().take(most).map(|slot| slot.map(&mut position)).collect()
        };
        let scope = scope(model, item.graph(model));
        let port = |op: &str, value: ValueId| Card {
            kind: Kind::Port,
            op: op.into(),
            name: model[value].name.clone(),
            scope: scope.clone(),
            ..Card::default()
        };
        match item {
            Item::Input(value) => Card { outputs: slots(&[Some(value)]), ..port("input", value) },
            Item::Output(graph, slot) => {
                let value = model[graph].outputs()[slot].value();
                Card { inputs: slots(&[Some(value)]), ..port("output", value) }
            }
            Item::Node(node) => {
                let op = model[node].op();
                // The blocked operators have the names of the standard ones that they replace.
                let prefix = if op.domain() == NCHWC { "nchwc." } else { "" };
                let attributes = op.attributes.iter().map(|(name, held)| (name.into(), attribute(&held.value)));
                Card {
                    kind: Kind::Node,
                    id: Some(node.index()),
                    op: format!("{prefix}{}", op.op_type),
                    domain: op.domain().into(),
                    name: model.label(node).into(),
                    scope,
                    attributes: attributes.collect(),
                    inputs: slots(model[node].inputs()),
                    outputs: slots(model[node].outputs()),
                    ..Card::default()
                }
            }
        }
    }

    /// Returns the card's position.
    pub(super) fn insert(&mut self, card: Card) -> usize {
        self.cards.insert_full(card).0
    }

    /// The type and shape of a card's first result.
    pub(super) fn result_type(&self, card: &Card) -> &str {
        card.outputs.iter().flatten().next().map_or("", |&value| &self.values[value].brief)
    }
}

fn scope(model: &Model, graph: GraphId) -> Option<String> {
    let Some(parent) = model[graph].parent() else {
        let function = model.functions.with_body(graph)?;
        return Some(format!("function `{}`", function.signature));
    };
    let (name, _) = model[parent].op().attributes.iter().find(|(_, held)| held.value.graphs().contains(&graph))?;
    Some(format!("{name} of {}", model.describe(parent)))
}

fn describe_value(ModelState { model, facts }: ModelState, value: ValueId) -> ValueCard {
    let fact = facts.get(value);
    let is_known = fact.dtype.is_some() || fact.shape.is_some();
    let is_weight = Item::giving(model, value).is_none();
    let full = if is_known { fact.to_string() } else { String::new() };
    ValueCard {
        id: value.index(),
        name: model[value].name.clone(),
        ty: keep_start(&full, CHARACTERS_SHOWN),
        brief: if is_weight { String::new() } else { brief_type(fact, full) },
        weight: is_weight.then(|| fact.constant().and_then(elements).unwrap_or_default()),
    }
}

/// Gives up the ends of the sizes' names, then the element type, before it gives up whole sizes.
fn brief_type(fact: &Fact, full: String) -> String {
    let Some(shape) = fact.shape.as_ref().filter(|_| full.chars().count() > BRIEF_CHARACTERS) else { return full };
    let size = |dim: &Dim| dim.as_int().map_or_else(|| keep_start(&dim.to_string(), 6), |size| size.to_string());
    let sizes = format!("[{}]", shape.iter().map(size).collect::<Vec<_>>().join(","));
    let typed = fact.dtype.map(|dtype| format!("{dtype}{sizes}"));
    typed
        .filter(|text| text.chars().count() <= BRIEF_CHARACTERS)
        .unwrap_or_else(|| keep_start(&sizes, BRIEF_CHARACTERS))
}

fn attribute(value: &AttrValue) -> String {
    let text = match value {
        AttrValue::Float(number) => format!("{number:?}"),
        AttrValue::Int(number) => number.to_string(),
        AttrValue::String(bytes) => quoted(bytes),
        AttrValue::Floats(numbers) => list(numbers, |number| format!("{number:?}")),
        AttrValue::Ints(numbers) => list(numbers, i64::to_string),
        AttrValue::Strings(strings) => list(strings, |bytes| quoted(bytes)),
        AttrValue::Tensor(stored) => {
            let tensor = &stored.tensor;
            format!("{} {}", tensor.type_name(), elements(tensor).unwrap_or_default())
        }
        AttrValue::Graph(_) => "a graph".into(),
        AttrValue::Graphs(graphs) => format!("{} graphs", graphs.len()),
        AttrValue::Tensors(tensors) => format!("{} tensors", tensors.len()),
        AttrValue::SparseTensor(_) | AttrValue::SparseTensors(_) => "sparse data".into(),
        AttrValue::Type(_) | AttrValue::Types(_) => "a type".into(),
        AttrValue::Reference { name, .. } => format!("@{name}"),
        AttrValue::Unknown => "of an unknown kind".into(),
    };
    keep_start(&text, CHARACTERS_SHOWN)
}

fn elements(tensor: &Tensor) -> Option<String> {
    if tensor.len() > ELEMENTS_SHOWN {
        return None;
    }
    let text = match tensor.strings() {
        Some(strings) => list(strings, |bytes| quoted(bytes)),
        None => list(&spelled_numbers(tensor)?, String::clone),
    };
    Some(keep_start(&text, CHARACTERS_SHOWN))
}

fn quoted(bytes: &[u8]) -> String {
    format!("\"{}\"", String::from_utf8_lossy(bytes))
}

fn list<T>(items: &[T], show: impl Fn(&T) -> String) -> String {
    let mut shown: Vec<String> = items.iter().take(ELEMENTS_SHOWN).map(show).collect();
    if items.len() > ELEMENTS_SHOWN {
        shown.push(format!("… {} in all", items.len()));
    }
    format!("[{}]", shown.join(", "))
}

/// At most `limit` characters from the start of a text.
pub(super) fn keep_start(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit { text.into() } else { text.chars().take(limit - 1).chain(['…']).collect() }
}

/// At most `limit` characters from the end, where exporters put what tells two names apart.
pub(super) fn keep_end(text: &str, limit: usize) -> String {
    let count = text.chars().count();
    if count <= limit { text.into() } else { ['…'].into_iter().chain(text.chars().skip(count + 1 - limit)).collect() }
}
