//! ```text
//! y = local.Twice(x), with Twice(a) => (b) { b = Add(a, a) }   =>   y = Add(x, x)
//! ```
//!
//! The copy takes each attribute that the body refers to from the call, or else from the function's defaults.
//! Inlining is what lets every other pass see the body, and with the shapes of this one call.
//!
//! It declines where the function is written in an opset in which one of its operators means something else.

use crate::ir::{Function, ValueList};
use crate::ops;
use crate::rewrite::{Answer, Match, Node, OrMiss, Pass, Roots, Rule, require};

pub const PASS: Pass = Pass::exact(
    "inline-functions",
    "Replaces calls of local functions by their bodies",
    &[Rule::new(Roots::Any, inline)],
);

fn inline(call: Node) -> Answer {
    let model = call.model();
    let function = model.function(call.op()).or_miss()?;
    let body = &model[function.body];
    require!(call.input_slots().len() <= body.inputs().len(), "{call} has more inputs than its function");
    require!(call.op().attributes.graphs().next().is_none(), "{call} passes a graph as an attribute");
    for (slot, parameter) in body.inputs().iter().enumerate() {
        let is_returned = model[parameter.value()].is_output();
        require!(!is_returned || call.optional(slot).is_some(), "{call} omits an input that its function returns");
    }
    check_opsets(call, function)?;

    let mut bindings = function.signature.attributes.clone();
    for (name, attribute) in call.op().attributes.iter() {
        bindings.insert(name.to_owned(), attribute.clone());
    }
    let mut patch = call.patch();
    let results = patch.inline(model, function.body, ValueList::from_slice(call.input_slots()), bindings);
    patch.replace_outputs(call, results);
    Ok(patch)
}

fn check_opsets(call: Node, function: &Function) -> Match<()> {
    let model = call.model();
    for node in model.nested_nodes(function.body) {
        let op = model[node].op();
        let versions = function.opsets.version(op.domain()).zip(model.header.opsets.version(op.domain()));
        let Some((theirs, ours)) = versions.filter(|(theirs, ours)| theirs != ours) else { continue };
        let meaning = |version| ops::lookup(op, version).map(|entry| entry.since);
        let agree = meaning(theirs).is_some() && meaning(theirs) == meaning(ours);
        require!(agree, "the function's {op} is of opset {theirs}, and may mean something else in the model's {ours}");
    }
    Ok(())
}
