//! Giving every value and node a name of its own before a file is written.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{GraphId, Model, Port, ValueId};

#[derive(Default)]
struct Namespace {
    taken: FxHashSet<String>,
    last_suffix: FxHashMap<String, usize>,
}

impl Namespace {
    /// Takes a name as it is, unless it is taken.
    fn claim(&mut self, name: &str) -> bool {
        !self.taken.contains(name) && self.taken.insert(name.to_owned())
    }

    /// Takes the name with the next free suffix.
    fn vary(&mut self, name: &str) -> String {
        let suffix = self.last_suffix.entry(name.to_owned()).or_default();
        loop {
            *suffix += 1;
            let candidate = format!("{name}_{suffix}");
            if self.taken.insert(candidate.clone()) {
                return candidate;
            }
        }
    }
}

impl Model {
    /// The model as it is if its names lead to the right values, else a copy with unique names.
    pub(crate) fn with_sound_names(&self) -> Cow<'_, Model> {
        let mut model = Cow::Borrowed(self);
        if !self.roots().all(|root| self.names_are_sound(root, &mut Vec::new())) {
            model.to_mut().make_names_unique();
        }
        model
    }

    /// Whether a graph's values have distinct names, none of which hides an outer value that is read inside.
    fn names_are_sound<'a>(&'a self, graph: GraphId, scopes: &mut Vec<(GraphId, FxHashSet<&'a str>)>) -> bool {
        let mut names = FxHashSet::default();
        names.reserve(self.values(graph).count());
        if !self.values(graph).all(|value| !self[value].name.is_empty() && names.insert(self[value].name.as_str())) {
            return false;
        }
        scopes.push((graph, names));
        let is_visible = |value: ValueId| {
            let mut between = scopes.iter().rev().take_while(|(scope, _)| *scope != self[value].graph);
            !between.any(|(_, names)| names.contains(self[value].name.as_str()))
        };
        let read = self.nodes(graph).flat_map(|node| self[node].inputs.iter().flatten().copied());
        let mut subgraphs = self.nodes(graph).flat_map(|node| self[node].op.attributes.graphs());
        let is_sound = (scopes.len() == 1 || read.chain(self[graph].outputs.iter().map(Port::value)).all(is_visible))
            && subgraphs.all(|subgraph| self.names_are_sound(subgraph, scopes));
        scopes.pop();
        is_sound
    }

    /// Renames values and nodes until no two share a name within the main graph or a function, subgraphs included.
    ///
    /// Edits connect ids, but a file connects names, so a clash would rewire the graph. The model's
    /// inputs and outputs keep their names; among the rest, the older one does.
    pub fn make_names_unique(&mut self) {
        for root in self.roots().collect::<Vec<_>>() {
            self.make_names_unique_in(root);
        }
    }

    fn make_names_unique_in(&mut self, root: GraphId) {
        let graphs = self.nested_graphs(root);
        let interface: FxHashSet<_> = self[root].inputs.iter().chain(&self[root].outputs).map(Port::value).collect();
        let mut values: Vec<_> = graphs.iter().flat_map(|&graph| self.values(graph)).collect();
        values.sort_unstable_by_key(|value| (!interface.contains(value), *value));
        let mut names = Namespace::default();
        values.retain(|&value| self[value].name.is_empty() || !names.claim(&self[value].name));
        for value in values {
            self[value].name = names.vary(&self[value].name);
        }

        // Node names are optional, but ONNX Runtime refuses two alike in one graph.
        for graph in graphs {
            let mut nodes: Vec<_> = self.nodes(graph).filter(|&node| !self[node].name.is_empty()).collect();
            nodes.sort_unstable();
            let mut names = Namespace::default();
            nodes.retain(|&node| !names.claim(&self[node].name));
            for node in nodes {
                self[node].name = names.vary(&self[node].name);
            }
        }
    }
}
