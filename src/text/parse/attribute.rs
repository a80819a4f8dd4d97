//! Parsing attributes, whose type follows from their value unless it is stated.

use bytes::Bytes;

use super::Parser;
use crate::error::{Result, invalid, unsupported};
use crate::ir::{AttrValue, Attribute, Attributes, GraphId, Notes, StoredTensor};
use crate::text::syntax::{attribute_type_code, starts_type};

impl<'a> Parser<'a> {
    /// `name = value`, `name: type = value` or `name: type = @reference`.
    pub(super) fn attribute(&mut self, attributes: &mut Attributes) -> Result<()> {
        let (start, name) = (self.at, self.at.name("an attribute's name")?);
        let mut stated = None;
        if self.at.eat(":") {
            if attribute_type_code(self.at.peek_word()).is_none() {
                return Err(self.at.expected("an attribute type, such as `int` or `floats`"));
            }
            stated = Some(self.at.word("")?);
        }
        self.at.expect("=")?;
        let value = if self.at.eat("@") {
            let name = self.at.name("the name of the function's attribute")?.into_owned();
            AttrValue::Reference { name, kind: stated.and_then(attribute_type_code).unwrap_or(0) }
        } else {
            let ty = stated.map_or_else(|| self.guess_type(), Ok)?;
            self.attribute_value(ty)?
        };
        if name.is_empty() {
            return Err(start.locate(invalid!("an attribute has no name")));
        }
        match attributes.insert(name.to_string(), Attribute { value, notes: Notes::default() }) {
            Some(_) => Err(start.locate(invalid!("attribute `{name}` is given twice"))),
            None => Ok(()),
        }
    }

    /// Looks ahead at a value to tell its type.
    fn guess_type(&mut self) -> Result<&'static str> {
        let start = self.at;
        let is_list = self.at.eat("[");
        let (one, many) = if !self.at.peek_number().is_empty() {
            // One number with a fraction makes a whole list floats.
            while is_list && self.at.sees_integer() && self.at.float::<f64>().is_ok() && self.at.eat(",") {}
            if self.at.sees_integer() || self.at.peek_number().is_empty() {
                ("int", "ints")
            } else {
                ("float", "floats")
            }
        } else if starts_type(self.at.peek_word()) {
            self.ty(1)?;
            let has_content = self.at.sees("{") || self.at.sees("=") || self.at.sees("[") || self.at.sees_name();
            if has_content { ("tensor", "tensors") } else { ("type_proto", "type_protos") }
        } else if self.at.sees("\"") {
            self.at.string()?;
            if self.at.sees("(") { ("graph", "graphs") } else { ("string", "strings") }
        } else if self.at.sees_name() {
            ("graph", "graphs")
        } else if is_list && self.at.sees("]") {
            return self.fail(invalid!("an empty list needs its type, as in `axes: ints = []`"));
        } else {
            return Err(self.at.expected("an attribute's value"));
        };
        self.at = start;
        Ok(if is_list { many } else { one })
    }

    fn attribute_value(&mut self, ty: &str) -> Result<AttrValue> {
        Ok(match ty {
            "float" => AttrValue::Float(self.at.float()?),
            "int" => AttrValue::Int(self.at.integer()?),
            "string" => AttrValue::String(self.byte_string()?),
            "tensor" => AttrValue::Tensor(Box::new(self.named_tensor()?)),
            "graph" => AttrValue::Graph(self.subgraph()?),
            "type_proto" => AttrValue::Type(Box::new(self.ty(1)?)),
            "floats" => AttrValue::Floats(self.list("[", "]", |p| p.at.float())?),
            "ints" => AttrValue::Ints(self.list("[", "]", |p| p.at.integer())?),
            "strings" => AttrValue::Strings(self.list("[", "]", Self::byte_string)?),
            "tensors" => AttrValue::Tensors(self.list("[", "]", Self::named_tensor)?),
            "graphs" => AttrValue::Graphs(self.list("[", "]", Self::subgraph)?),
            "type_protos" => AttrValue::Types(self.list("[", "]", |p| p.ty(1))?),
            "sparse_tensors" if self.at.eat("[") && self.at.eat("]") => AttrValue::SparseTensors(Vec::new()),
            _ => return self.fail(unsupported!("the text syntax has no form for a sparse tensor")),
        })
    }

    pub(super) fn byte_string(&mut self) -> Result<Bytes> {
        self.owned_string().map(Bytes::from)
    }

    /// `type name = content`, where the name and the `=` are optional.
    fn named_tensor(&mut self) -> Result<StoredTensor> {
        let (start, ty, name) = (self.at, self.ty(1)?, self.at.optional_name()?);
        self.at.eat("=");
        let stored = self.tensor(start, &name, Some(&ty))?;
        Ok(StoredTensor { name: (!name.is_empty()).then(|| name.into_owned()), ..stored })
    }

    fn subgraph(&mut self) -> Result<GraphId> {
        self.at.check(self.resolver.open_subgraph())?;
        self.graph()
    }
}
