//! What goes into each output of a model.

use indexmap::IndexMap;

use super::determinism::is_draw;
use super::tolerance::Precision;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, ValueId};

/// What the elements of a value have been through. Nodes that the value does not depend on leave no trace.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lineage {
    /// The coarsest arithmetic on the way.
    pub(super) precision: Precision,
    /// Whether they depend on the elements of an input, and not only on its shape.
    pub(super) follows_inputs: bool,
    pub(super) is_random: bool,
    /// Whether they come from a quantizer, so that 8-bit integers are steps on a scale and not labels.
    pub(super) is_quantized: bool,
}

impl Lineage {
    fn join(self, other: Lineage) -> Lineage {
        Lineage {
            precision: self.precision.max(other.precision),
            follows_inputs: self.follows_inputs || other.follows_inputs,
            is_random: self.is_random || other.is_random,
            is_quantized: self.is_quantized || other.is_quantized,
        }
    }
}

/// The lineage of each output of a model.
pub(super) struct Lineages(IndexMap<String, Lineage>);

impl Lineages {
    pub(super) fn of(model: &Model, facts: &Facts) -> Lineages {
        let of_type = |value: ValueId| facts.get(value).dtype.and_then(Precision::of_type).unwrap_or_default();
        let own = |node: NodeId| {
            let op = model[node].op();
            let is_quantized = super::tolerance::quantizes(op);
            // A weight that is only stored in a narrow type loses nothing when it is widened.
            let operands = model[node].inputs().iter().flatten().filter(|_| !op.is("Cast"));
            let values = operands.chain(model[node].outputs().iter().flatten()).filter(|_| !op.is("Constant"));
            let precision = values.map(|&value| of_type(value)).chain(Precision::of_operator(op)).max();
            let (precision, is_random) = (precision.unwrap_or_default(), is_draw(model, facts, node));
            Lineage { precision, is_random, is_quantized, follows_inputs: false }
        };
        let within = |graph| model.nested_nodes(graph).into_iter().map(own).fold(Lineage::default(), Lineage::join);
        let functions = model.roots().skip(1).map(within).fold(Lineage::default(), Lineage::join);

        let mut lineages = vec![Lineage::default(); model.value_capacity()];
        for port in model[model.main()].inputs() {
            let (precision, follows_inputs) = (of_type(port.value()), model[port.value()].initializer().is_none());
            lineages[port.value().index()] = Lineage { precision, follows_inputs, ..Lineage::default() };
        }
        for node in model.nodes(model.main()) {
            let op = model[node].op();
            if op.is("Shape") || op.is("Size") {
                continue;
            }
            let takes_only_a_form = op.is("EyeLike") || op.op_type.starts_with("Random");
            let read = model.dependencies(node).take(if op.is("CastLike") { 1 } else { usize::MAX });
            let read = read.filter(|_| !takes_only_a_form).map(|value| lineages[value.index()]);
            let called = model.function(op).map(|_| functions);
            let mut lineage =
                read.chain(op.attributes.graphs().map(within)).chain(called).fold(own(node), Lineage::join);
            lineage.is_quantized &= !op.is("Cast");
            model[node].outputs().iter().flatten().for_each(|output| lineages[output.index()] = lineage);
        }
        let outputs = model[model.main()].outputs().iter().map(|port| port.value());
        Lineages(outputs.map(|value| (model[value].name.clone(), lineages[value.index()])).collect())
    }

    /// The output that a tensor is, or is a part of as in `scores.keys`, and its lineage.
    pub(super) fn find<'a>(&self, tensor: &'a str) -> (&'a str, Lineage) {
        let mut names = std::iter::once(tensor).chain(tensor.rmatch_indices(['[', '.']).map(|(end, _)| &tensor[..end]));
        names.find_map(|name| Some((name, *self.0.get(name)?))).unwrap_or((tensor, Lineage::default()))
    }
}
