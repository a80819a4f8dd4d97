//! ```text
//! a = Add(x, y)  b = Add(y, x)   =>   a = Add(x, y), read in place of b too
//! ```
//!
//! Two nodes are equal if they apply one operator to the same values, with the same attributes once defaults
//! are filled in. A node in a subgraph may reuse one from an enclosing graph.
//!
//! Random operators are never equal, and neither are unknown ones, which might be random.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::ir::{AttrValue, NodeId, ValueList};
use crate::ops::Fallback;
use crate::rewrite::{Answer, Miss, Node, Pass, Roots, Rule, matching, require};

pub const PASS: Pass = Pass::exact(
    "common-subexpressions",
    "Computes equal nodes once",
    &[Rule::remembering(Roots::Any, || {
        let mut seen = FxHashMap::default();
        Box::new(move |node| reuse(node, &mut seen))
    })],
);

fn reuse(node: Node, seen: &mut FxHashMap<u64, SmallVec<[NodeId; 2]>>) -> Answer {
    matching!(node.op().attributes.graphs().next().is_none() && !node.is("Identity") && may_have_twin(node));
    let bucket = seen.entry(fingerprint(node)).or_default();
    let Some(twin) = bucket.iter().map(|&id| node.node(id)).find(|&twin| twin != node && can_serve(twin, node)) else {
        if !bucket.contains(&node.id) {
            bucket.push(node.id);
        }
        return Err(Miss::NoMatch);
    };
    require!(node.is_pure(), "{node} may be random, so it need not equal {twin}");
    let mut patch = node.patch();
    patch.replace_outputs(node, node.model()[twin.id].outputs().iter().copied());
    Ok(patch)
}

/// A twin would be a second reader of each input, so most nodes need no lookup.
fn may_have_twin(node: Node) -> bool {
    !node.is("Constant") && node.inputs().all(|input| input.sole_reader().is_none())
}

fn can_serve(twin: Node, node: Node) -> bool {
    let (model, a, b) = (node.model(), twin.op(), node.op());
    let slots = |node: Node| model[node.id].outputs();
    // The number of outputs is part of the meaning of Split, and of BatchNormalization in old opsets.
    let has_outputs = slots(twin).len() == slots(node).len()
        && slots(twin)
            .iter()
            .zip(slots(node))
            .all(|(theirs, ours)| ours.is_none() || theirs.is_some_and(|theirs| model.is_available(theirs, node.id)));
    !model[twin.id].is_removed()
        && (a.domain(), &a.op_type, &a.overload) == (b.domain(), &b.op_type, &b.overload)
        && operands(twin) == operands(node)
        && has_outputs
        && telling_attributes(twin).count() == telling_attributes(node).count()
        && telling_attributes(twin)
            .all(|(name, value)| b.attributes.get(name).is_some_and(|other| same_bits(value, other)))
}

fn operands(node: Node) -> ValueList {
    let mut operands = ValueList::from_slice(node.input_slots());
    if operands.len() >= 2 && node.entry().is_some_and(|entry| entry.commutative) {
        operands[..2].sort_unstable();
    }
    operands
}

/// The attributes that differ from their defaults.
fn telling_attributes<'a>(node: Node<'a>) -> impl Iterator<Item = (&'a str, &'a AttrValue)> {
    let is_default = move |name, value: &AttrValue| match (node.entry().and_then(|op| op.default_of(name)), value) {
        (Some(Fallback::Int(default)), AttrValue::Int(value)) => default == *value,
        (Some(Fallback::Float(default)), AttrValue::Float(value)) => default.to_bits() == value.to_bits(),
        (Some(Fallback::String(default)), AttrValue::String(value)) => default.as_bytes() == value,
        _ => false,
    };
    let given = node.op().attributes.iter().map(|(name, attribute)| (name, &attribute.value));
    given.filter(move |(name, value)| !is_default(name, value))
}

fn same_bits(a: &AttrValue, b: &AttrValue) -> bool {
    match (a, b) {
        (AttrValue::Float(a), AttrValue::Float(b)) => a.to_bits() == b.to_bits(),
        (AttrValue::Floats(a), AttrValue::Floats(b)) => a.iter().map(|v| v.to_bits()).eq(b.iter().map(|v| v.to_bits())),
        (AttrValue::Tensor(a), AttrValue::Tensor(b)) => a.tensor == b.tensor,
        _ => a == b,
    }
}

fn fingerprint(node: Node) -> u64 {
    let hash_of = |(name, value): (&str, &AttrValue)| {
        let mut hasher = FxBuildHasher.build_hasher();
        name.hash(&mut hasher);
        match value {
            AttrValue::Int(value) => value.hash(&mut hasher),
            AttrValue::Ints(values) => values.hash(&mut hasher),
            AttrValue::Float(value) => value.to_bits().hash(&mut hasher),
            AttrValue::String(value) => value.hash(&mut hasher),
            _ => {}
        }
        hasher.finish()
    };
    // A sum, because the order of attributes means nothing.
    let attributes = telling_attributes(node).map(hash_of).fold(0, u64::wrapping_add);
    FxBuildHasher.hash_one((&node.op().op_type, operands(node), attributes))
}
