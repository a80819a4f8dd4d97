//! Keeping shapes hidden from ONNX's own inference, where seeing them would make a runtime refuse the model.
//!
//! Inference lists the [hazards](Hazard). Around them, a patch may not remove a node that could be what hides a shape.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Context;
use super::removal::Removal;
use super::{Match, Patch, decline};
use crate::infer::{self, Facts, Hazard};
use crate::ir::{Def, Model, NodeId, Step, Use, ValueId};
use crate::ops::Trait;
use crate::tensor::DType;

/// The values whose shapes bear on a hazard, each with the node of that hazard.
#[derive(Default)]
pub(super) struct Exposure {
    guarded: FxHashMap<ValueId, NodeId>,
    /// The first values after a disputed size that the file declares. ONNX Runtime forgets a size where they disagree.
    screens: FxHashSet<ValueId>,
    hazards_seen: usize,
}

impl Exposure {
    pub fn of(model: &Model, facts: &Facts) -> Exposure {
        let mut exposure = Exposure::default();
        exposure.follow(model, facts, &[]);
        exposure
    }

    /// Takes in the hazards that inference has found since, and passes the guard on from replaced values to new ones.
    pub fn follow(&mut self, model: &Model, facts: &Facts, replaced: &[(ValueId, ValueId)]) {
        for &(old, new) in replaced {
            if let Some(&hazard) = self.guarded.get(&old) {
                self.guard_sources(model, vec![new], hazard);
            }
        }
        self.take_in(model, facts, None);
    }

    fn take_in(&mut self, model: &Model, facts: &Facts, ignored: Option<NodeId>) {
        let mut declared = None;
        for (node, hazard) in facts.hazards_from(self.hazards_seen) {
            self.hazards_seen += 1;
            if model[node].is_removed() || Some(node) == ignored {
                continue;
            }
            let values = match hazard {
                Hazard::DisputedSize => {
                    let declared = declared.get_or_insert_with(|| infer::declared_values(model));
                    let undisturbed = consequences(model, node, |value| !declared.contains(&value));
                    self.screens.extend(undisturbed.into_iter().filter(|value| declared.contains(value)));
                    consequences(model, node, |_| true)
                }
                // The If itself may give way to one branch.
                Hazard::BranchesDiffer { .. } => sources(model, node).collect(),
                Hazard::Fails { .. } | Hazard::DividesByZero => {
                    sources(model, node).chain(outputs(model, node)).collect()
                }
            };
            self.guard_sources(model, values, node);
        }
    }

    fn guard_sources(&mut self, model: &Model, mut pending: Vec<ValueId>, hazard: NodeId) {
        while let Some(value) = pending.pop() {
            if self.guarded.contains_key(&value) {
                continue;
            }
            self.guarded.insert(value, hazard);
            match (model[value].producer(), model[model[value].graph()].parent()) {
                (Some(node), _) => pending.extend(sources(model, node)),
                (None, Some(parent)) if model[value].def() == Def::Input => pending.extend(sources(model, parent)),
                _ => {}
            }
        }
    }
}

/// Declines a patch that could show ONNX's inference a guarded shape.
pub(super) fn check(context: &Context, patch: &Patch, removal: &Removal) -> Match<()> {
    let model = context.model;
    let guard_in =
        |exposure: &Exposure| patch.replacements.iter().find_map(|(old, _)| exposure.guarded.get(old).copied());
    let Some(mut hazard) = guard_in(context.exposure) else { return Ok(()) };
    // An STFT of a matrix runs, and is a hazard only for as long as it is there.
    if model[hazard].op().is("STFT") && removal.nodes.contains(&hazard) {
        let mut others = Exposure::default();
        others.take_in(model, context.facts, Some(hazard));
        let Some(other) = guard_in(&others) else { return Ok(()) };
        hazard = other;
    }
    // ONNX's inference looks into functions anyway.
    let is_call = |node: &NodeId| model.function(model[*node].op()).is_some();
    // A new Reshape states the true size, which then clashes with the one that ONNX's inference believes.
    let is_reshape = |step: &Step| matches!(step, Step::Node { op, .. } if op.is("Reshape"));
    let states_sizes = context.facts.hazard(hazard) == Some(&Hazard::DisputedSize)
        && patch.builder.fragment.steps().iter().any(is_reshape);
    if (patch.inlines() && removal.nodes.iter().any(is_call))
        || !(states_sizes || removal.nodes.iter().any(|&node| may_hide(context, node)))
    {
        return Ok(());
    }
    let node = model.describe(hazard);
    Err(match context.facts.hazard(hazard) {
        Some(Hazard::DisputedSize) => decline!("it could spread a size of {node} that ONNX's inference gets wrong"),
        _ => decline!("it could reveal shapes that do not fit {node}, and runtimes check even branches that never run"),
    })
}

/// Whether a node may compute, read or declare sizes. The shapes of the others follow from their operands' alone.
fn may_hide(context: &Context, node: NodeId) -> bool {
    let (model, op) = (context.model, context.model[node].op());
    let may_hold_sizes = |value: ValueId| !context.facts.get(value).dtype.is_some_and(DType::is_float);
    // The scales of a Resize and the limits of a Range are short lists of floats.
    let may_hold_scales = |value: ValueId| context.facts.get(value).rank().is_none_or(|rank| rank <= 1);
    !op.is("Constant")
        && (infer::entry(model, node).is_some_and(|entry| entry.has(Trait::Resamples))
            || op.attributes.graphs().next().is_some()
            || outputs(model, node).any(|output| context.exposure.screens.contains(&output))
            // Before opset 10, ONNX's inference gives up on a Slice whose axes are not sorted.
            || op.is("Slice")
            || model.dependencies(node).chain(outputs(model, node)).any(may_hold_sizes)
            || outputs(model, node).any(may_hold_scales))
}

fn outputs(model: &Model, node: NodeId) -> impl Iterator<Item = ValueId> {
    model[node].outputs().iter().flatten().copied()
}

/// The values from which ONNX infers a node's outputs. The condition of an If is not among them.
fn sources(model: &Model, node: NodeId) -> impl Iterator<Item = ValueId> {
    let op = model[node].op();
    let returned = op.attributes.graphs().flat_map(|body| model[body].outputs()).map(|port| port.value());
    model[node].inputs().iter().skip(op.is("If").into()).flatten().copied().chain(returned)
}

/// A node's outputs, and all that is computed from them through values that `passes`.
fn consequences(model: &Model, node: NodeId, passes: impl Fn(ValueId) -> bool) -> Vec<ValueId> {
    let (mut found, mut pending, mut seen) = (Vec::new(), vec![node], FxHashSet::default());
    while let Some(node) = pending.pop() {
        if !seen.insert(node) {
            continue;
        }
        let passed = model[node].op().attributes.graphs().flat_map(|body| model[body].inputs());
        for value in outputs(model, node).chain(passed.map(|port| port.value())) {
            found.push(value);
            if !passes(value) {
                continue;
            }
            pending.extend(model[value].uses().iter().filter_map(|reader| match *reader {
                Use::Node(reader, _) => Some(reader),
                Use::Output(graph, _) => model[graph].parent(),
            }));
        }
    }
    found
}
