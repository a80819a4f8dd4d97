//! A node on transposed data, as the operator table renumbers it.

use crate::ir::{ValueId, ValueList};
use crate::ops::{Class, Renumbered};
use crate::passes::transposes::Permutation;
use crate::rewrite::{Match, Node, OrMiss, Patch, Value, matching};

/// A node as it would be if its data were transposed by some permutation.
pub struct Adapted<'a> {
    pub node: Node<'a>,
    /// How its outputs are then transposed.
    pub output_perm: Permutation,
    pub call: Renumbered,
}

impl<'a> Adapted<'a> {
    pub fn of(node: Node<'a>, perm: &Permutation) -> Match<Adapted<'a>> {
        let widest = if node.class() == Class::Broadcasting { node.output()? } else { node.input(0)? };
        matching!(widest.fact().rank() == Some(perm.len()) && node.op().attributes.graphs().next().is_none());
        let call = node.call()?.renumbered(&perm.inverse()).or_miss()?;
        Ok(Adapted { node, output_perm: perm.without(&call.dropped), call })
    }

    /// The inputs that must be transposed.
    pub fn data(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        let node = self.node;
        (0..self.call.data_slots).filter_map(move |slot| node.optional(slot))
    }

    /// The inputs that are read as they are.
    pub fn kept_parameters(&self) -> impl Iterator<Item = Value<'a>> {
        let slots = self.call.data_slots..self.node.input_slots().len();
        let is_kept = |slot: &usize| self.call.parameters.iter().all(|(changed, _)| changed != slot);
        slots.filter(is_kept).filter_map(|slot| self.node.optional(slot))
    }

    /// Writes the node, given its transposed data, and returns its outputs.
    pub fn write(&self, patch: &mut Patch, data: Vec<ValueId>) -> ValueList {
        let mut inputs = self.node.input_slots().to_vec();
        inputs.iter_mut().zip(data).for_each(|(input, data)| *input = Some(data));
        for (slot, parameter) in &self.call.parameters {
            inputs.resize(inputs.len().max(slot + 1), None);
            inputs[*slot] = parameter.clone().map(|tensor| patch.constant(tensor));
        }
        let wanted: Vec<bool> = self.node.model()[self.node.id].outputs().iter().map(Option::is_some).collect();
        let mut op = self.node.op().clone();
        op.attributes = self.call.attributes.clone();
        patch.node_with_slots(op, inputs, &wanted)
    }
}
