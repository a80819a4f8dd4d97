//! Reading `AttributeProto`.

use std::borrow::Cow;

use bytes::Bytes;
use smallvec::SmallVec;

use super::Reader;
use super::wire::{Field, Rest};
use crate::error::{Error, Result, ensure};
use crate::ir::{AttrValue, Attribute, GraphId};
use crate::onnx::schema::{ATTRIBUTE_FIELDS, attribute};

impl<'a> Reader<'a> {
    pub(super) fn attribute(&mut self, message: Field<'a>) -> Result<(Cow<'a, str>, Attribute)> {
        let (mut name, mut declared, mut reference, mut rest) = (Cow::from(""), None, None, Rest::default());
        let mut content = SmallVec::<[Field; 4]>::new();
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                attribute::NAME => name = self.text(field)?,
                attribute::TYPE => declared = Some(field),
                attribute::REF_ATTR_NAME if !self.text(field)?.is_empty() => reference = Some(self.text(field)?),
                attribute::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                number if ATTRIBUTE_FIELDS.contains(&number) => content.push(field),
                _ => rest.keep(field),
            }
        }
        ensure!(!name.is_empty(), "an attribute has no name");
        let code = declared.map(Field::int).transpose()?.unwrap_or(0) as i32;
        // The oldest files give no type, and leave it to the field that is set.
        let chosen = match code {
            _ if reference.is_some() => None,
            0 => content.first().map(|field| field.number),
            _ => (1..).zip(ATTRIBUTE_FIELDS).find(|&(other, _)| other == code).map(|(_, number)| number),
        };
        content.iter().filter(|field| Some(field.number) != chosen).for_each(|&stray| rest.keep(stray));
        content.retain(|field| Some(field.number) == chosen);
        let value = match (reference, chosen) {
            (Some(name), _) => AttrValue::Reference { name: name.into_owned(), kind: code },
            (None, None) => AttrValue::Unknown,
            (None, Some(number)) => {
                rest.unusual_if(number, content.is_empty());
                self.content(number, &content).map_err(|error| match error {
                    Error::Limit(_) => error,
                    _ => error.at(format!("attribute `{name}`")),
                })?
            }
        };
        match declared {
            Some(field) if value.type_code() == 0 => rest.keep(field),
            _ => rest.unusual_if(attribute::TYPE, code == 0),
        }
        Ok((name, Attribute { value, notes: rest.into_notes() }))
    }

    /// Reads the occurrences of the one field that holds the attribute's content.
    fn content(&mut self, number: u32, fields: &[Field<'a>]) -> Result<AttrValue> {
        let (last, each, source) = (fields.last().copied(), fields.iter().copied(), self.source);
        let string = |field: Field| -> Result<Bytes> { Ok(source.slice_ref(field.bytes()?)) };
        Ok(match number {
            attribute::F => AttrValue::Float(last.map_or(Ok(0.0), Field::float)?),
            attribute::I => AttrValue::Int(last.map_or(Ok(0), Field::int)?),
            attribute::S => AttrValue::String(last.map_or(Ok(Bytes::new()), string)?),
            attribute::FLOATS => {
                let runs = each.map(|field| field.fixed(4)).collect::<Result<Vec<_>>>()?;
                AttrValue::Floats(runs.concat().chunks(4).map(bytemuck::pod_read_unaligned).collect())
            }
            attribute::INTS => {
                let mut ints = Vec::with_capacity(fields.len());
                fields.iter().try_for_each(|field| field.ints(&mut ints))?;
                AttrValue::Ints(ints)
            }
            attribute::STRINGS => AttrValue::Strings(each.map(string).collect::<Result<_>>()?),
            attribute::TENSORS => AttrValue::Tensors(each.map(|f| self.named_tensor(f)).collect::<Result<_>>()?),
            attribute::GRAPHS => AttrValue::Graphs(each.map(|f| self.subgraph(f)).collect::<Result<_>>()?),
            attribute::SPARSE_TENSORS => {
                AttrValue::SparseTensors(each.map(|f| self.sparse_tensor(f)).collect::<Result<_>>()?)
            }
            attribute::TYPE_PROTOS => AttrValue::Types(each.map(|f| self.ty(f, 1)).collect::<Result<_>>()?),
            _ => {
                let mut only = None;
                fields.iter().try_for_each(|field| field.once(&mut only))?;
                match (number, only) {
                    (_, None) => AttrValue::Unknown,
                    (attribute::T, Some(field)) => AttrValue::Tensor(Box::new(self.named_tensor(field)?)),
                    (attribute::G, Some(field)) => AttrValue::Graph(self.subgraph(field)?),
                    (attribute::TP, Some(field)) => AttrValue::Type(Box::new(self.ty(field, 1)?)),
                    (_, Some(field)) => AttrValue::SparseTensor(Box::new(self.sparse_tensor(field)?)),
                }
            }
        })
    }

    fn subgraph(&mut self, message: Field<'a>) -> Result<GraphId> {
        self.resolver.open_subgraph()?;
        self.graph(message)
    }
}
