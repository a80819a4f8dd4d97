//! Working out which values an input may take, from the nodes that read it.

use rustc_hash::FxHashSet;

use crate::dim::Dim;
use crate::infer::Facts;
use crate::ir::{Model, NodeId, Use, ValueId};
use crate::ops::{self, Call, Class, Trait};
use crate::tensor::DType;

/// What a graph does with a tensor, as far as that restricts its values.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    /// Any value will do.
    Free,
    /// Positions along axes of these sizes, less an offset that the graph adds. Sizes that are unknown are left out.
    Index(Vec<Dim>),
    /// One for a real position and zero for padding.
    Mask,
    /// How many positions of each row are real, out of this many if that is known.
    Length(Option<Dim>),
    /// The target of a Reshape.
    Target,
    /// Axes, which must differ from each other.
    Axes,
    /// Sizes, counts, or amounts of padding.
    Count,
    /// A divisor, a variance, a scale, or the operand of a root or logarithm.
    Positive,
    /// A probability, or the operand of an inverse trigonometric function.
    Fraction,
}

/// Follows a value through the nodes that only move or convert its elements, to those that interpret them.
pub(super) fn role_of(model: &Model, facts: &Facts, source: ValueId) -> Role {
    let is_integer = facts.get(source).dtype.is_some_and(DType::is_integer);
    let (mut role, mut limits) = (None, None::<Vec<Dim>>);
    let mut seen = FxHashSet::default();
    let mut pending = vec![(source, 0)];
    while let Some((value, offset)) = pending.pop() {
        for &reader in model[value].uses() {
            let Use::Node(node, slot) = reader else { continue };
            if let Some(sizes) = indexed_sizes(model, facts, node, slot as usize) {
                limits.get_or_insert_default().extend(sizes.into_iter().map(|size| size - Dim::from(offset)));
            }
            let Some(reader) = Reader::new(model, facts, node, slot) else { continue };
            role = role.or_else(|| reader.role(is_integer));
            if let Some(shift) = reader.carried(is_integer) {
                let outputs = model[node].outputs().iter().flatten().filter(|&&output| seen.insert(output));
                pending.extend(outputs.map(|&output| (output, offset + shift)));
            }
        }
    }
    let name = model[source].name.to_ascii_lowercase();
    let rank = facts.get(source).rank().unwrap_or(0);
    match (limits, role) {
        _ if name.contains("mask") && rank > 0 => Role::Mask,
        (Some(limits), _) => Role::Index(limits),
        (None, Some(role)) => role,
        _ if is_integer && rank <= 1 && name.contains("len") => Role::Length(None),
        _ => Role::Free,
    }
}

/// The constants that a graph compares an integer input with, such as a sampling rate or the id of padding.
pub(super) fn landmarks(model: &Model, facts: &Facts, source: ValueId) -> Vec<f64> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    let mut pending = Vec::from_iter(facts.get(source).dtype.filter(|dtype| dtype.is_integer()).map(|_| source));
    while let Some(value) = pending.pop() {
        for &reader in model[value].uses() {
            let Use::Node(node, slot) = reader else { continue };
            let Some(reader) = Reader::new(model, facts, node, slot) else { continue };
            if let Some(other) = reader.compared_with() {
                found.extend(reader.number(other).filter(|number| number.abs() < 1e6 && !found.contains(number)));
            } else if reader.carried(true) == Some(0) {
                pending.extend(model[node].outputs().iter().flatten().filter(|&&output| seen.insert(output)));
            }
        }
        if found.len() >= 4 {
            break;
        }
    }
    found
}

/// If a node's operand holds indices, the known sizes of the axes that they run along.
fn indexed_sizes(model: &Model, facts: &Facts, node: NodeId, slot: usize) -> Option<Vec<Dim>> {
    let call = facts.call(model, node)?;
    match call.op.role(slot) {
        ops::Role::Index(sizes) => Some(sizes(&call)),
        _ => None,
    }
}

/// One input slot of a node whose operator the table knows.
struct Reader<'a> {
    model: &'a Model,
    node: NodeId,
    call: Call<'a>,
    slot: usize,
}

impl<'a> Reader<'a> {
    fn new(model: &'a Model, facts: &'a Facts, node: NodeId, slot: u32) -> Option<Reader<'a>> {
        Some(Reader { model, node, call: facts.call(model, node)?, slot: slot as usize })
    }

    /// The content of one of the node's inputs, if that is a single known number.
    fn number(&self, slot: usize) -> Option<f64> {
        let constant = self.call.optional(slot)?.constant()?;
        (constant.len() == 1).then(|| constant.to_f64s().ok()?.pop())?
    }

    /// The slot of the operand that the node compares this one with.
    fn compared_with(&self) -> Option<usize> {
        let op = self.call.op;
        1usize.checked_sub(self.slot).filter(|_| op.has(Trait::Compares) && op.class == Class::Broadcasting)
    }

    /// If the node's outputs hold this operand's elements, the amount that it adds to them.
    fn carried(&self, is_integer: bool) -> Option<i64> {
        match (self.call.op.name, self.slot) {
            (_, slot) if self.call.op.moves(slot) => Some(0),
            (_, 0) if self.call.op.has(Trait::Converts) => Some(0),
            ("Add", slot @ (0 | 1)) if is_integer => {
                Some(self.number(1 - slot).map_or(0, |n| n.clamp(0.0, 1e9) as i64))
            }
            ("Add", slot @ (0 | 1)) => self.number(1 - slot).map(|_| 0),
            _ => None,
        }
    }

    fn role(&self, is_integer: bool) -> Option<Role> {
        Some(match self.call.op.role(self.slot) {
            ops::Role::Mask if is_integer => Role::Mask,
            ops::Role::Length(longest) => Role::Length(longest(&self.call)),
            ops::Role::Target => Role::Target,
            ops::Role::Axes => Role::Axes,
            ops::Role::Size | ops::Role::Count => Role::Count,
            ops::Role::Divisor | ops::Role::Positive | ops::Role::Scales => Role::Positive,
            ops::Role::Fraction => Role::Fraction,
            _ => return self.role_in_idiom(is_integer),
        })
    }

    /// The role that follows from the node's attributes or other operands, where the operator itself gives none.
    fn role_in_idiom(&self, is_integer: bool) -> Option<Role> {
        Some(match (self.call.op.name, self.slot) {
            ("Cast", 0) if is_integer && self.call.int("to").ok() == Some(DType::Bool.code().into()) => Role::Mask,
            ("Sub", 1) if is_integer && self.number(0) == Some(1.0) => Role::Mask,
            ("Pow", 0) if self.number(1).is_none_or(|exponent| exponent < 0.0 || exponent.fract() != 0.0) => {
                Role::Positive
            }
            ("Equal", _) => return None,
            _ if self.is_range(self.compared_with()?) => Role::Length(None),
            _ => return None,
        })
    }

    /// Whether an input of the node counts 0, 1, 2 and so on.
    fn is_range(&self, slot: usize) -> bool {
        let producer = |node: NodeId, slot| self.model[self.model[node].input(slot)?].producer();
        let mut chain = std::iter::successors(producer(self.node, slot), |&node| producer(node, 0));
        let reshapes = ["Unsqueeze", "Reshape", "Expand", "Cast"];
        let source = chain.find(|&node| !reshapes.iter().any(|name| self.model[node].op().is(name)));
        source.is_some_and(|node| self.model[node].op().is("Range"))
    }
}
