//! What a file declares about its values and weights, kept as it was read.

use bytes::Bytes;

use crate::tensor::{DType, Tensor};

/// What a file says about an object beyond its meaning. Optimization carries it along unread.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    fields: Option<Box<NoteFields>>,
    /// One bit per protobuf field number; see [`Notes::is_unusual`].
    unusual: u32,
}

/// Whether a default was spelled out makes no difference.
impl PartialEq for Notes {
    fn eq(&self, other: &Notes) -> bool {
        self.fields == other.fields
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct NoteFields {
    doc: Option<String>,
    metadata: Vec<(String, String)>,
    opaque: Bytes,
}

impl Notes {
    /// Bundles a doc string, `metadata_props`, and protobuf fields that the IR does not interpret.
    pub fn new(doc: Option<String>, metadata: Vec<(String, String)>, opaque: Bytes) -> Notes {
        let empty = doc.is_none() && metadata.is_empty() && opaque.is_empty();
        Notes { fields: (!empty).then(|| Box::new(NoteFields { doc, metadata, opaque })), unusual: 0 }
    }

    /// Whether the file spelled out a default that is usually left out, such as an empty node name, or the reverse.
    pub(crate) fn is_unusual(&self, field: u32) -> bool {
        self.unusual & 1 << field != 0
    }

    /// Sets what [`Notes::is_unusual`] answers, as one bit per field number.
    pub(crate) fn with_unusual(self, unusual: u32) -> Notes {
        Notes { unusual, ..self }
    }

    /// Whether there is nothing to carry.
    pub fn is_empty(&self) -> bool {
        self.fields.is_none()
    }

    /// The doc string.
    pub fn doc(&self) -> Option<&str> {
        self.fields.as_ref()?.doc.as_deref()
    }

    /// The `metadata_props`, in file order.
    pub fn metadata(&self) -> &[(String, String)] {
        self.fields.as_ref().map_or(&[], |fields| &fields.metadata)
    }

    /// Encoded protobuf fields that are written back verbatim.
    pub(crate) fn opaque(&self) -> &[u8] {
        self.fields.as_ref().map_or(&[], |fields| &fields.opaque)
    }

    pub(crate) fn set_opaque(&mut self, opaque: Vec<u8>) {
        let notes = Notes::new(self.doc().map(str::to_owned), self.metadata().to_vec(), opaque.into());
        *self = notes.with_unusual(self.unusual);
    }
}

/// The declaration of a graph input, a graph output or an inner value.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// Absent where the file gives only a name.
    pub ty: Option<Type>,
    /// Doc string and metadata.
    pub notes: Notes,
}

impl ValueInfo {
    /// Declares a tensor.
    pub fn of_tensor(dtype: DType, shape: Option<Vec<DeclaredDim>>) -> ValueInfo {
        let kind = TypeKind::Tensor(TensorType { dtype, shape });
        ValueInfo { ty: Some(Type { kind, ..Type::default() }), notes: Notes::default() }
    }

    /// The declared type, if it is a dense tensor's.
    pub fn tensor(&self) -> Option<&TensorType> {
        match &self.ty.as_ref()?.kind {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// As [`ValueInfo::tensor`], for changing it.
    pub fn tensor_mut(&mut self) -> Option<&mut TensorType> {
        match &mut self.ty.as_mut()?.kind {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }
}

/// A declared type.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Type {
    /// What kind of value it describes.
    pub kind: TypeKind,
    /// What the value stands for, such as `IMAGE`.
    pub denotation: Option<String>,
    /// Fields that the IR does not interpret.
    pub notes: Notes,
}

/// The kinds of value that ONNX has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum TypeKind {
    /// No kind, or one newer than this crate.
    #[default]
    Unknown,
    /// A dense tensor.
    Tensor(TensorType),
    /// A sparse tensor.
    SparseTensor(TensorType),
    /// A sequence of this element type.
    Sequence(Option<Box<Type>>),
    /// A value of this type, or none.
    Optional(Option<Box<Type>>),
    /// A map from a key type to a value type.
    Map(DType, Option<Box<Type>>),
    /// A runtime-defined type, by domain and name.
    Opaque(Option<String>, Option<String>),
}

/// A declared element type and shape.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorType {
    /// The element type.
    pub dtype: DType,
    /// Absent when even the rank is undeclared.
    pub shape: Option<Vec<DeclaredDim>>,
}

/// One axis of a declared shape.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DeclaredDim {
    /// Its size.
    pub size: DimSize,
    /// What the axis stands for, such as `DATA_BATCH`.
    pub denotation: Option<String>,
}

/// The declared size of an axis.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum DimSize {
    /// Neither a number nor a name.
    #[default]
    Unknown,
    /// A number. Some exporters write -1 for an unknown size.
    Value(i64),
    /// A name; equal names promise equal sizes.
    Param(String),
}

impl From<DimSize> for DeclaredDim {
    fn from(size: DimSize) -> DeclaredDim {
        DeclaredDim { size, denotation: None }
    }
}

/// How a file stores a tensor's elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Not from a file: in `raw_data`, or in the data file if it is large and the model has one.
    #[default]
    Any,
    /// In `raw_data`.
    Raw,
    /// In the repeated field for its type, such as `float_data`.
    Typed,
    /// In a data file beside the model.
    External,
}

/// A tensor, with what it takes to write it back as it was read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredTensor {
    /// The data.
    pub tensor: Tensor,
    /// The name of a tensor inside an attribute. An initializer is written under its value's name.
    pub name: Option<String>,
    /// How the elements are stored.
    pub(crate) encoding: Encoding,
    /// Doc string and metadata.
    pub notes: Notes,
}

impl From<Tensor> for StoredTensor {
    fn from(tensor: Tensor) -> StoredTensor {
        StoredTensor { tensor, name: None, encoding: Encoding::Any, notes: Notes::default() }
    }
}

/// A tensor given by its non-default elements.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SparseTensor {
    /// The elements, as a vector.
    pub values: StoredTensor,
    /// Their positions: flat, or one row of coordinates each.
    pub indices: StoredTensor,
    /// The dense shape.
    pub dims: Vec<i64>,
    /// Fields that the IR does not interpret.
    pub notes: Notes,
}

/// The stored content of a value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Initializer {
    /// An ordinary weight.
    Dense(StoredTensor),
    /// A sparse weight. Passes treat it as unknown, since making it dense would grow the file.
    Sparse(Box<SparseTensor>),
}

impl Initializer {
    /// The data of a dense initializer.
    pub fn dense(&self) -> Option<&Tensor> {
        match self {
            Initializer::Dense(stored) => Some(&stored.tensor),
            Initializer::Sparse(_) => None,
        }
    }
}

impl From<Tensor> for Initializer {
    fn from(tensor: Tensor) -> Initializer {
        Initializer::Dense(tensor.into())
    }
}
