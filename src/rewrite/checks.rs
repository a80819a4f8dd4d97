//! The checks that every patch must pass, whichever rule made it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::context::Context;
use super::node::is_custom;
use super::removal::Removal;
use super::worklist::Site;
use super::{Match, Miss, Pass, Patch, decline, exactness, growth, keep, reach, require, suitability};
use crate::error::{Result, ensure};
use crate::infer;
use crate::ir::{Def, Fragment, GraphId, Model, NodeId, Operator, Step, TiedAxes, Use, ValueId};
use crate::ops::{self, Fact, ValueType};
use crate::target::{Target, Usage};

/// A patch that has passed, with what checking it found out.
pub(super) struct Approved {
    pub patch: Patch,
    pub root: Option<NodeId>,
    pub removal: Removal,
    /// Where the new nodes and constants go, if there are any.
    pub position: Option<NodeId>,
    pub growth: i64,
}

pub(super) fn approve(context: &Context, pass: &Pass, site: Site, patch: Patch) -> Match<Approved> {
    let model = context.model;
    let (root, graph) = match site {
        Site::Node(node) => (Some(node), model[node].graph()),
        Site::Constant(value) => (None, model[value].graph()),
    };
    let matched: Vec<NodeId> = root.into_iter().chain(patch.absorbed.iter().copied()).collect();
    for &node in &matched {
        require!(model[node].graph() == graph, "{} is in another graph", model.describe(node));
    }

    let operands = patch.operands(model);
    let mut replaced: Vec<ValueId> = patch.replacements.iter().map(|&(old, _)| old).collect();
    if let Site::Constant(value) = site {
        require!(replaced.contains(&value) || model[value].uses().is_empty(), "`{}` is used", model[value].name);
        replaced.push(value);
    }
    let kept: Vec<ValueId> = operands.iter().copied().chain(patch.forwarded()).collect();
    let removal = Removal::of(model, &matched, &replaced, &kept);

    nothing_else_needs(model, &matched, &removal, &replaced, &kept)?;
    outputs_keep_their_names(context, &patch, root)?;
    operators_exist(context, pass, &patch, &matched)?;
    let (inferred, unknown) = (types_are_kept(context, &patch)?, Fact::default());
    reach::check(context, pass, &patch, &matched)?;
    suitability::check(context, pass, &patch, &removal, |value| fact_of(context, &inferred, &unknown, value))?;
    exactness::check(context, pass, &patch, &matched)?;
    let position = place(model, &patch, root, graph, &removal, &operands)?;
    let added = patch.builder.fragment.steps().iter().map(|step| match step {
        Step::Constant { tensor, .. } => tensor.byte_len() as u64,
        _ => 0,
    });
    let growth = if patch.is_outside_budget { 0 } else { growth::check(context, &removal, &kept, added.sum())? };
    super::exposure::check(context, &patch, &removal)?;
    super::width::check(model, &patch, &removal)?;
    keep::check(model, context.kept, &patch, &removal)?;
    Ok(Approved { patch, root, removal, position, growth })
}

/// Each output of a matched node is replaced, or read only by nodes that go too.
fn nothing_else_needs(
    model: &Model,
    matched: &[NodeId],
    removal: &Removal,
    replaced: &[ValueId],
    kept: &[ValueId],
) -> Match<()> {
    let (replaced, kept): (FxHashSet<_>, FxHashSet<_>) = (replaced.iter().collect(), kept.iter().collect());
    for &node in matched {
        for output in model[node].outputs().iter().flatten() {
            require!(!kept.contains(output), "{} is also used as another operand", model.describe(node));
            if replaced.contains(output) {
                continue;
            }
            if let Some(&reader) = model[*output].uses().iter().find(|&&reader| !removal.covers(model, reader)) {
                return Err(also_used(model, *output, reader));
            }
        }
    }
    Ok(())
}

pub(super) fn also_used(model: &Model, value: ValueId, reader: Use) -> Miss {
    let subject = model[value].producer().map_or(format!("`{}`", model[value].name), |node| model.describe(node));
    match reader {
        Use::Node(reader, _) => decline!("{subject} is also used by {}", model.describe(reader)),
        Use::Output(..) => decline!("{subject} is also used as a graph output"),
    }
}

/// Whether `value` can become an output of `graph` under another name. If not, an Identity must copy it.
pub(super) fn can_be_renamed(model: &Model, value: ValueId, graph: GraphId) -> bool {
    model[value].graph() == graph && model[value].def() != Def::Input && !model[value].is_output()
}

/// Where only an Identity can keep an output's name, one must exist, and must be an improvement.
fn outputs_keep_their_names(context: &Context, patch: &Patch, root: Option<NodeId>) -> Match<()> {
    let model = context.model;
    for &(old, new) in patch.replacements.iter().filter(|&&(old, _)| model[old].is_output()) {
        let is_fresh = Fragment::position(new).is_some();
        if (is_fresh && patch.ahead_of.is_none()) || (!is_fresh && can_be_renamed(model, new, model[old].graph())) {
            continue;
        }
        let is_copy = root.is_some_and(|root| model[root].op().is("Identity"));
        require!(!is_copy && context.opset > 0, "graph output `{}` needs a node to give it its name", model[old].name);
        identity_takes(context, old)
            .map_err(|why| decline!("graph output `{}` needs an Identity: {why}", model[old].name))?;
    }
    Ok(())
}

/// Identity takes sequences from opset 14 on, optionals from 16 on, and never maps.
fn identity_takes(context: &Context, output: ValueId) -> Result<()> {
    let (model, mut fact) = (context.model, context.facts.get(output).clone());
    for &reader in model[output].uses() {
        if let (Use::Output(graph, slot), None) = (reader, ValueType::of(&fact)) {
            fact = infer::declared(&model[graph].outputs()[slot as usize].info, &TiedAxes::default());
        }
    }
    ensure!(ValueType::of(&fact).is_some(), "its type is unknown, or one that Identity does not take");
    context.infer(&"Identity".into(), [Some(&fact)], 1).map(drop)
}

fn operators_exist(context: &Context, pass: &Pass, patch: &Patch, matched: &[NodeId]) -> Match<()> {
    let model = context.model;
    for step in patch.builder.fragment.steps() {
        let Step::Node { op, .. } = step else { continue };
        require!(op.attributes.graphs().next().is_none(), "{op} has a subgraph, which two nodes cannot share");
        if matched.iter().any(|&node| model[node].op().op_type == op.op_type && model[node].op().domain == op.domain) {
            continue;
        }
        require!(model.function(op).is_none(), "the model defines its own {op}");
        let entry = ops::lookup(op, context.version_or_first(op.domain()));
        let is_allowed = match pass.is_portable() && patch.decomposes.is_none() {
            true => entry.is_some_and(|entry| entry.standard),
            false => entry.is_some() || is_custom(op),
        };
        if !is_allowed {
            return Err(missing_operator(op, context.opset, context.settings.target));
        }
    }
    Ok(())
}

fn missing_operator(op: &Operator, opset: i64, target: Target) -> Miss {
    match ops::first_opset(op) {
        Some(first) if first > opset => {
            let usage = Usage { op, opset: first, inputs: Default::default(), outputs: Default::default() };
            let advice = target.support(&usage).map_or_else(|lack| lack.reason, |_| format!("try --opset {first}"));
            decline!("{op} needs opset {first}, and the model has {opset}; {advice}")
        }
        None if !op.domain().is_empty() => decline!("{op} is not a standard operator, and the pass is a portable one"),
        _ => decline!("{op} is not a standard operator at opset {opset}"),
    }
}

fn changes_an_open_size(before: &Fact, after: &Fact) -> bool {
    let mut sizes = before.shape.iter().flatten().zip(after.shape.iter().flatten());
    sizes.any(|(before, after)| before.as_int().is_none() && before != after)
}

/// Infers the new nodes, and refuses one that does not take its types, or a replacement of another type or shape.
/// Returns the facts of the new values.
fn types_are_kept(context: &Context, patch: &Patch) -> Match<FxHashMap<ValueId, Fact>> {
    let mut inferred: FxHashMap<ValueId, Fact> = FxHashMap::default();
    let unknown = Fact::default();
    for step in patch.builder.fragment.steps() {
        match step {
            Step::Constant { tensor, output } => drop(inferred.insert(*output, tensor.clone().into())),
            Step::Node { op, inputs, outputs } => {
                let operands = inputs.iter().map(|input| Some(fact_of(context, &inferred, &unknown, (*input)?)));
                let facts = context.infer(op, operands, outputs.len()).map_err(|error| decline!("{op}: {error}"))?;
                let sliced = inputs.first().copied().flatten().filter(|_| op.is("Slice") && context.opset == 10);
                let sliced = sliced.map(|x| fact_of(context, &inferred, &unknown, x)).zip(facts.first());
                require!(
                    !sliced.is_some_and(|(x, y)| changes_an_open_size(x, y)),
                    "at opset 10, ONNX's inference takes a Slice to keep a dynamic size"
                );
                inferred.extend(outputs.iter().zip(facts).filter_map(|(output, fact)| Some(((*output)?, fact))));
            }
            Step::Inline { .. } => {}
        }
    }
    for &(old, new) in &patch.replacements {
        let (before, after) = (context.facts.get(old), fact_of(context, &inferred, &unknown, new));
        require!(!contradict(before, after), "`{}` would change from {before} to {after}", context.model[old].name);
    }
    Ok(inferred)
}

fn fact_of<'a>(context: &Context<'a>, new: &'a FxHashMap<ValueId, Fact>, unknown: &'a Fact, id: ValueId) -> &'a Fact {
    match Fragment::position(id) {
        Some(_) => new.get(&id).unwrap_or(unknown),
        None => context.facts.get(id),
    }
}

fn contradict(a: &Fact, b: &Fact) -> bool {
    a.dtype.zip(b.dtype).is_some_and(|(a, b)| a != b) || infer::shapes_clash(a, b)
}

/// Finds a place after everything that the new nodes read and before everything that reads them.
/// The graph thus stays sorted, which also rules out cycles.
fn place(
    model: &Model,
    patch: &Patch,
    root: Option<NodeId>,
    graph: GraphId,
    removal: &Removal,
    operands: &[ValueId],
) -> Match<Option<NodeId>> {
    let too_late = |value: ValueId| decline!("`{}` is out of scope, or not computed early enough", model[value].name);
    let earlier = |a: NodeId, b: NodeId| if model.precedes(a, b) { a } else { b };
    let mut first_reader = None;
    for &(old, new) in &patch.replacements {
        for &reader in model[old].uses().iter().filter(|&&reader| !removal.covers(model, reader)) {
            let node = match reader {
                Use::Node(node, _) => Some(node),
                Use::Output(returner, _) if Fragment::position(new).is_none() && model[new].graph() == returner => None,
                Use::Output(returner, _) => model[returner].parent(),
            };
            match node {
                Some(node) if Fragment::position(new).is_some() => {
                    first_reader = first_reader.into_iter().chain(model.enclosing_node(node, graph)).reduce(earlier);
                }
                Some(node) if !model.is_available(new, node) => return Err(too_late(new)),
                None if Fragment::position(new).is_none() && model[new].graph() != model[old].graph() => {
                    return Err(too_late(new));
                }
                _ => {}
            }
        }
    }
    if patch.builder.fragment.steps().is_empty() {
        return Ok(None);
    }
    let candidates = match patch.ahead_of {
        Some(outer) => [Some(outer), None],
        None => [root.into_iter().chain(first_reader).reduce(earlier), first_reader],
    };
    let mut miss = Miss::NoMatch;
    for candidate in candidates.into_iter().flatten() {
        match operands.iter().find(|&&operand| !model.is_available(operand, candidate)) {
            Some(&late) => miss = too_late(late),
            None => return Ok(Some(candidate)),
        }
    }
    Err(miss)
}
