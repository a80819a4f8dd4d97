//! Finding the inputs whose values decide how much a model computes.

use rustc_hash::FxHashSet;

use crate::infer;
use crate::ir::{Model, ValueId};
use crate::ops::Role;

/// The values whose elements flow into a size or a number of turns. Large ones there would exhaust the memory, as a
/// speech synthesizer's `length_scale` does.
pub(super) fn steering_values(model: &Model) -> FxHashSet<ValueId> {
    let mut pending = Vec::new();
    for node in model.nested_nodes(model.main()) {
        let (Some(op), node) = (infer::entry(model, node), &model[node]) else { continue };
        let slots = (0..node.inputs().len()).filter(|&slot| op.role(slot).steers_sizes());
        pending.extend(slots.filter_map(|slot| node.input(slot)));
        let bodies = node.op().attributes.graphs().filter(|_| node.op().is("Loop"));
        let conditions = bodies.filter_map(|body| model[body].outputs().first());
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
        let only_measures = infer::entry(model, source).is_some_and(|entry| matches!(entry.role(0), Role::Measured));
        // A condition only chooses among the branches' values.
        if !(only_measures || op.is("If")) {
            pending.extend(model[source].inputs().iter().flatten());
        }
        pending.extend(op.attributes.graphs().flat_map(|body| model[body].outputs()).map(|port| port.value()));
    }
    steering
}
