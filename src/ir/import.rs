//! Copying one model's graphs into another.

use rustc_hash::FxHashMap;

use super::{Function, GraphId, Model, NodeId, Operator, ValueId};

impl Model {
    /// Appends the main graph of `other` to this one's, and takes over its local functions.
    ///
    /// An input of `other` that `connected` lists reads a value of this model. The others become inputs here, and every
    /// output becomes an output. Names and opsets are left to the caller.
    pub(crate) fn import(&mut self, other: &Model, connected: FxHashMap<ValueId, ValueId>) {
        let mut importer = Importer { from: other, copies: connected };
        let main = self.main();
        importer.fill(self, other.main(), main);
        // Quantization annotations are among these fields.
        let opaque = [self[main].notes.opaque(), other[other.main()].notes.opaque()].concat();
        self[main].notes.set_opaque(opaque);
        for function in &other.functions {
            let (signature, body) = (importer.operator(self, &function.signature), importer.graph(self, function.body));
            self.functions.push(Function { signature, body, ..function.clone() });
        }
        self.sources.data.extend(other.sources.data.iter().cloned());
        self.header.has_raw_names |= other.header.has_raw_names;
    }

    /// Gives a local function another name, and its calls with it.
    pub(crate) fn rename_function(&mut self, position: usize, op_type: &str) {
        let is_call = |node: &NodeId| self.functions.position(self[*node].op()) == Some(position);
        for call in self.all_nodes().into_iter().filter(is_call).collect::<Vec<_>>() {
            op_type.clone_into(&mut self[call].op.op_type);
        }
        op_type.clone_into(&mut self.functions[position].signature.op_type);
    }
}

struct Importer<'a> {
    from: &'a Model,
    copies: FxHashMap<ValueId, ValueId>,
}

impl Importer<'_> {
    fn graph(&mut self, model: &mut Model, graph: GraphId) -> GraphId {
        let copy = model.add_graph();
        (model[copy].name, model[copy].notes) = (self.from[graph].name.clone(), self.from[graph].notes.clone());
        self.fill(model, graph, copy);
        copy
    }

    fn fill(&mut self, model: &mut Model, graph: GraphId, into: GraphId) {
        let from = self.from;
        for port in from[graph].inputs() {
            if !self.copies.contains_key(&port.value) {
                let input = self.value(model, port.value, into);
                model.add_input(input, port.info.clone());
            }
        }
        for constant in from.initializers(graph) {
            if !self.copies.contains_key(&constant) {
                self.value(model, constant, into);
            }
        }
        for node in from.nodes(graph).map(|node| &from[node]) {
            let op = self.operator(model, &node.op);
            let inputs = node.inputs.iter().map(|input| input.map(|value| self.copies[&value])).collect();
            let outputs =
                node.outputs.iter().map(|output| output.map(|value| self.value(model, value, into))).collect();
            let copy = model.append_node(into, op, inputs, outputs);
            (model[copy].name, model[copy].notes) = (node.name.clone(), node.notes.clone());
        }
        for port in from[graph].outputs() {
            model.add_output(into, self.copies[&port.value], port.info.clone());
        }
        model[into].value_info.extend(from[graph].value_info.iter().cloned());
    }

    fn value(&mut self, model: &mut Model, value: ValueId, into: GraphId) -> ValueId {
        let copy = model.add_value(into, self.from[value].name.clone());
        if let Some(initializer) = self.from[value].initializer() {
            model.set_initializer(copy, initializer.clone());
        }
        self.copies.insert(value, copy);
        copy
    }

    fn operator(&mut self, model: &mut Model, op: &Operator) -> Operator {
        let mut copy = op.clone();
        for (name, attribute) in op.attributes.iter().filter(|(_, attribute)| !attribute.value.graphs().is_empty()) {
            let mut attribute = attribute.clone();
            attribute.value.graphs_mut().iter_mut().for_each(|graph| *graph = self.graph(model, *graph));
            copy.attributes.insert(name.to_owned(), attribute);
        }
        copy
    }
}
