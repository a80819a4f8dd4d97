//! Writing `ValueInfoProto` and `TypeProto`.

use super::Writer;
use crate::ir::{DeclaredDim, DimSize, Notes, TensorType, Type, TypeKind, ValueInfo};
use crate::onnx::schema::{SHAPE_DIM, dim, kind, ty, value_info};
use crate::tensor::DType;

impl Writer<'_> {
    pub(super) fn value_info(&mut self, number: u32, name: &str, info: &ValueInfo) {
        self.message(number, |w| {
            w.label(value_info::NAME, name, &info.notes);
            w.optional_type(value_info::TYPE, info.ty.as_ref());
            w.out.optional_text(value_info::DOC_STRING, info.notes.doc());
            w.trailer(value_info::METADATA_PROPS, &info.notes);
        });
    }

    fn optional_type(&mut self, number: u32, declared: Option<&Type>) {
        if let Some(declared) = declared {
            self.ty(number, declared);
        }
    }

    pub(super) fn ty(&mut self, number: u32, Type { kind, denotation, notes }: &Type) {
        let opened = self.out.open(number);
        match kind {
            TypeKind::Unknown => {}
            TypeKind::Tensor(tensor) => self.message(ty::TENSOR, |w| w.tensor_type(tensor, notes)),
            TypeKind::SparseTensor(tensor) => self.message(ty::SPARSE_TENSOR, |w| w.tensor_type(tensor, notes)),
            TypeKind::Sequence(item) => self.message(ty::SEQUENCE, |w| w.optional_type(kind::FIRST, item.as_deref())),
            TypeKind::Optional(item) => self.message(ty::OPTIONAL, |w| w.optional_type(kind::FIRST, item.as_deref())),
            TypeKind::Map(key, value) => self.message(ty::MAP, |w| {
                w.element_type(*key, notes);
                w.optional_type(kind::SECOND, value.as_deref());
            }),
            TypeKind::Opaque(domain, name) => self.message(ty::OPAQUE, |w| {
                w.out.optional_text(kind::FIRST, domain.as_deref());
                w.out.optional_text(kind::SECOND, name.as_deref());
            }),
        }
        self.out.optional_text(ty::DENOTATION, denotation.as_deref());
        self.out.verbatim(notes.opaque());
        self.out.close(opened);
    }

    fn element_type(&mut self, dtype: DType, notes: &Notes) {
        if dtype.code() != 0 || notes.is_unusual(kind::FIRST) {
            self.out.int(kind::FIRST, dtype.code().into());
        }
    }

    fn tensor_type(&mut self, tensor: &TensorType, notes: &Notes) {
        self.element_type(tensor.dtype, notes);
        if let Some(shape) = &tensor.shape {
            self.message(kind::SECOND, |w| shape.iter().for_each(|declared| w.dim(declared)));
        }
    }

    fn dim(&mut self, declared: &DeclaredDim) {
        self.message(SHAPE_DIM, |w| {
            match &declared.size {
                DimSize::Unknown => {}
                DimSize::Value(size) => w.out.int(dim::VALUE, *size),
                DimSize::Param(name) => w.out.text(dim::PARAM, name),
            }
            w.out.optional_text(dim::DENOTATION, declared.denotation.as_deref());
        });
    }
}
