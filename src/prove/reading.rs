//! Reading a region of the model, and the patch for it, as a claim.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Proposal;
use super::claim::{Action, Claim, Id, Pair};
use super::region::Region;
use crate::ir::{AttrValue, Attributes, GraphId, NodeId, Opsets, Step, Use, ValueId};

/// The terms of values that stand for something else than they do in the model. `None` is an omitted argument.
type Overlay = FxHashMap<ValueId, Option<Id>>;

/// What the nodes of a graph are read against.
#[derive(Clone, Copy)]
struct Scope<'a> {
    opsets: &'a Opsets,
    /// The attributes of the function call around the nodes.
    bindings: &'a Attributes,
}

struct Reader<'a> {
    proposal: &'a Proposal<'a>,
    claim: Claim<'a>,
    /// The term of each value before the rewrite.
    before: FxHashMap<ValueId, Id>,
}

pub(super) fn read<'a>(proposal: &'a Proposal<'a>, region: &Region) -> Claim<'a> {
    let model = proposal.model;
    let claim = Claim::new(model, proposal.facts.symbols().clone(), proposal.would_have_run());
    let mut reader = Reader { proposal, claim, before: FxHashMap::default() };
    let scope = Scope { opsets: &model.header.opsets, bindings: &Attributes::default() };
    region.nodes.iter().for_each(|&node| reader.old_node(node, scope));
    reader.note_branches();

    reader.claim.is_on_new_side = true;
    let is_early = |&node: &NodeId| proposal.position.is_some_and(|at| model.compare_places(node, at).is_lt());
    let (early, late) = region.rerun.split_at(region.rerun.partition_point(is_early));
    let mut after = Overlay::default();
    early.iter().for_each(|&node| reader.rerun(node, &mut after, scope));
    proposal.added.steps().iter().for_each(|step| reader.new_step(step, &mut after, scope));
    late.iter().for_each(|&node| reader.rerun(node, &mut after, scope));

    for value in observed(proposal, &region.rerun) {
        let before = reader.value(value);
        // Only a function that returns an omitted argument gives no term. A new operand equals nothing.
        let after = reader.term(&after, proposal.successor(value));
        let after = after.unwrap_or_else(|| reader.claim.operand(value, Default::default()));
        reader.claim.pairs.push(Pair { value, before, after });
    }
    reader.claim
}

/// The values that the rewrite may change, and that the rest of the model reads.
fn observed(proposal: &Proposal, rerun: &[NodeId]) -> IndexSet<ValueId> {
    let model = proposal.model;
    let inside: FxHashSet<NodeId> = proposal.removed.iter().chain(rerun).copied().collect();
    let is_outside = |reader: &Use| {
        let innermost = match *reader {
            Use::Node(node, _) => Some(node),
            Use::Output(graph, _) => model[graph].parent(),
        };
        !std::iter::successors(innermost, |&node| model[model[node].graph()].parent())
            .any(|node| inside.contains(&node))
    };
    let recomputed = rerun.iter().flat_map(|&node| model[node].outputs()).flatten().copied();
    let changed = proposal.replacements.iter().map(|&(old, _)| old).chain(recomputed);
    changed.filter(|&value| model[value].uses().iter().any(is_outside)).collect()
}

impl Reader<'_> {
    /// The term of a value before the rewrite. One that no node of the region computes is a constant or an operand.
    fn value(&mut self, value: ValueId) -> Id {
        let (claim, fact) = (&mut self.claim, self.proposal.facts.get(value));
        *self.before.entry(value).or_insert_with(|| match self.proposal.model[value].constant().or(fact.constant()) {
            Some(tensor) => claim.constant(tensor),
            None => claim.operand(value, fact.clone()),
        })
    }

    fn term(&mut self, overlay: &Overlay, value: ValueId) -> Option<Id> {
        overlay.get(&value).copied().unwrap_or_else(|| Some(self.value(value)))
    }

    fn old_node(&mut self, node: NodeId, scope: Scope) {
        let Proposal { model, facts, .. } = *self.proposal;
        let outputs = model[node].outputs();
        let is_root = self.proposal.removed.first() == Some(&node);
        let terms = is_root.then(|| self.through_body(node, scope)).flatten().unwrap_or_else(|| {
            let known = outputs.iter().map(|output| output.map(|value| facts.get(value).clone()).unwrap_or_default());
            let (action, inputs) = self.application(node, &Overlay::default(), scope);
            self.claim.apply(action, inputs, outputs.len(), Some(known.collect())).into_iter().map(Some).collect()
        });
        self.before.extend(outputs.iter().zip(terms).filter_map(|(output, term)| output.zip(term)));
    }

    /// Only conditions that the region computes are of use.
    fn note_branches(&mut self) {
        let model = self.proposal.model;
        for graph in self.proposal.removed.first().into_iter().flat_map(|&root| model.scopes(model[root].graph())) {
            let Some(node) = model[graph].parent().filter(|&node| model[node].op().is("If")) else { continue };
            let is_then = model[node].op().attributes.get("then_branch") == Some(&AttrValue::Graph(graph));
            let condition = model[node].input(0).and_then(|condition| self.before.get(&condition));
            self.claim.branches.extend(condition.map(|&condition| (condition, is_then)));
        }
    }

    /// A call of a local function is its body, and so is an If on a constant the branch that it takes.
    fn through_body(&mut self, node: NodeId, scope: Scope) -> Option<Vec<Option<Id>>> {
        let model = self.proposal.model;
        let op = model[node].op();
        let inputs: Vec<Option<Id>> = model[node].inputs().iter().map(|&input| Some(self.value(input?))).collect();
        if let Some(function) = model.function(op) {
            let mut bindings = function.signature.attributes.clone();
            bindings.extend(&op.attributes);
            let scope = Scope { opsets: &function.opsets, bindings: &bindings };
            return Some(self.body(function.body, &inputs, Overlay::default(), scope));
        }
        let condition = self.claim.fact(inputs.first().copied().flatten().filter(|_| op.is("If"))?).ints()?;
        let &[truth] = condition.as_slice() else { return None };
        let branch = op.attributes.graph(if truth == 0 { "else_branch" } else { "then_branch" }).ok()??;
        Some(self.body(branch, &[], Overlay::default(), scope))
    }

    fn body(&mut self, body: GraphId, arguments: &[Option<Id>], mut overlay: Overlay, scope: Scope) -> Vec<Option<Id>> {
        let model = self.proposal.model;
        for (slot, port) in model[body].inputs().iter().enumerate() {
            overlay.insert(port.value(), arguments.get(slot).copied().flatten());
        }
        for node in model.nodes(body) {
            let (action, inputs) = self.application(node, &overlay, scope);
            self.define(action, inputs, model[node].outputs(), &mut overlay);
        }
        model[body].outputs().iter().map(|port| self.term(&overlay, port.value())).collect()
    }

    /// Computes a node that stays from the values that it will read.
    fn rerun(&mut self, node: NodeId, after: &mut Overlay, scope: Scope) {
        let proposal = self.proposal;
        let read = proposal.model.dependencies(node).map(|value| (value, self.term(after, proposal.successor(value))));
        let overlay = read.collect();
        let (action, inputs) = self.application(node, &overlay, scope);
        self.define(action, inputs, proposal.model[node].outputs(), after);
    }

    fn new_step(&mut self, step: &Step, after: &mut Overlay, scope: Scope) {
        let mut terms = |inputs: &[Option<ValueId>]| inputs.iter().map(|&input| self.term(after, input?)).collect();
        match step {
            Step::Constant { tensor, output } => _ = after.insert(*output, Some(self.claim.constant(tensor))),
            Step::Node { op, inputs, outputs } => {
                let action =
                    Action { op: op.clone(), opset: scope.opsets.version(op.domain()).unwrap_or(1), origin: None };
                let inputs = terms(inputs);
                self.define(action, inputs, outputs, after);
            }
            Step::Inline { body, bindings, inputs, outputs } => {
                let arguments: Vec<Option<Id>> = terms(inputs);
                let results = self.body(*body, &arguments, after.clone(), Scope { bindings, ..scope });
                after.extend(outputs.iter().copied().zip(results));
            }
        }
    }

    fn define(&mut self, action: Action, inputs: Vec<Option<Id>>, outputs: &[Option<ValueId>], overlay: &mut Overlay) {
        let terms = self.claim.apply(action, inputs, outputs.len(), None);
        overlay.extend(outputs.iter().zip(terms).filter_map(|(&output, term)| Some((output?, Some(term)))));
    }

    /// What a node of the model does, and to which terms.
    fn application(&mut self, node: NodeId, overlay: &Overlay, scope: Scope) -> (Action, Vec<Option<Id>>) {
        let model = self.proposal.model;
        let mut op = model[node].op().clone();
        for (key, attribute) in model[node].op().attributes.iter() {
            let AttrValue::Reference { name, .. } = &attribute.value else { continue };
            match scope.bindings.get(name) {
                Some(value) => op.attributes.set(key, value.clone()),
                None => _ = op.attributes.remove(key),
            }
        }
        let opset = scope.opsets.version(op.domain()).unwrap_or(1);
        let read = model[node].inputs().iter().copied().chain(model.captures(node).into_iter().map(Some));
        let inputs = read.map(|value| self.term(overlay, value?)).collect();
        (Action { op, opset, origin: Some((node, scope.bindings.clone())) }, inputs)
    }
}
