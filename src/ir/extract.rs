//! Cutting a model down to a few of its nodes.

use rustc_hash::FxHashSet;

use super::{Def, Model, NodeId, ValueId, ValueInfo};

impl Model {
    /// A copy with only the given nodes of the main graph, and the given interface. Whatever else the nodes read
    /// must be an initializer. Ids stay as they are.
    pub(crate) fn extract(
        &self,
        nodes: &[NodeId],
        inputs: Vec<(ValueId, ValueInfo)>,
        outputs: Vec<(ValueId, ValueInfo)>,
    ) -> Model {
        let (mut part, main) = (self.clone(), self.main());
        part.clear_outputs(main);
        let kept: FxHashSet<_> = nodes.iter().collect();
        self.nodes(main).filter(|node| !kept.contains(node)).for_each(|node| part.remove_node(node));
        part.freeze_defaults();
        part[main].inputs.clear();
        part[main].value_info.clear();
        inputs.into_iter().for_each(|(value, info)| part.add_input(value, info));
        outputs.into_iter().for_each(|(value, info)| part.add_output(main, value, info));
        for value in self.initializers(main) {
            if part[value].def == Def::Initializer && part[value].uses.is_empty() {
                part.remove_constant(value);
            }
        }
        part
    }

    /// Drops the producer, the metadata and the names of nodes, none of which changes what the model computes.
    pub(crate) fn drop_labels(&mut self) {
        let (ir_version, opsets) = (self.header.ir_version, self.header.opsets.clone());
        self.header = super::Header { ir_version, opsets, ..Default::default() };
        self.nodes.iter_mut().for_each(|node| node.name.clear());
    }
}
