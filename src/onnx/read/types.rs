//! Reading `ValueInfoProto` and `TypeProto`.

use std::borrow::Cow;

use super::Reader;
use super::wire::{Field, Rest};
use crate::error::{Context, Result};
use crate::ir::{DeclaredDim, DimSize, TensorType, Type, TypeKind, ValueInfo, check_nesting, check_rank};
use crate::onnx::schema::{SHAPE_DIM, dim, kind, ty, value_info};
use crate::tensor::DType;

impl<'a> Reader<'a> {
    pub(super) fn value_info(&mut self, message: Field<'a>) -> Result<(Cow<'a, str>, ValueInfo)> {
        let (mut name, mut declared, mut rest) = (Cow::from(""), None, Rest::default());
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                value_info::NAME => name = self.label(field, &mut rest)?,
                value_info::TYPE => field.once(&mut declared)?,
                value_info::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                value_info::METADATA_PROPS => rest.metadata(field, self.entry(field)),
                _ => rest.keep(field),
            }
        }
        let ty = declared.map(|field| self.ty(field, 1)).transpose().context(|| format!("the type of `{name}`"))?;
        Ok((name, ValueInfo { ty, notes: rest.into_notes() }))
    }

    pub(super) fn ty(&mut self, message: Field<'a>, depth: usize) -> Result<Type> {
        check_nesting(depth, "types")?;
        let (mut kind, mut denotation, mut rest) = (None, None, Rest::default());
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                ty::TENSOR | ty::SPARSE_TENSOR | ty::SEQUENCE | ty::OPTIONAL | ty::MAP | ty::OPAQUE => {
                    field.once(&mut kind)?;
                }
                ty::DENOTATION => denotation = Some(self.text(field)?.into_owned()),
                _ => rest.keep(field),
            }
        }
        let kind = kind.map_or(Ok(TypeKind::Unknown), |field| self.type_kind(field, depth, &mut rest))?;
        Ok(Type { kind, denotation, notes: rest.into_notes() })
    }

    fn type_kind(&mut self, message: Field<'a>, depth: usize, rest: &mut Rest) -> Result<TypeKind> {
        let (mut first, mut second) = (None, None);
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                kind::FIRST => field.once(&mut first)?,
                kind::SECOND if !matches!(message.number, ty::SEQUENCE | ty::OPTIONAL) => field.once(&mut second)?,
                _ => self.drop_field(field, "a type"),
            }
        }
        let mut dtype = || -> Result<DType> {
            let code = first.map(Field::int).transpose()?;
            rest.unusual_if(kind::FIRST, code == Some(0));
            Ok(DType::from_code(code.unwrap_or(0) as i32))
        };
        let mut inner = |field: Option<Field<'a>>| field.map(|f| self.ty(f, depth + 1).map(Box::new)).transpose();
        Ok(match message.number {
            ty::SEQUENCE => TypeKind::Sequence(inner(first)?),
            ty::OPTIONAL => TypeKind::Optional(inner(first)?),
            ty::MAP => TypeKind::Map(dtype()?, inner(second)?),
            ty::OPAQUE => {
                let text = |field: Option<Field>| field.map(|field| self.text(field).map(Cow::into_owned)).transpose();
                TypeKind::Opaque(text(first)?, text(second)?)
            }
            number => {
                let tensor = TensorType { dtype: dtype()?, shape: second.map(|field| self.shape(field)).transpose()? };
                if number == ty::TENSOR { TypeKind::Tensor(tensor) } else { TypeKind::SparseTensor(tensor) }
            }
        })
    }

    fn shape(&mut self, message: Field) -> Result<Vec<DeclaredDim>> {
        let (mut dims, mut fields) = (Vec::new(), message.fields()?);
        while let Some(field) = fields.next()? {
            match field.number {
                SHAPE_DIM => dims.push(self.dim(field)?),
                _ => self.drop_field(field, "a shape"),
            }
            check_rank(dims.len())?;
        }
        Ok(dims)
    }

    fn dim(&mut self, message: Field) -> Result<DeclaredDim> {
        let (mut declared, mut fields) = (DeclaredDim::default(), message.fields()?);
        while let Some(field) = fields.next()? {
            match field.number {
                dim::VALUE => declared.size = DimSize::Value(field.int()?),
                dim::PARAM => declared.size = DimSize::Param(self.text(field)?.into_owned()),
                dim::DENOTATION => declared.denotation = Some(self.text(field)?.into_owned()),
                _ => self.drop_field(field, "a dimension"),
            }
        }
        Ok(declared)
    }
}
