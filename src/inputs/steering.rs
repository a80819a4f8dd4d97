//! Finding the inputs whose values decide how much a model computes.

use rustc_hash::FxHashSet;

use crate::ir::{Model, ValueId};

/// The values whose elements flow into a size or a number of turns. Large ones there would exhaust the memory, as a
/// speech synthesizer's `length_scale` does.
pub(super) fn steering_values(model: &Model) -> FxHashSet<ValueId> {
    let mut pending = Vec::new();
    for node in model.nested_nodes(model.main()).into_iter().map(|node| &model[node]) {
        let slots: &[usize] = match node.op().op_type.as_str() {
            "Range" => &[0, 1, 2],
            "ConstantOfShape" | "HannWindow" | "HammingWindow" | "BlackmanWindow" => &[0],
            "Expand" | "Tile" | "Pad" | "OneHot" | "Upsample" | "CenterCropPad" | "AffineGrid" | "DFT" => &[1],
            "Resize" => &[1, 2, 3],
            "Loop" => &[0, 1],
            _ => continue,
        };
        pending.extend(slots.iter().filter_map(|&slot| node.input(slot)));
        let conditions = node.op().attributes.graphs().filter_map(|body| model[body].outputs().first());
        pending.extend(conditions.map(|port| port.value()));
    }
    let mut steering = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if !steering.insert(value) {
            continue;
        }
        let is_stored = model[value].initializer().is_some();
        let Some(source) = model[value].producer().or(model[model[value].graph()].parent().filter(|_| !is_stored))
        else {
            continue;
        };
        let op = model[source].op();
        // A condition only chooses among the branches' values.
        if !(op.is("Shape") || op.is("Size") || op.is("If")) {
            pending.extend(model[source].inputs().iter().flatten());
        }
        pending.extend(op.attributes.graphs().flat_map(|body| model[body].outputs()).map(|port| port.value()));
    }
    steering
}
