//! Giving every value and node a name of its own before a file is written.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Model, Port};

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
    /// Renames values and nodes of the main graph and its subgraphs until no two share a name.
    ///
    /// Edits connect ids, but a file connects names, so a clash would rewire the graph. The model's
    /// inputs and outputs keep their names; among the rest, the older one does.
    pub fn make_names_unique(&mut self) {
        let (main, graphs) = (self.main(), self.nested_graphs(self.main()));
        let interface: FxHashSet<_> = self[main].inputs.iter().chain(&self[main].outputs).map(Port::value).collect();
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
