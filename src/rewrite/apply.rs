//! Carrying out an approved patch.

use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use super::checks::{Approved, can_be_renamed};
use super::fate::{Edit, Fate};
use super::removal::Removal;
use crate::error::{Result, invalid};
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Spliced, Use, ValueId};
use crate::ops::Fact;

/// What a patch touched, so that the driver knows where to look next.
#[derive(Default)]
pub(super) struct Applied {
    pub added: Vec<NodeId>,
    pub removed: Vec<NodeId>,
    pub constants: Vec<ValueId>,
    pub replaced: Vec<(ValueId, ValueId)>,
    pub fates: Vec<Fate>,
    /// The uses that now read another value.
    pub redirected: Vec<Use>,
}

pub(super) fn apply(model: &mut Model, facts: &mut Facts, approved: Approved) -> Result<Applied> {
    let Approved { patch, root, removal, position, .. } = approved;
    let first_new_value = model.value_capacity();
    let stem = patch.replacements.first().map_or(String::new(), |&(old, _)| model[old].name.clone());
    let spliced = position.map_or_else(Spliced::default, |before| model.splice(patch.builder.finish(), before, &stem));
    let mut applied = Applied { added: spliced.nodes.clone(), ..Applied::default() };
    label_nodes(model, &spliced.nodes, root, &removal);

    let mut named = FxHashSet::default();
    for &(old, new) in &patch.replacements {
        let new = spliced.resolve(new).ok_or_else(|| invalid!("`{}` comes from an omitted input", model[old].name))?;
        if new.index() >= first_new_value && named.insert(new) {
            model[new].name = model[old].name.clone();
            facts.set(new, facts.get(old).clone());
        }
        let is_own = |node: NodeId| spliced.nodes.first().is_some_and(|&first| node >= first);
        let mut uses = model[old].uses().to_vec();
        uses.retain(|&reader| !removal.covers(model, reader) && !matches!(reader, Use::Node(node, _) if is_own(node)));
        let returned = uses.iter().any(|&reader| is_returned_by_own_graph(model, old, reader));
        let stand_in = returned.then(|| take_over_name(model, old, new, &mut applied.added));
        for &reader in uses.iter().rev() {
            model.redirect(reader, stand_in.filter(|_| is_returned_by_own_graph(model, old, reader)).unwrap_or(new));
        }
        applied.redirected.extend(uses);
        applied.replaced.push((old, new));
    }

    let matched: SmallVec<[NodeId; 4]> = root.into_iter().chain(patch.absorbed).collect();
    let (replaced, told) = (&applied.replaced, &patch.told);
    applied.fates = Edit { model, removal: &removal, matched: &matched, spliced: &spliced, replaced, told }.fates();
    remove(model, facts, &removal);
    applied.removed = removal.nodes.into_iter().collect();
    for constant in spliced.constants {
        if model[constant].uses().is_empty() {
            model.remove_constant(constant);
        } else {
            facts.set(constant, model[constant].constant().cloned().map(Fact::from).unwrap_or_default());
            applied.constants.push(constant);
        }
    }
    for &node in &applied.added {
        import_domain(model, node);
        facts.update(model, node);
    }
    Ok(applied)
}

fn is_returned_by_own_graph(model: &Model, value: ValueId, reader: Use) -> bool {
    matches!(reader, Use::Output(graph, _) if graph == model[value].graph())
}

/// Gives a value that holds `new` under the name of the graph output `old`: `new` itself, or a copy.
fn take_over_name(model: &mut Model, old: ValueId, new: ValueId, added: &mut Vec<NodeId>) -> ValueId {
    let (graph, name) = (model[old].graph(), model[old].name.clone());
    if can_be_renamed(model, new, graph) {
        model[new].name = name;
        return new;
    }
    let copy = model.add_value(graph, name);
    added.push(model.append_node(graph, "Identity".into(), smallvec![Some(new)], smallvec![Some(copy)]));
    copy
}

/// A new node takes the name and notes of a removed node of its kind, or else is named after the root.
fn label_nodes(model: &mut Model, added: &[NodeId], root: Option<NodeId>, removal: &Removal) {
    const CANDIDATES: usize = 16;
    let mut heirlooms: Vec<NodeId> = removal.nodes.iter().copied().take(CANDIDATES).collect();
    heirlooms.sort_by(|&a, &b| model.compare_places(b, a));
    for &node in added.iter().rev() {
        if !model[node].name.is_empty() {
            continue;
        }
        // Among several of a kind, one that reads the same value is the counterpart; otherwise they pair up in order.
        let is_same_kind = |old: &NodeId| model[*old].op().op_type == model[node].op().op_type;
        let reads_the_same = |old: &NodeId| is_same_kind(old) && model[*old].input(0) == model[node].input(0);
        let counterpart = heirlooms.iter().position(reads_the_same).or_else(|| heirlooms.iter().position(is_same_kind));
        if let Some(old) = counterpart.map(|position| heirlooms.remove(position)) {
            (model[node].name, model[node].notes) = (model[old].name.clone(), model[old].notes.clone());
        } else if let Some(root) = root {
            if !model[root].name.is_empty() {
                model[node].name = format!("{}/{}", model[root].name, model[node].op().op_type);
            }
            if added.last() == Some(&node) {
                model[node].notes = model[root].notes.clone();
            }
        }
    }
}

fn remove(model: &mut Model, facts: &mut Facts, removal: &Removal) {
    for &node in &removal.nodes {
        if !model[node].is_removed() {
            model.remove_node(node);
        }
        // Facts share the data of constants, which would otherwise outlive them.
        for &output in model[node].outputs().iter().flatten() {
            facts.set(output, Fact::default());
        }
    }
    for &constant in &removal.constants {
        if model[constant].initializer().is_some() {
            model.remove_constant(constant);
        }
        facts.set(constant, Fact::default());
    }
}

/// An inlined node's domain is imported at the version that its function used.
fn import_domain(model: &mut Model, node: NodeId) {
    let inner = model[node].op().attributes.graphs().flat_map(|graph| model.nested_nodes(graph));
    for node in inner.chain([node]).collect::<Vec<_>>() {
        let domain = model[node].op().domain();
        if model.header.opsets.version(domain).is_none() {
            let version = model.functions.iter().find_map(|function| function.opsets.version(domain)).unwrap_or(1);
            let domain = domain.to_owned();
            model.header.opsets.import(&domain, version);
        }
    }
}
