//! What a rewrite claims: that some pairs of terms, over the same operands, are equal.
//!
//! Both sides live in one graph, in which each term is stored once. Asking for a constant with the same bits, or for
//! the same function of the same terms, gives the term that is already there. The old side is built first, so what
//! the new side really adds is marked as new.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::meaning::{Meaning, full_settings, settings};
use crate::dim::{Dim, Limits};
use crate::error::{Result, unsupported};
use crate::exec::{self, Budget};
use crate::infer;
use crate::ir::{Attributes, Model, NodeId, Operator, ValueId};
use crate::ops::{Call, Fact, Symbols};
use crate::tensor::Tensor;

/// How many bytes of a constant choose where to look for its twin.
const SAMPLED_BYTES: usize = 64;

const MAX_LOOP_ITERATIONS: usize = 10_000;
const MAX_LOOP_BYTES: usize = 64 << 20;

/// The position of a term in its claim. A term comes after those that it is computed from.
pub(super) type Id = usize;

pub(super) struct Claim<'a> {
    pub model: &'a Model,
    pub terms: Vec<Term>,
    pub steps: Vec<Step>,
    pub pairs: Vec<Pair>,
    /// The condition of each If around the rewrite, and the truth that leads to it.
    pub branches: Vec<(Id, bool)>,
    /// Whether the old steps have succeeded in every run in which the new ones are taken.
    pub has_run: bool,
    /// Whether steps that are added from now on are new.
    pub is_on_new_side: bool,
    pub symbols: Symbols,
    constants: FxHashMap<u64, Vec<Id>>,
    applications: FxHashMap<(Meaning, Vec<Option<Id>>, usize), usize>,
}

pub(super) struct Term {
    pub source: Source,
    pub fact: Fact,
}

pub(super) enum Source {
    /// A value of the model that may be any tensor that its fact allows.
    Operand(ValueId),
    Constant(Tensor),
    /// An output slot of a step.
    Step(usize, usize),
}

/// A value of the model, as it is and as the rewrite would make it.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub value: ValueId,
    pub before: Id,
    pub after: Id,
}

/// What a node does, apart from its operands.
#[derive(Clone)]
pub(super) struct Action {
    pub op: Operator,
    pub opset: i64,
    /// The node that it was read from, with the attributes of the function call around that.
    pub origin: Option<(NodeId, Attributes)>,
}

pub(super) struct Step {
    pub action: Action,
    /// `None` if it is not known to equal anything.
    pub meaning: Option<Meaning>,
    /// The input slots, then the values that subgraphs capture.
    pub inputs: Vec<Option<Id>>,
    pub outputs: Vec<Id>,
    pub is_new: bool,
    /// Whether inference finds that it cannot succeed.
    pub fails: bool,
}

impl Step {
    pub fn input(&self, slot: usize) -> Option<Id> {
        self.inputs.get(slot).copied().flatten()
    }
}

impl<'a> Claim<'a> {
    /// `symbols` is a copy, so that checking leaves no trace in the run that it checks.
    pub fn new(model: &'a Model, symbols: Symbols, has_run: bool) -> Claim<'a> {
        let (terms, steps, pairs, branches, constants, applications) = Default::default();
        Claim { model, terms, steps, pairs, branches, has_run, is_on_new_side: false, symbols, constants, applications }
    }

    /// An empty claim in the same setting.
    pub fn blank(&self) -> Claim<'a> {
        Claim::new(self.model, self.symbols.clone(), self.has_run)
    }

    pub fn operand(&mut self, value: ValueId, fact: Fact) -> Id {
        self.terms.push(Term { source: Source::Operand(value), fact });
        self.terms.len() - 1
    }

    pub fn constant(&mut self, tensor: &Tensor) -> Id {
        let sample = &tensor.bytes()[..tensor.bytes().len().min(SAMPLED_BYTES)];
        let lookalikes = self.constants.entry(FxBuildHasher.hash_one((tensor.shape(), sample))).or_default();
        if let Some(&twin) = lookalikes.iter().find(|&&id| self.terms[id].fact.constant() == Some(tensor)) {
            return twin;
        }
        lookalikes.push(self.terms.len());
        self.terms.push(Term { source: Source::Constant(tensor.clone()), fact: tensor.clone().into() });
        self.terms.len() - 1
    }

    /// The outputs of an action on some terms. Their facts are inferred, unless they are `known`.
    pub fn apply(
        &mut self,
        action: Action,
        mut inputs: Vec<Option<Id>>,
        outputs: usize,
        known: Option<Vec<Fact>>,
    ) -> Vec<Id> {
        inputs.truncate(inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
        let call = self.call_on(&action, inputs.iter().map(|&input| Some(self.fact(input?))).collect(), outputs);
        let is_constant = call.as_ref().is_some_and(|call| call.op.name == "Constant");
        let inferred = match (known.filter(|_| !is_constant), &call) {
            (Some(known), _) => Ok(known),
            (None, Some(call)) => infer::infer_call(call),
            (None, None) => Ok(Vec::new()),
        };
        let (fails, mut facts) = (inferred.is_err(), inferred.unwrap_or_default());
        facts.resize_with(outputs, Fact::default);
        let stored = facts.first().and_then(Fact::constant).filter(|_| is_constant).cloned();
        let pure = call.filter(|call| !call.is_random());
        let meaning = match (&pure, &action.origin) {
            _ if is_constant => None,
            (Some(call), _) => full_settings(call).map(|all| Meaning::Entry(call.op.name, call.op.since, all)),
            (None, Some((node, bindings))) => (settings(&action.op.attributes).zip(settings(bindings)))
                .map(|(own, bound)| Meaning::Node(*node, action.opset, [own, bound].concat())),
            (None, None) => None,
        };
        let commutes = pure.is_some_and(|call| call.op.commutative) && inputs.len() >= 2;
        if let Some(tensor) = stored {
            return vec![self.constant(&tensor)];
        }

        let step = self.steps.len();
        if let Some(meaning) = meaning.clone() {
            let mut operands = inputs.clone();
            operands[..if commutes { 2 } else { 0 }].sort_unstable();
            let first = *self.applications.entry((meaning, operands, outputs)).or_insert(step);
            if first != step {
                return self.steps[first].outputs.clone();
            }
        }
        let outputs: Vec<Id> = (self.terms.len()..).take(outputs).collect();
        self.terms
            .extend(facts.into_iter().enumerate().map(|(slot, fact)| Term { source: Source::Step(step, slot), fact }));
        self.steps.push(Step { action, meaning, inputs, outputs: outputs.clone(), is_new: self.is_on_new_side, fails });
        outputs
    }

    pub fn fact(&self, term: Id) -> &Fact {
        &self.terms[term].fact
    }

    pub fn shape(&self, term: Id) -> Option<&[Dim]> {
        self.fact(term).shape.as_deref()
    }

    /// What holds for the model's sizes in every run that succeeds.
    pub fn limits(&self) -> &Limits {
        &self.symbols.limits
    }

    /// The step that computes a term, and the term's slot there.
    pub fn producer(&self, term: Id) -> Option<(&Step, usize)> {
        let Source::Step(step, slot) = self.terms[term].source else { return None };
        Some((&self.steps[step], slot))
    }

    /// The step as the operator table sees it, if it is a function that the table knows.
    pub fn call<'c>(&'c self, step: &'c Step) -> Option<Call<'c>> {
        let facts = step.inputs.iter().map(|&input| Some(self.fact(input?))).collect();
        self.call_on(&step.action, facts, step.outputs.len()).filter(|call| !call.is_random())
    }

    /// An action on other inputs than its own, if the table knows it.
    pub fn call_on<'c>(
        &'c self,
        action: &'c Action,
        inputs: Vec<Option<&'c Fact>>,
        outputs: usize,
    ) -> Option<Call<'c>> {
        let is_plain = self.model.function(&action.op).is_none() && action.op.attributes.graphs().next().is_none();
        Call::new(&action.op, action.opset, inputs, outputs, &self.symbols).filter(|_| is_plain)
    }

    /// Computes a step from constants, with the operator table's evaluator.
    pub fn evaluate(&self, step: &Step, inputs: &[Option<Fact>]) -> Result<Vec<Tensor>> {
        let (model, op) = (self.model, &step.action.op);
        match (
            self.call_on(&step.action, inputs.iter().map(Option::as_ref).collect(), step.outputs.len()),
            &step.action.origin,
        ) {
            (Some(call), _) if call.is_random() => Err(unsupported!("{op} may draw random numbers")),
            (Some(call), _) => call.evaluate(),
            (None, Some((node, _))) if model.function(op).is_some() || op.attributes.graphs().next().is_some() => {
                let read = model[*node].inputs().iter().copied().chain(model.captures(*node).into_iter().map(Some));
                let given =
                    read.zip(inputs).filter_map(|(value, fact)| Some((value?, fact.as_ref()?.constant()?.clone())));
                exec::evaluate_node_on(model, *node, given.collect(), Budget::new(MAX_LOOP_ITERATIONS, MAX_LOOP_BYTES))
            }
            (None, _) => Err(unsupported!("{op} is not in the operator table")),
        }
    }

    /// For each term, whether it is one of these or leads to one.
    pub fn upstream(&self, ends: impl IntoIterator<Item = Id>) -> Vec<bool> {
        let mut marks = vec![false; self.terms.len()];
        ends.into_iter().for_each(|end| marks[end] = true);
        for step in self.steps.iter().rev() {
            if step.outputs.iter().any(|&output| marks[output]) {
                step.inputs.iter().flatten().for_each(|&input| marks[input] = true);
            }
        }
        marks
    }

    /// For each term, whether both sides are computed from it.
    pub fn shared(&self) -> Vec<bool> {
        let before = self.upstream(self.pairs.iter().map(|pair| pair.before));
        let after = self.upstream(self.pairs.iter().map(|pair| pair.after));
        before.into_iter().zip(after).map(|(before, after)| before && after).collect()
    }
}
