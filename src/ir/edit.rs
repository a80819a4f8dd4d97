//! Building and editing graphs. Each edit keeps producers and uses in step.

use smallvec::smallvec;

use super::{
    AttrValue, Def, Graph, GraphId, Initializer, Model, Node, NodeId, Notes, Operator, Port, Use, Value, ValueId,
    ValueInfo, ValueList,
};

impl Model {
    /// Adds an empty graph, to become a node's attribute or a function's body.
    pub(crate) fn add_graph(&mut self) -> GraphId {
        self.graphs.push(Graph::default());
        GraphId::new(self.graphs.len() - 1)
    }

    /// Adds a value that is still to be defined, as an input, an initializer or a node's output.
    pub fn add_value(&mut self, graph: GraphId, name: impl Into<String>) -> ValueId {
        self.values.push(Value { name: name.into(), graph, def: Def::None, uses: smallvec![], initializer: None });
        ValueId::new(self.values.len() - 1)
    }

    /// Makes a value the last input of its graph. If it has an initializer, that becomes its default.
    pub fn add_input(&mut self, value: ValueId, info: ValueInfo) {
        self[value].def = Def::Input;
        let graph = self[value].graph;
        self[graph].inputs.push(Port { value, info });
    }

    /// Makes a value the last output of a graph.
    pub fn add_output(&mut self, graph: GraphId, value: ValueId, info: ValueInfo) {
        let slot = self[graph].outputs.len() as u32;
        self[graph].outputs.push(Port { value, info });
        self[value].uses.push(Use::Output(graph, slot));
    }

    /// Stores a value's content: a default if the value is an input, else a constant.
    pub fn set_initializer(&mut self, value: ValueId, initializer: impl Into<Initializer>) {
        if self[value].initializer.replace(Box::new(initializer.into())).is_none() {
            let graph = self[value].graph;
            self[graph].initializers.push(value);
        }
        if self[value].def == Def::None {
            self[value].def = Def::Initializer;
        }
    }

    /// Adds a named constant.
    pub fn add_constant(&mut self, graph: GraphId, name: impl Into<String>, data: impl Into<Initializer>) -> ValueId {
        let value = self.add_value(graph, name);
        self.set_initializer(value, data);
        value
    }

    /// Adds a node at the end of a graph, defining `outputs` and adopting the operator's subgraphs.
    pub fn append_node(&mut self, graph: GraphId, op: Operator, inputs: ValueList, outputs: ValueList) -> NodeId {
        let node = self.create_node(graph, op, inputs, outputs);
        self.link(node, None);
        node
    }

    /// As [`Model::append_node`], but just before another node.
    pub fn insert_node(&mut self, before: NodeId, op: Operator, inputs: ValueList, outputs: ValueList) -> NodeId {
        let node = self.create_node(self[before].graph, op, inputs, outputs);
        self.link(node, Some(before));
        node
    }

    fn create_node(&mut self, graph: GraphId, op: Operator, inputs: ValueList, outputs: ValueList) -> NodeId {
        let node = NodeId::new(self.nodes.len());
        for subgraph in op.attributes.graphs() {
            self[subgraph].parent = Some(node);
        }
        for (slot, output) in outputs.iter().enumerate() {
            if let Some(output) = *output {
                self[output].def = Def::Node(node, slot as u32);
            }
        }
        let use_positions = (0..)
            .zip(&inputs)
            .map(|(slot, input)| input.map_or(0, |v| self.add_use(v, Use::Node(node, slot))))
            .collect();
        self.nodes.push(Node {
            name: String::new(),
            notes: Notes::default(),
            op,
            inputs,
            use_positions,
            outputs,
            graph,
            previous: None,
            next: None,
            order: 0,
            removed: false,
        });
        node
    }

    fn add_use(&mut self, value: ValueId, reader: Use) -> u32 {
        self[value].uses.push(reader);
        self[value].uses.len() as u32 - 1
    }

    fn remove_use(&mut self, value: ValueId, reader: Use) {
        let position = match reader {
            Use::Node(node, slot) => Some(self[node].use_positions[slot as usize] as usize),
            Use::Output(..) => self[value].uses.iter().rposition(|&other| other == reader),
        };
        let Some(position) = position else { return };
        self[value].uses.swap_remove(position);
        if let Some(&Use::Node(moved, slot)) = self[value].uses.get(position) {
            self[moved].use_positions[slot as usize] = position as u32;
        }
    }

    /// Points one existing use at another value.
    pub fn redirect(&mut self, reader: Use, new: ValueId) {
        let old = match reader {
            Use::Node(node, slot) => self[node].inputs[slot as usize].replace(new),
            Use::Output(graph, slot) => Some(std::mem::replace(&mut self[graph].outputs[slot as usize].value, new)),
        };
        if let Some(old) = old {
            self.remove_use(old, reader);
        }
        let position = self.add_use(new, reader);
        if let Use::Node(node, slot) = reader {
            self[node].use_positions[slot as usize] = position;
        }
    }

    /// Takes a node and its subgraphs out of the model. Nothing may still read its outputs afterwards.
    pub fn remove_node(&mut self, node: NodeId) {
        for subgraph in self[node].op.attributes.graphs().collect::<Vec<_>>() {
            self.clear_graph(subgraph);
        }
        for (slot, input) in (0..).zip(self[node].inputs.clone()) {
            if let Some(input) = input {
                self.remove_use(input, Use::Node(node, slot));
            }
        }
        for output in self[node].outputs.clone().into_iter().flatten() {
            self[output].def = Def::None;
        }
        self.unlink(node);
        self[node].removed = true;
    }

    /// Removes everything in a graph, and with that its uses of outer values.
    pub(crate) fn clear_graph(&mut self, graph: GraphId) {
        self.clear_outputs(graph);
        while let Some(node) = self[graph].last {
            self.remove_node(node);
        }
        for value in self.values(graph).collect::<Vec<_>>() {
            (self[value].def, self[value].initializer) = (Def::None, None);
        }
        self[graph].inputs.clear();
    }

    /// Leaves a graph without outputs.
    pub fn clear_outputs(&mut self, graph: GraphId) {
        for (slot, port) in (0..).zip(std::mem::take(&mut self[graph].outputs)) {
            self.remove_use(port.value, Use::Output(graph, slot));
        }
    }

    /// Removes the inputs, with their defaults, that `keep` turns down. Nothing may still read them.
    pub fn retain_inputs(&mut self, graph: GraphId, keep: impl Fn(ValueId) -> bool) {
        for port in self[graph].inputs.extract_if(.., |port| !keep(port.value)).collect::<Vec<_>>() {
            (self[port.value].def, self[port.value].initializer) = (Def::None, None);
        }
    }

    /// Sets an attribute that holds no subgraph.
    pub(crate) fn set_attribute(&mut self, node: NodeId, name: &str, value: impl Into<AttrValue>) {
        let value = value.into();
        debug_assert!(value.graphs().is_empty());
        self[node].op.attributes.set(name, value);
    }

    /// Visits the notes of one graph, and of its declarations, weights, nodes and attributes.
    pub(crate) fn edit_notes(&mut self, graph: GraphId, mut edit: impl FnMut(&mut Notes)) {
        edit(&mut self[graph].notes);
        self[graph].infos_mut().for_each(|info| edit(&mut info.notes));
        for value in self.initializers(graph).collect::<Vec<_>>() {
            if let Some(Initializer::Dense(stored)) = self[value].initializer.as_deref_mut() {
                edit(&mut stored.notes);
            }
        }
        for node in self.nodes(graph).collect::<Vec<_>>() {
            edit(&mut self[node].notes);
            self[node].op.attributes.notes_mut().for_each(&mut edit);
        }
    }

    /// Drops a constant that nothing reads, and frees its data.
    pub fn remove_constant(&mut self, value: ValueId) {
        debug_assert!(self[value].def == Def::Initializer && self[value].uses.is_empty());
        (self[value].def, self[value].initializer) = (Def::None, None);
    }

    /// Moves a constant out to an enclosing graph.
    pub(crate) fn hoist_constant(&mut self, value: ValueId, to: GraphId) {
        debug_assert_eq!(self[value].def, Def::Initializer);
        if std::mem::replace(&mut self[value].graph, to) != to {
            self[to].initializers.push(value);
        }
    }

    /// Turns the main graph's inputs that have a default into constants, and returns their old ports.
    pub fn freeze_defaults(&mut self) -> Vec<Port> {
        let main = self.main();
        let (frozen, required): (Vec<Port>, _) =
            std::mem::take(&mut self[main].inputs).into_iter().partition(|port| self[port.value].initializer.is_some());
        self[main].inputs = required;
        for port in &frozen {
            self[port.value].def = Def::Initializer;
        }
        frozen
    }
}
