//! The operands of a fused attention, with the cache that it extends.

use super::operand::{Form, Heads, Sequence, Source, Trace};
use super::product::Factor;
use super::sizes::Sizes;
use crate::dim::Dim;
use crate::ir::{Operator, ValueId};
use crate::ops::Concat;
use crate::rewrite::{Match, Node, Patch};

/// Where the fused operator reads its operands.
pub(super) struct Operands<'a> {
    /// The query, and the new keys and values.
    pub sources: [Source<'a>; 3],
    /// The Concats that append the new keys and values to the past ones.
    pub cache: Option<[Node<'a>; 2]>,
    /// The number of keys, with the past ones.
    pub keys: Dim,
    pub scale: f32,
}

/// The Concat and the new rows, if a source is `Concat(past, new)` along the positions and nothing else reads it.
pub(super) fn appended<'a>(source: &Source<'a>, sizes: &Sizes) -> Option<(Node<'a>, Source<'a>)> {
    let concat = source.value.made_by("Concat").ok()?;
    let ([past, new], axis) = (concat.operands().ok()?, Concat::of(&concat.call().ok()?).ok()?.axis);
    if source.form != Form::Heads || !source.is_private || axis != 2 || past.fact().rank() != Some(4) {
        return None;
    }
    let shape = sizes.shape(new).ok().filter(|shape| shape.len() == 4)?;
    let heads = Heads { length: shape[2].clone(), ..source.heads.clone() };
    let mut sources = Trace::of(Factor::plain(new), sizes).sources(&heads).into_iter();
    Some((concat, sources.find(|new| new.scale == 1.0 && new.heads == heads)?))
}

impl Operands<'_> {
    /// Adds the fused node, with the cache after the given inputs. Its further outputs take the place of the cache's
    /// Concats. Returns its result, and the extended values if there is a cache.
    pub fn write<const N: usize>(
        &self,
        patch: &mut Patch,
        op: Operator,
        inputs: [Option<ValueId>; N],
    ) -> Match<(ValueId, Option<Sequence>)> {
        let past = self.cache.iter().flatten().map(|concat| concat.input_slots()[0]);
        let outputs =
            patch.node_with_outputs(op, inputs.into_iter().chain(past), if self.cache.is_some() { 3 } else { 1 });
        for (&concat, &present) in self.cache.iter().flatten().zip(&outputs[1..]) {
            patch.absorb([concat]).replace(concat.output()?, present);
        }
        Ok((outputs[0], outputs.get(2).copied().map(Sequence::Heads)))
    }
}
