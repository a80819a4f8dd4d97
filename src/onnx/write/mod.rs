//! Writing the messages that give a model its structure. Fields go out in the order of their numbers, as
//! protobuf's own libraries write them.

mod tensor;
mod types;
mod wire;

use rustc_hash::FxHashMap;

pub(crate) use tensor::Placement;
pub(crate) use wire::Encoded;

use super::schema::{attribute, entry, function, graph, model, node, opset};
use crate::ir::{AttrValue, Attribute, Function, GraphId, Initializer, Model, NodeId, Notes, Opsets, ValueId};

struct Writer<'a> {
    model: &'a Model,
    placement: Placement<'a>,
    out: Encoded,
    data: Encoded,
    /// The offset in `data` of each payload, by address and length, so that tied weights stay tied.
    offsets: FxHashMap<(*const u8, usize), u64>,
}

/// The content of a model's file, and that of its data file, which is empty if it needs none.
pub(crate) fn encode_with(model: &Model, placement: Placement) -> (Encoded, Encoded) {
    let (out, data, offsets) = Default::default();
    let mut writer = Writer { model, placement, out, data, offsets };
    writer.out.has_raw_names = model.header.has_raw_names;
    writer.model();
    (writer.out, writer.data)
}

impl<'a> Writer<'a> {
    fn message(&mut self, number: u32, content: impl FnOnce(&mut Self)) {
        let opened = self.out.open(number);
        content(self);
        self.out.close(opened);
    }

    /// Writes a string unless it is empty and the file left it out.
    fn label(&mut self, number: u32, text: &str, notes: &Notes) {
        if !text.is_empty() || notes.is_unusual(number) {
            self.out.text(number, text);
        }
    }

    fn entry(&mut self, number: u32, key: &str, value: &str) {
        self.message(number, |w| {
            w.out.text(entry::KEY, key);
            w.out.text(entry::VALUE, value);
        });
    }

    /// Writes the metadata, then the fields that were not interpreted.
    fn trailer(&mut self, metadata: u32, notes: &Notes) {
        notes.metadata().iter().for_each(|(key, value)| self.entry(metadata, key, value));
        self.out.verbatim(notes.opaque());
    }

    fn name(&self, value: Option<ValueId>) -> &'a str {
        value.map_or("", |value| &self.model[value].name)
    }

    fn model(&mut self) {
        let (source, header) = (self.model, &self.model.header);
        if header.ir_version != 0 || header.notes.is_unusual(model::IR_VERSION) {
            self.out.int(model::IR_VERSION, header.ir_version);
        }
        self.out.optional_text(model::PRODUCER_NAME, header.producer_name.as_deref());
        self.out.optional_text(model::PRODUCER_VERSION, header.producer_version.as_deref());
        self.out.optional_text(model::DOMAIN, header.domain.as_deref());
        if let Some(version) = header.model_version {
            self.out.int(model::MODEL_VERSION, version);
        }
        self.out.optional_text(model::DOC_STRING, header.notes.doc());
        self.graph(model::GRAPH, source.main());
        self.opsets(model::OPSET_IMPORT, &header.opsets);
        self.trailer(model::METADATA_PROPS, &header.notes);
        source.functions.iter().for_each(|function| self.message(model::FUNCTIONS, |w| w.function(function)));
    }

    fn opsets(&mut self, number: u32, opsets: &Opsets) {
        for (domain, version) in &opsets.entries {
            self.message(number, |w| {
                w.out.optional_text(opset::DOMAIN, domain.as_deref());
                w.out.int(opset::VERSION, *version);
            });
        }
    }

    fn graph(&mut self, number: u32, id: GraphId) {
        let (model, graph) = (self.model, &self.model[id]);
        let initializers = || model.initializers(id).map(|value| (&model[value].name, model[value].initializer()));
        let opened = self.out.open(number);
        model.nodes(id).for_each(|node| self.node(graph::NODE, node));
        self.label(graph::NAME, &graph.name, &graph.notes);
        for (name, content) in initializers() {
            if let Some(Initializer::Dense(stored)) = content {
                self.tensor(graph::INITIALIZER, stored, Some(name));
            }
        }
        self.out.optional_text(graph::DOC_STRING, graph.notes.doc());
        for (number, ports) in [(graph::INPUT, graph.inputs()), (graph::OUTPUT, graph.outputs())] {
            ports.iter().for_each(|port| self.value_info(number, &model[port.value()].name, &port.info));
        }
        graph.value_info.iter().for_each(|(name, info)| self.value_info(graph::VALUE_INFO, name, info));
        for (name, content) in initializers() {
            if let Some(Initializer::Sparse(sparse)) = content {
                self.sparse_tensor(graph::SPARSE_INITIALIZER, sparse, Some(name));
            }
        }
        self.trailer(graph::METADATA_PROPS, &graph.notes);
        self.out.close(opened);
    }

    fn function(&mut self, function: &Function) {
        let (model, signature, body) = (self.model, &function.signature, &self.model[function.body]);
        self.label(function::NAME, &signature.op_type, &body.notes);
        for (number, ports) in [(function::INPUT, body.inputs()), (function::OUTPUT, body.outputs())] {
            ports.iter().for_each(|port| self.out.text(number, &model[port.value()].name));
        }
        function.parameters.iter().for_each(|name| self.out.text(function::ATTRIBUTE, name));
        model.initializers(function.body).for_each(|value| self.constant_node(value));
        model.nodes(function.body).for_each(|node| self.node(function::NODE, node));
        self.out.optional_text(function::DOC_STRING, body.notes.doc());
        self.opsets(function::OPSET_IMPORT, &function.opsets);
        self.label(function::DOMAIN, &signature.domain, &body.notes);
        for (name, default) in signature.attributes.iter() {
            self.attribute(function::ATTRIBUTE_PROTO, name, default);
        }
        body.value_info.iter().for_each(|(name, info)| self.value_info(function::VALUE_INFO, name, info));
        self.label(function::OVERLOAD, &signature.overload, &body.notes);
        self.trailer(function::METADATA_PROPS, &body.notes);
    }

    /// A function has no initializers, so a constant that an edit put there becomes a node.
    fn constant_node(&mut self, value: ValueId) {
        let Some((name, content)) = self.model[value].initializer().map(Initializer::to_attribute) else { return };
        self.message(function::NODE, |w| {
            w.out.text(node::OUTPUT, w.name(Some(value)));
            w.out.text(node::OP_TYPE, "Constant");
            w.attribute(node::ATTRIBUTE, name, &content);
        });
    }

    fn node(&mut self, number: u32, id: NodeId) {
        let (node, op) = (&self.model[id], self.model[id].op());
        let opened = self.out.open(number);
        node.inputs().iter().for_each(|&input| self.out.text(node::INPUT, self.name(input)));
        node.outputs().iter().for_each(|&output| self.out.text(node::OUTPUT, self.name(output)));
        self.label(node::NAME, &node.name, &node.notes);
        self.out.text(node::OP_TYPE, &op.op_type);
        op.attributes.iter().for_each(|(name, attribute)| self.attribute(node::ATTRIBUTE, name, attribute));
        self.out.optional_text(node::DOC_STRING, node.notes.doc());
        self.label(node::DOMAIN, &op.domain, &node.notes);
        self.label(node::OVERLOAD, &op.overload, &node.notes);
        self.trailer(node::METADATA_PROPS, &node.notes);
        self.out.close(opened);
    }

    fn attribute(&mut self, number: u32, name: &str, Attribute { value, notes }: &Attribute) {
        let opened = self.out.open(number);
        self.out.text(attribute::NAME, name);
        self.attribute_content(value, notes);
        self.out.optional_text(attribute::DOC_STRING, notes.doc());
        if value.type_code() != 0 && !notes.is_unusual(attribute::TYPE) {
            self.out.int(attribute::TYPE, value.type_code().into());
        }
        if let AttrValue::Reference { name, .. } = value {
            self.out.text(attribute::REF_ATTR_NAME, name);
        }
        self.out.verbatim(notes.opaque());
        self.out.close(opened);
    }

    fn attribute_content(&mut self, value: &AttrValue, notes: &Notes) {
        match value {
            AttrValue::Float(value) if value.to_bits() == 0 && notes.is_unusual(attribute::F) => {}
            AttrValue::Int(0) if notes.is_unusual(attribute::I) => {}
            AttrValue::String(bytes) if bytes.is_empty() && notes.is_unusual(attribute::S) => {}
            AttrValue::Float(value) => self.out.float(attribute::F, *value),
            AttrValue::Int(value) => self.out.int(attribute::I, *value),
            AttrValue::String(bytes) => self.out.bytes(attribute::S, bytes),
            AttrValue::Tensor(stored) => self.tensor(attribute::T, stored, None),
            AttrValue::Graph(graph) => self.graph(attribute::G, *graph),
            AttrValue::SparseTensor(sparse) => self.sparse_tensor(attribute::SPARSE_TENSOR, sparse, None),
            AttrValue::Type(ty) => self.ty(attribute::TP, ty),
            AttrValue::Floats(list) => list.iter().for_each(|&value| self.out.float(attribute::FLOATS, value)),
            AttrValue::Ints(list) => list.iter().for_each(|&value| self.out.int(attribute::INTS, value)),
            AttrValue::Strings(list) => list.iter().for_each(|bytes| self.out.bytes(attribute::STRINGS, bytes)),
            AttrValue::Tensors(list) => list.iter().for_each(|stored| self.tensor(attribute::TENSORS, stored, None)),
            AttrValue::Graphs(list) => list.iter().for_each(|&graph| self.graph(attribute::GRAPHS, graph)),
            AttrValue::SparseTensors(list) => {
                list.iter().for_each(|sparse| self.sparse_tensor(attribute::SPARSE_TENSORS, sparse, None));
            }
            AttrValue::Types(list) => list.iter().for_each(|ty| self.ty(attribute::TYPE_PROTOS, ty)),
            AttrValue::Reference { .. } | AttrValue::Unknown => {}
        }
    }
}
