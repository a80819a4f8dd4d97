//! Printing attributes, types and tensors.

use std::fmt::Debug;

use bytes::Bytes;

use super::Printer;
use crate::ir::{AttrValue, DimSize, SparseTensor, StoredTensor, TensorType, Type, TypeKind};
use crate::tensor::{DType, Element, Tensor, words};
use crate::text::syntax::{attribute_type_name, is_word};

/// Whether the parser could not tell an attribute's type from its value.
fn needs_type(value: &AttrValue) -> bool {
    match value {
        AttrValue::Float(_) | AttrValue::Int(_) | AttrValue::String(_) => false,
        AttrValue::Tensor(_) | AttrValue::Graph(_) | AttrValue::Type(_) => false,
        AttrValue::SparseTensor(_) | AttrValue::SparseTensors(_) | AttrValue::Unknown => false,
        AttrValue::Floats(list) => list.is_empty(),
        AttrValue::Ints(list) => list.is_empty(),
        AttrValue::Strings(list) => list.is_empty(),
        AttrValue::Tensors(_) | AttrValue::Graphs(_) | AttrValue::Types(_) | AttrValue::Reference { .. } => true,
    }
}

impl Printer<'_> {
    pub(super) fn attribute(&mut self, name: &str, value: &AttrValue) {
        self.name(name);
        if let Some(ty) = attribute_type_name(value.type_code()).filter(|_| needs_type(value)) {
            self.put(": ").put(ty);
        }
        self.put(" = ");
        match value {
            AttrValue::Float(value) => self.float(*value),
            AttrValue::Int(value) => _ = self.put(value),
            AttrValue::String(bytes) => self.string(bytes),
            AttrValue::Tensor(stored) => self.named_tensor(stored),
            AttrValue::Graph(graph) => self.subgraph(*graph),
            AttrValue::SparseTensor(sparse) => self.sparse_tensor(sparse),
            AttrValue::Type(ty) => self.attribute_type(ty),
            AttrValue::Floats(list) => self.list("[]", list.iter().copied(), Self::float),
            AttrValue::Ints(list) => self.list("[]", list, |p, value| _ = p.put(value)),
            AttrValue::Strings(list) => self.list("[]", list, Self::string),
            AttrValue::Tensors(list) => self.list("[]", list, Self::named_tensor),
            AttrValue::Graphs(list) => self.list("[]", list.iter().copied(), Self::subgraph),
            AttrValue::Types(list) => self.list("[]", list, Self::attribute_type),
            AttrValue::Reference { name, .. } => _ = self.put("@").name(name),
            AttrValue::SparseTensors(_) => self.put("undefined[]").gap = Some("a sparse tensor"),
            AttrValue::Unknown => self.put("undefined[]").gap = Some("an attribute of an unknown type"),
        }
    }

    /// The shortest digits that read back as the same float, always with a point or an exponent.
    fn float<T: Element + Debug>(&mut self, value: T) {
        match value.to_f64() {
            nan if nan.is_nan() => self.put(if nan.is_sign_negative() { "-nan" } else { "nan" }),
            _ => self.put(format_args!("{value:?}")),
        };
    }

    fn string(&mut self, bytes: &Bytes) {
        if str::from_utf8(bytes).is_err() {
            self.gap = Some("a string that is not UTF-8");
        }
        self.quoted(&String::from_utf8_lossy(bytes));
    }

    fn attribute_type(&mut self, ty: &Type) {
        match ty.kind {
            TypeKind::Unknown => self.put("undefined[]").gap = Some("an unknown kind of type"),
            _ => self.ty(ty),
        }
    }

    pub(super) fn ty(&mut self, ty: &Type) {
        let inner = |p: &mut Self, inner: &Option<Box<Type>>| inner.iter().for_each(|ty| p.ty(ty));
        match &ty.kind {
            TypeKind::Unknown => return,
            TypeKind::Tensor(tensor) => return self.tensor_type(tensor),
            TypeKind::SparseTensor(tensor) => self.put("sparse_tensor(").tensor_type(tensor),
            TypeKind::Sequence(item) => inner(self.put("seq("), item),
            TypeKind::Optional(item) => inner(self.put("optional("), item),
            TypeKind::Map(key, value) => inner(self.put("map(").element_type(*key).put(", "), value),
            TypeKind::Opaque(domain, name) => {
                self.put("opaque(");
                domain.iter().for_each(|domain| _ = self.dotted_name(domain).put(", "));
                name.iter().for_each(|name| _ = self.dotted_name(name));
            }
        }
        self.put(")");
    }

    fn element_type(&mut self, dtype: DType) -> &mut Self {
        if dtype.name().is_none() && dtype.code() != 0 {
            self.gap = Some("an unknown element type");
        }
        self.put(dtype.name().unwrap_or("undefined"))
    }

    /// Sizes in brackets; nothing for a scalar.
    fn shape<T>(&mut self, sizes: &[T], print: impl FnMut(&mut Self, &T)) -> &mut Self {
        if !sizes.is_empty() {
            self.put("[").joined(",", sizes, print);
            self.put("]");
        }
        self
    }

    fn tensor_type(&mut self, tensor: &TensorType) {
        self.element_type(tensor.dtype);
        let Some(dims) = &tensor.shape else { return self.out.push_str("[]") };
        self.shape(dims, |p, dim| {
            match &dim.size {
                DimSize::Unknown => p.put("?"),
                DimSize::Value(size) => p.put(size),
                DimSize::Param(name) if is_word(name) => p.put(name),
                DimSize::Param(name) => p.quoted(name),
            };
        });
    }

    pub(super) fn stored_type(&mut self, tensor: &Tensor) -> &mut Self {
        self.element_type(tensor.dtype()).shape(tensor.shape(), |p, size| _ = p.put(size))
    }

    pub(super) fn sparse_tensor(&mut self, sparse: &SparseTensor) {
        self.put("sparse_tensor(").element_type(sparse.values.tensor.dtype());
        self.shape(&sparse.dims, |p, size| _ = p.put(size)).put(")").gap = Some("a sparse tensor");
    }

    pub(super) fn shows(&self, tensor: &Tensor) -> bool {
        tensor.dtype().name().is_some() && self.options.most_elements.is_none_or(|most| tensor.len() <= most)
    }

    fn named_tensor(&mut self, stored: &StoredTensor) {
        self.stored_type(&stored.tensor).put(" ");
        // `onnx.parser` takes no quoted name here, and the name means nothing.
        if let Some(name) = stored.name.as_deref().filter(|name| is_word(name)) {
            self.put(name).put(" ");
        }
        if self.shows(&stored.tensor) { self.elements(&stored.tensor) } else { _ = self.put("{}") }
    }

    pub(super) fn elements(&mut self, tensor: &Tensor) {
        match tensor.dtype() {
            DType::String => self.list("{}", tensor.strings().unwrap_or_default(), Self::string),
            DType::F32 | DType::Complex64 => self.list("{}", f32::view(tensor.bytes()).iter().copied(), Self::float),
            DType::F64 | DType::Complex128 => self.list("{}", f64::view(tensor.bytes()).iter().copied(), Self::float),
            DType::U64 => self.list("{}", words::unpack(tensor), |p, word| _ = p.put(word as u64)),
            _ => self.list("{}", words::unpack(tensor), |p, word| _ = p.put(word)),
        }
    }
}
