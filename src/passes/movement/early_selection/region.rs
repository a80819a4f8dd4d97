//! The nodes that a selection can move ahead of.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Selection;
use crate::dim::Dim;
use crate::ir::{Use, ValueId};
use crate::ops::{Class, Trait};
use crate::passes::shapes::reshape_to;
use crate::rewrite::{Match, Miss, Node, OrMiss, Patch, Value, WEIGHT_BYTES, decline, matching, require};

/// A region has no more nodes than this, which keeps the pass linear in the size of the graph.
const MAX_MEMBERS: usize = 128;

/// A node that computes the selected positions only.
struct Member<'a> {
    node: Node<'a>,
    /// The selected axis of its result.
    axis: usize,
    /// The slot and the axis of each operand that is selected from.
    operands: Vec<(usize, usize)>,
}

pub(super) struct Region<'a, 's> {
    root: Node<'a>,
    selection: &'s Selection<'a>,
    /// In graph order.
    members: Vec<Member<'a>>,
}

impl<'a, 's> Region<'a, 's> {
    /// Grows upward from the root, the latest node first, so that all readers of a result are settled before it is.
    pub fn behind(root: Node<'a>, selection: &'s Selection<'a>) -> Match<Region<'a, 's>> {
        let (model, last) = (root.model(), root.input(0)?.producer().or_miss()?);
        let mut region = Region { root, selection, members: Vec::new() };
        // The axis along which each input slot needs the selected positions only.
        let mut wanted = FxHashMap::from_iter([((root.id, 0), selection.axis)]);
        let mut pending = vec![last];
        while let Some(node) = pending.pop().filter(|_| region.members.len() < MAX_MEMBERS) {
            let axis_for = |reader: &Use| match *reader {
                Use::Node(reader, slot) => wanted.get(&(reader, slot as usize)).copied(),
                Use::Output(..) => None,
            };
            let member = match region.admit(node, axis_for) {
                Ok(member) => member,
                Err(miss) if node == last => return Err(miss),
                Err(_) => continue,
            };
            for &(slot, axis) in &member.operands {
                wanted.insert((node.id, slot), axis);
                let source = node.input(slot)?.producer().filter(|source| source.shares_graph(root));
                if let Some(source) = source.filter(|source| !pending.contains(source)) {
                    pending.insert(pending.partition_point(|other| model.precedes(other.id, source.id)), source);
                }
            }
            region.members.push(member);
        }
        region.members.reverse();
        region.release_epilogues();
        require!(!region.members.is_empty(), "runtimes fuse {last} with the product before it");
        Ok(region)
    }

    fn admit(&self, node: Node<'a>, axis_for: impl Fn(&Use) -> Option<usize>) -> Match<Member<'a>> {
        let (result, call) = (node.output()?, node.call()?);
        matching!(node.shares_graph(self.root) && node.outputs().count() == 1 && !result.is_constant());
        let uses = node.model()[result.id].uses();
        let axis = uses.iter().find_map(&axis_for).or_miss()?;
        let Some(followed) = call.followed(result.fact(), axis) else {
            matching!(node.has(Trait::Noisy));
            return Err(decline!("{node} mixes the positions along axis {axis}"));
        };
        require!(uses.iter().all(|reader| axis_for(reader) == Some(axis)), "all of {result} is also used elsewhere");
        let is_quantizer = |node: Node| node.has(Trait::Quantizes) || node.has(Trait::Dequantizes);
        let is_quantized = is_quantizer(node) || node.inputs().filter_map(Value::producer).any(is_quantizer);
        require!(!is_quantized, "runtimes run {node} on integers only while it stands next to its quantizers");

        let mut operands: Vec<(usize, usize)> = Vec::new();
        for input in followed {
            let operand = node.input(input.slot)?;
            let size = &operand.shape()?[input.axis];
            if *size != 1 {
                require!(
                    *size == self.selection.size,
                    "{operand} may or may not be broadcast along axis {}",
                    input.axis
                );
                let is_weight = operand.fact().constant().is_some_and(|it| it.byte_len() as u64 >= WEIGHT_BYTES);
                require!(!is_weight || operand.sole_reader().is_some(), "{operand} would be stored twice");
                // An Einsum may walk the diagonal of an operand.
                matching!(operands.iter().all(|&(slot, _)| slot != input.slot));
                operands.push((input.slot, input.axis));
            }
        }
        let member = Member { node, axis, operands };
        if node.class() == Class::Reshaping {
            self.write_reshape(&mut node.patch(), &member, node.input(0)?.id)?;
        }
        Ok(member)
    }

    /// Leaves a bias or an activation with the product that stays behind, as runtimes run the two as one.
    fn release_epilogues(&mut self) {
        let (mut kept, mut released) = (FxHashSet::default(), FxHashSet::default());
        self.members.retain(|member| {
            let sources = || member.operands.iter().filter_map(|&(slot, _)| member.node.optional(slot)?.producer());
            let is_product = |source: Node| source.has(Trait::Noisy) && !source.has(Trait::Normalizes);
            let is_epilogue = member.node.call().is_ok_and(|call| call.is_elementwise())
                && sources().all(|source| !kept.contains(&source.id))
                && sources().any(|source| is_product(source) || released.contains(&source.id));
            if is_epilogue { &mut released } else { &mut kept }.insert(member.node.id);
            !is_epilogue
        });
    }

    /// Writes the members for the selected positions, and returns the last one's result.
    pub fn write(&self, patch: &mut Patch) -> Match<ValueId> {
        let mut selected: FxHashMap<(ValueId, usize), ValueId> = FxHashMap::default();
        let mut last = Err(Miss::NoMatch);
        for member in &self.members {
            let mut changes = Vec::new();
            for &(slot, axis) in &member.operands {
                let whole = member.node.input(slot)?.id;
                let part = selected.entry((whole, axis)).or_insert_with(|| self.selection.apply(patch, whole, axis));
                changes.push((slot, *part));
            }
            let result = match (member.node.class(), &changes[..]) {
                (Class::Reshaping, &[(_, data)]) => self.write_reshape(patch, member, data)?,
                _ => patch.copy_first(member.node, &changes)?,
            };
            selected.insert((member.node.output()?.id, member.axis), result);
            patch.absorb([member.node]);
            last = Ok(result);
        }
        if self.members.iter().all(|member| member.node.has(Trait::Exact)) {
            patch.keeps_what_matters();
        }
        last
    }

    /// A reshape's own target may name the size of the whole axis, so it gets a new one.
    fn write_reshape(&self, patch: &mut Patch, member: &Member, data: ValueId) -> Match<ValueId> {
        let narrowed = |value: Value, axis: usize| -> Match<Vec<Dim>> {
            let mut shape = value.shape()?.to_vec();
            shape[axis] = self.selection.count.clone();
            Ok(shape)
        };
        let (node, &(_, source)) = (member.node, member.operands.first().or_miss()?);
        let (from, to) = (narrowed(node.input(0)?, source)?, narrowed(node.output()?, member.axis)?);
        let nonzero: Vec<Dim> = to.iter().filter(|size| node.is_never_zero(size)).cloned().collect();
        reshape_to(patch, node, data, [&from, &to], &nonzero)
    }
}
