//! Node attributes, in file order.

use bytes::Bytes;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::{GraphId, Initializer, Notes, SparseTensor, StoredTensor, Type};
use crate::error::{Result, invalid};
use crate::tensor::Tensor;

/// One attribute of a node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attribute {
    /// Its content.
    pub value: AttrValue,
    /// Its doc string.
    pub notes: Notes,
}

/// The content of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants are ONNX's attribute types")]
pub enum AttrValue {
    Float(f32),
    Int(i64),
    /// ONNX's strings are bytes, and need not be UTF-8.
    String(Bytes),
    Tensor(Box<StoredTensor>),
    Graph(GraphId),
    SparseTensor(Box<SparseTensor>),
    Type(Box<Type>),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Strings(Vec<Bytes>),
    Tensors(Vec<StoredTensor>),
    Graphs(Vec<GraphId>),
    SparseTensors(Vec<SparseTensor>),
    Types(Vec<Type>),
    /// In a function body: the caller's attribute `name`, of the `AttributeType` code `kind`.
    Reference {
        name: String,
        kind: i32,
    },
    /// A type newer than this crate; the content is among the attribute's opaque notes.
    Unknown,
}

impl AttrValue {
    /// The subgraphs that this attribute holds.
    pub fn graphs(&self) -> &[GraphId] {
        match self {
            AttrValue::Graph(graph) => std::slice::from_ref(graph),
            AttrValue::Graphs(graphs) => graphs,
            _ => &[],
        }
    }

    /// The `AttributeType` code; 0 if the type is unknown.
    pub(crate) fn type_code(&self) -> i32 {
        match self {
            AttrValue::Unknown => 0,
            AttrValue::Float(_) => 1,
            AttrValue::Int(_) => 2,
            AttrValue::String(_) => 3,
            AttrValue::Tensor(_) => 4,
            AttrValue::Graph(_) => 5,
            AttrValue::Floats(_) => 6,
            AttrValue::Ints(_) => 7,
            AttrValue::Strings(_) => 8,
            AttrValue::Tensors(_) => 9,
            AttrValue::Graphs(_) => 10,
            AttrValue::SparseTensor(_) => 11,
            AttrValue::SparseTensors(_) => 12,
            AttrValue::Type(_) => 13,
            AttrValue::Types(_) => 14,
            AttrValue::Reference { kind, .. } => *kind,
        }
    }

    pub(super) fn graphs_mut(&mut self) -> &mut [GraphId] {
        match self {
            AttrValue::Graph(graph) => std::slice::from_mut(graph),
            AttrValue::Graphs(graphs) => graphs,
            _ => &mut [],
        }
    }
}

impl Initializer {
    /// The attribute, with its name, of a Constant node that yields this content.
    pub(crate) fn to_attribute(&self) -> (&'static str, Attribute) {
        let (name, value) = match self {
            Initializer::Dense(stored) => ("value", AttrValue::Tensor(Box::new(stored.clone()))),
            Initializer::Sparse(sparse) => ("sparse_value", AttrValue::SparseTensor(sparse.clone())),
        };
        (name, Attribute { value, notes: Notes::default() })
    }
}

macro_rules! attribute_from {
    ($($type:ty => |$value:ident| $content:expr),+ $(,)?) => {$(
        impl From<$type> for AttrValue {
            fn from($value: $type) -> AttrValue {
                $content
            }
        }
    )+};
}

attribute_from! {
    f32 => |value| AttrValue::Float(value),
    i64 => |value| AttrValue::Int(value),
    bool => |value| AttrValue::Int(value.into()),
    &str => |value| AttrValue::String(Bytes::copy_from_slice(value.as_bytes())),
    Tensor => |value| AttrValue::Tensor(Box::new(value.into())),
    GraphId => |value| AttrValue::Graph(value),
    Vec<f32> => |value| AttrValue::Floats(value),
    Vec<i64> => |value| AttrValue::Ints(value),
    &[usize] => |value| AttrValue::Ints(value.iter().map(|&v| v as i64).collect()),
}

/// A node's attributes by name. Equality ignores their order.
///
/// The typed getters give `Ok(None)` for an absent attribute and an error for one of another type,
/// so a malformed node is never mistaken for one with default values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(IndexMap<String, Attribute, FxBuildHasher>);

macro_rules! getter {
    ($(#[$doc:meta] $name:ident -> $type:ty, $what:literal, $pattern:pat => $found:expr;)+) => {$(
        #[$doc]
        pub fn $name(&self, name: &str) -> Result<Option<$type>> {
            match self.get(name) {
                None => Ok(None),
                Some($pattern) => Ok(Some($found)),
                Some(_) => Err(invalid!("attribute `{name}` must be {}", $what)),
            }
        }
    )+};
}

impl Attributes {
    getter! {
        /// An integer attribute.
        int -> i64, "an integer", AttrValue::Int(value) => *value;
        /// A float attribute.
        float -> f32, "a float", AttrValue::Float(value) => *value;
        /// A list of integers.
        ints -> &[i64], "a list of integers", AttrValue::Ints(values) => values;
        /// A list of floats.
        floats -> &[f32], "a list of floats", AttrValue::Floats(values) => values;
        /// A string attribute.
        string -> &str, "a string", AttrValue::String(bytes) =>
            std::str::from_utf8(bytes).map_err(|_| invalid!("a string attribute is not UTF-8"))?;
        /// A list of strings.
        strings -> &[Bytes], "a list of strings", AttrValue::Strings(values) => values;
        /// A tensor attribute.
        tensor -> &Tensor, "a tensor", AttrValue::Tensor(stored) => &stored.tensor;
        /// A subgraph.
        graph -> GraphId, "a graph", AttrValue::Graph(graph) => *graph;
    }

    /// The content of an attribute of any type.
    pub fn get(&self, name: &str) -> Option<&AttrValue> {
        self.0.get(name).map(|attribute| &attribute.value)
    }

    /// Sets an attribute, keeping its place if it exists.
    pub fn set(&mut self, name: &str, value: impl Into<AttrValue>) {
        self.insert(name.to_owned(), Attribute { value: value.into(), notes: Notes::default() });
    }

    /// Sets an attribute with its notes, and returns the one it replaces.
    pub(crate) fn insert(&mut self, name: String, attribute: Attribute) -> Option<Attribute> {
        self.0.insert(name, attribute)
    }

    /// Sets each of the other attributes, with its notes.
    pub(crate) fn extend(&mut self, other: &Attributes) {
        self.0.extend(other.0.clone());
    }

    /// Removes an attribute, keeping the order of the rest.
    pub fn remove(&mut self, name: &str) -> Option<Attribute> {
        self.0.shift_remove(name)
    }

    /// The attributes in file order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(name, attribute)| (name.as_str(), attribute))
    }

    pub(super) fn notes_mut(&mut self) -> impl Iterator<Item = &mut Notes> {
        self.0.values_mut().map(|attribute| &mut attribute.notes)
    }

    /// Whether there are no attributes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every subgraph among the attributes.
    pub fn graphs(&self) -> impl Iterator<Item = GraphId> {
        self.0.values().flat_map(|attribute| attribute.value.graphs()).copied()
    }
}
