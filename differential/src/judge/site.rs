//! Looking for the node that explains a difference.

use graphwright::check::Tensors;
use graphwright::ir::{Model, NodeId, Operator, ValueId};
use graphwright::tensor::{DType, Tensor};

use super::compare::Change;
use super::lineage::{ancestors, is_among};
use super::reference::{Reference, Values};
use super::{Subject, contract, exceptions};

/// What a subject did to the model.
pub(super) struct Work {
    pub subject: Subject,
    /// The passes that rewrote something.
    pub fired: Vec<String>,
    /// Whether one of them may change rounding.
    pub rounds: bool,
    /// Whether one of them writes ONNX Runtime's own operators.
    pub fuses: bool,
}

/// What needs explaining.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symptom<'a> {
    /// An exact pass changed bits, but no more than rounding does.
    Rounding,
    /// A model in double differs by no more than one in float32 may.
    SinglePrecision,
    /// Elements differ by more than rounding, and this is the worst of it.
    Elements(Change),
    /// A conversion fails, or an engine or ONNX's checker does not take the result, with this message.
    Refusal(&'a str),
    /// An engine loads the result and fails to run it, with this message.
    FailedRun(&'a str),
    /// tract fails, with this message.
    TractRefusal(&'a str),
    /// Inference claims something false.
    Claim,
}

/// A kind of node after which a difference is no fault.
pub(super) struct Exception {
    pub name: &'static str,
    applies: fn(&Site) -> bool,
}

pub(super) const fn exception(name: &'static str, applies: fn(&Site) -> bool) -> Exception {
    Exception { name, applies }
}

/// A node of the original, in one run.
pub(super) struct Site<'a> {
    pub reference: &'a Reference,
    pub model: &'a Model,
    pub feed: &'a Tensors,
    values: &'a Values,
    pub node: NodeId,
    pub work: &'a Work,
    pub symptom: Symptom<'a>,
}

/// The remark for a ground that applies to a node on which `value` depends, or to any node if no value is given.
pub(super) fn explain(
    reference: &Reference,
    work: &Work,
    feed: usize,
    value: Option<ValueId>,
    symptom: Symptom,
) -> Option<String> {
    let (model, values, feed) = (&reference.sample.model, &reference.values()[feed], &reference.sample.feeds[feed]);
    let nodes = value.map_or_else(|| model.all_nodes(), |value| ancestors(model, value));
    let site = |node| Site { reference, model, feed, values, node, work, symptom };
    let tables = [
        ("invalid original", exceptions::INVALID),
        ("contract", contract::TERMS),
        ("exception", exceptions::ONNX_RUNTIME),
        ("exception", exceptions::TRACT),
    ];
    let mut listed =
        tables.into_iter().flat_map(|(kind, listed)| listed.iter().map(move |exception| (kind, exception)));
    let (kind, exception) = listed.find(|(_, exception)| nodes.iter().any(|&node| (exception.applies)(&site(node))))?;
    Some(format!("{kind}: {}", exception.name))
}

/// As [`explain`], for a symptom that belongs to no one value or feed.
pub(super) fn explain_in_any_run(reference: &Reference, work: &Work, symptom: Symptom) -> Option<String> {
    (0..reference.sample.feeds.len()).find_map(|feed| explain(reference, work, feed, None, symptom))
}

impl Site<'_> {
    pub fn op(&self) -> &Operator {
        self.model[self.node].op()
    }

    pub fn is(&self, names: &str) -> bool {
        is_among(self.op(), names)
    }

    /// Whether one of these passes rewrote something.
    pub fn fired(&self, passes: &str) -> bool {
        passes.split(' ').any(|name| self.work.fired.iter().any(|pass| pass == name))
    }

    /// Whether tract fails with these words.
    pub fn tract_says(&self, words: &str) -> bool {
        matches!(self.symptom, Symptom::TractRefusal(message) if message.contains(words))
    }

    /// Whether an output has such an element.
    pub fn yields(&self, test: impl Fn(f64) -> bool) -> bool {
        self.outputs().filter_map(|tensor| tensor.to_f64s().ok()).flatten().any(test)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.op().attributes.int(name).ok().flatten()
    }

    pub fn input(&self, slot: usize) -> Option<&Tensor> {
        let value = self.model[self.node].input(slot)?;
        self.values.get(&value).or_else(|| self.reference.facts.get(value).constant())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Tensor> {
        (0..self.model[self.node].inputs().len()).filter_map(|slot| self.input(slot))
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Tensor> {
        self.model[self.node].outputs().iter().flatten().filter_map(|value| self.values.get(value))
    }

    pub fn input_type(&self, slot: usize) -> Option<DType> {
        self.reference.facts.get(self.model[self.node].input(slot)?).dtype
    }

    /// Whether an input is computed from constants only, so that a pass may store it.
    pub fn folds(&self, slot: usize) -> bool {
        let steps = self.model[self.node].input(slot).map(|value| ancestors(self.model, value)).unwrap_or_default();
        let mut read = steps.iter().flat_map(|&step| self.model.dependencies(step)).map(|value| &self.model[value]);
        !steps.is_empty() && read.all(|value| value.producer().is_some() || value.initializer().is_some())
    }

    /// Whether any input has such an element. Values inside a body cannot be seen, so there any value may.
    pub fn meets(&self, test: impl Fn(f64) -> bool + Copy) -> bool {
        if self.model[self.node].graph() == self.model.main() {
            return (0..self.model[self.node].inputs().len()).any(|slot| self.holds(slot, test));
        }
        self.values.values().filter_map(|tensor| tensor.to_f64s().ok()).flatten().any(test)
    }

    /// Whether an input has such an element.
    pub fn holds(&self, slot: usize, test: impl Fn(f64) -> bool) -> bool {
        self.input(slot).and_then(|tensor| tensor.to_f64s().ok()).is_some_and(|all| all.into_iter().any(test))
    }
}
