//! Reading the messages that give a model its structure: the model, functions, graphs and nodes.

mod annotations;
mod attribute;
mod tensor;
mod types;
mod wire;

use std::borrow::Cow;
use std::cell::Cell;

use bytes::Bytes;
use indexmap::IndexSet;
use smallvec::SmallVec;

use super::schema::{entry, function, graph, model, node, opset};
use crate::error::{Context, Error, Result, ensure, invalid};
use crate::ir::{
    Attributes, DataFiles, Function, GraphId, Header, Initializer, Model, Operator, Opsets, Resolver, ValueInfo,
};
use crate::support::raw_names;
use crate::tensor::Tensor;
pub(crate) use annotations::{Annotation, annotated_values, drop_stale_annotations};
use wire::{Field, Fields, Rest};

/// The newest IR version whose fields this reader knows.
const NEWEST_IR_VERSION: i64 = 14;

struct Reader<'a> {
    source: &'a Bytes,
    data_files: &'a mut dyn DataFiles,
    resolver: Resolver<'a>,
    warnings: IndexSet<String>,
    has_raw_names: Cell<bool>,
}

/// Reads a model, and says what could not be kept.
pub(crate) fn decode_with(source: &Bytes, data_files: &mut dyn DataFiles) -> Result<(Model, Vec<String>)> {
    let mut reader = Reader::new(source, data_files);
    reader.model()?;
    Ok((reader.resolver.finish()?, reader.warnings.into_iter().collect()))
}

/// Reads a lone `TensorProto`, with its name.
pub(crate) fn decode_tensor(source: &Bytes, data_files: &mut dyn DataFiles) -> Result<(Option<String>, Tensor)> {
    let (name, stored) = Reader::new(source, data_files).tensor(Fields(source))?;
    Ok((name.map(Cow::into_owned), stored.tensor))
}

impl<'a> Reader<'a> {
    fn new(source: &'a Bytes, data_files: &'a mut dyn DataFiles) -> Reader<'a> {
        Reader {
            source,
            data_files,
            resolver: Resolver::new(),
            warnings: IndexSet::new(),
            has_raw_names: Cell::new(false),
        }
    }

    fn text<'f>(&self, field: Field<'f>) -> Result<Cow<'f, str>> {
        let bytes = field.bytes()?;
        Ok(raw_names::plain(bytes).map(Cow::from).unwrap_or_else(|| {
            self.has_raw_names.set(true);
            raw_names::from_bytes(bytes).into()
        }))
    }

    /// A key and a value, if the message holds just those two.
    fn entry(&self, message: Field) -> Option<(String, String)> {
        let mut fields = message.fields().ok()?;
        let mut text = |number| self.text(fields.next().ok()?.filter(|field| field.number == number)?).ok();
        let (key, value) = (text(entry::KEY)?, text(entry::VALUE)?);
        fields.0.is_empty().then(|| (key.into_owned(), value.into_owned()))
    }

    /// Reads a string that the writer leaves out when it is empty.
    fn label(&self, field: Field<'a>, rest: &mut Rest) -> Result<Cow<'a, str>> {
        self.text(field).inspect(|text| rest.unusual_if(field.number, text.is_empty()))
    }

    /// Warns of a field that the IR has no place for.
    fn drop_field(&mut self, field: Field, message: &str) {
        const MOST: usize = 20;
        if self.warnings.len() < MOST {
            self.warnings.insert(format!("unknown field {} of {message} is not kept", field.number));
        }
    }

    fn model(&mut self) -> Result<()> {
        ensure!(!self.source.is_empty(), "the file is empty");
        let (mut header, mut rest) = (Header::default(), Rest::default());
        let (mut main, mut functions) = (None, Vec::new());
        let mut fields = Fields(self.source);
        while let Some(field) = fields.next()? {
            match field.number {
                model::IR_VERSION => {
                    header.ir_version = field.int()?;
                    rest.unusual_if(model::IR_VERSION, header.ir_version == 0);
                }
                model::PRODUCER_NAME => header.producer_name = Some(self.text(field)?.into_owned()),
                model::PRODUCER_VERSION => header.producer_version = Some(self.text(field)?.into_owned()),
                model::DOMAIN => header.domain = Some(self.text(field)?.into_owned()),
                model::MODEL_VERSION => header.model_version = Some(field.int()?),
                model::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                model::GRAPH => field.once(&mut main)?,
                model::OPSET_IMPORT => self.opset(field, &mut header.opsets)?,
                model::METADATA_PROPS => rest.metadata(field, self.entry(field)),
                model::FUNCTIONS => functions.push(field.fields()?),
                _ => rest.keep(field),
            }
        }
        self.graph(main.ok_or_else(|| invalid!("there is no graph: the file is truncated, or not an ONNX model"))?)?;
        functions.into_iter().try_for_each(|fields| self.function(fields))?;
        header.check_imports().map_err(|why| invalid!("{why}: the file may be truncated"))?;
        if header.ir_version > NEWEST_IR_VERSION {
            let version = header.ir_version;
            self.warnings
                .insert(format!("IR version {version} is newer than {NEWEST_IR_VERSION}: new fields are unread"));
        }
        (header.notes, header.has_raw_names) = (rest.into_notes(), self.has_raw_names.get());
        self.resolver.model.header = header;
        Ok(())
    }

    fn opset(&mut self, message: Field, opsets: &mut Opsets) -> Result<()> {
        let (mut domain, mut version) = (None, 0);
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                opset::DOMAIN => domain = Some(self.text(field)?.into_owned()),
                opset::VERSION => version = field.int()?,
                _ => self.drop_field(field, "an opset import"),
            }
        }
        opsets.entries.push((domain, version));
        Ok(())
    }

    /// Reads into the graph that is open, and closes it.
    fn graph(&mut self, message: Field<'a>) -> Result<GraphId> {
        let (id, mut rest) = (self.resolver.graph(), Rest::default());
        // Nodes come first in the file, but may read what comes after them.
        let (mut nodes, mut outputs) = (Vec::new(), Vec::new());
        let mut fields = message.fields()?;
        while let Some(field) = fields.next()? {
            match field.number {
                graph::NODE => nodes.push(field.fields()?),
                graph::NAME => self.resolver.model[id].name = self.label(field, &mut rest)?.into_owned(),
                graph::INITIALIZER => {
                    let (name, stored) = self.tensor(field.fields()?)?;
                    self.resolver.initializer(name.unwrap_or_default(), Initializer::Dense(stored))?;
                }
                graph::SPARSE_INITIALIZER => {
                    let mut sparse = self.sparse_tensor(field)?;
                    let name = sparse.values.name.take().unwrap_or_default();
                    self.resolver.initializer(name.into(), Initializer::Sparse(Box::new(sparse)))?;
                }
                graph::INPUT => {
                    let (name, info) = self.value_info(field)?;
                    self.resolver.input(name, info)?;
                }
                graph::OUTPUT => outputs.push(self.value_info(field)?),
                graph::VALUE_INFO => self.declare(field)?,
                graph::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                graph::METADATA_PROPS => rest.metadata(field, self.entry(field)),
                _ => rest.keep(field),
            }
        }
        self.body(nodes, outputs, rest)
    }

    fn declare(&mut self, message: Field<'a>) -> Result<()> {
        let ((name, info), graph) = (self.value_info(message)?, self.resolver.graph());
        self.resolver.model[graph].value_info.push((name.into_owned(), info));
        Ok(())
    }

    fn body(&mut self, nodes: Vec<Fields<'a>>, outputs: Vec<(Cow<'a, str>, ValueInfo)>, rest: Rest) -> Result<GraphId> {
        self.resolver.reserve(nodes.len());
        for node in nodes {
            self.node(node)?;
        }
        for (name, info) in outputs {
            self.resolver.output(name, info)?;
        }
        let graph = self.resolver.close()?;
        self.resolver.model[graph].notes = rest.into_notes();
        Ok(graph)
    }

    fn function(&mut self, mut fields: Fields<'a>) -> Result<()> {
        self.resolver.open_function();
        let (mut signature, mut opsets, mut rest) = (Operator::default(), Opsets::default(), Rest::default());
        let (mut parameters, mut defaults, mut nodes, mut outputs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        while let Some(field) = fields.next()? {
            match field.number {
                function::NAME => signature.op_type = self.label(field, &mut rest)?.into_owned(),
                function::DOMAIN => signature.domain = self.label(field, &mut rest)?.into_owned(),
                function::OVERLOAD => signature.overload = self.label(field, &mut rest)?.into_owned(),
                function::INPUT => self.resolver.input(self.text(field)?, ValueInfo::default())?,
                function::OUTPUT => outputs.push((self.text(field)?, ValueInfo::default())),
                function::ATTRIBUTE => parameters.push(self.text(field)?.into_owned()),
                function::ATTRIBUTE_PROTO => defaults.push(field),
                function::NODE => nodes.push(field.fields()?),
                function::OPSET_IMPORT => self.opset(field, &mut opsets)?,
                function::VALUE_INFO => self.declare(field)?,
                function::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                function::METADATA_PROPS => rest.metadata(field, self.entry(field)),
                _ => rest.keep(field),
            }
        }
        let place = format!("function `{signature}`");
        signature.attributes = self.attributes(&defaults).context(|| &place)?;
        let body = self.body(nodes, outputs, rest).context(|| &place)?;
        self.resolver.model.functions.push(Function { signature, parameters, opsets, body });
        Ok(())
    }

    fn node(&mut self, mut fields: Fields<'a>) -> Result<()> {
        let (mut name, mut op, mut rest) = (Cow::from(""), Operator::default(), Rest::default());
        let (mut inputs, mut outputs) = (SmallVec::<[_; 4]>::new(), SmallVec::<[_; 4]>::new());
        let mut attributes = SmallVec::<[Field; 8]>::new();
        while let Some(field) = fields.next()? {
            match field.number {
                node::INPUT => inputs.push(self.text(field)?),
                node::OUTPUT => outputs.push(self.text(field)?),
                node::NAME => name = self.label(field, &mut rest)?,
                node::OP_TYPE => op.op_type = self.text(field)?.into_owned(),
                node::DOMAIN => op.domain = self.label(field, &mut rest)?.into_owned(),
                node::OVERLOAD => op.overload = self.label(field, &mut rest)?.into_owned(),
                node::ATTRIBUTE => attributes.push(field),
                node::DOC_STRING => rest.doc = Some(self.text(field)?.into_owned()),
                node::METADATA_PROPS => rest.metadata(field, self.entry(field)),
                _ => rest.keep(field),
            }
        }
        op.attributes = self.attributes(&attributes).map_err(|error| match error {
            // Naming every enclosing node would bury the cause.
            Error::Limit(_) => error,
            _ => error.at(format!("{} `{}`", op.op_type, outputs.first().filter(|_| name.is_empty()).unwrap_or(&name))),
        })?;
        let node = self.resolver.node(&name, op, inputs, outputs)?;
        self.resolver.model[node].notes = rest.into_notes();
        Ok(())
    }

    fn attributes(&mut self, messages: &[Field<'a>]) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        for &message in messages {
            let (name, attribute) = self.attribute(message)?;
            ensure!(attributes.insert(name.to_string(), attribute).is_none(), "attribute `{name}` is given twice");
        }
        Ok(attributes)
    }
}
