//! Looking from a Conv to the image that it reads, which an export from TensorFlow has with its channels last.

use crate::ir::ValueId;
use crate::ops::Transpose;
use crate::rewrite::{Match, Node, OrMiss, Patch, Value};

/// The first operand of a Conv or, if that is a Transpose, the operand of the Transpose.
pub(super) struct ConvInput<'a> {
    pub value: Value<'a>,
    /// The Conv or the Transpose.
    pub reader: Node<'a>,
    /// The axis of `value` that holds the channels.
    pub axis: usize,
    is_transposed: bool,
}

impl<'a> ConvInput<'a> {
    pub fn of(conv: Node<'a>) -> Match<ConvInput<'a>> {
        let value = conv.input(0)?;
        let Some(reader) = value.made_by("Transpose").ok().filter(|_| value.private_to(conv).is_ok()) else {
            return Ok(ConvInput { value, reader: conv, axis: 1, is_transposed: false });
        };
        let axis = *Transpose::of(&reader.call()?)?.perm.get(1).or_miss()?;
        Ok(ConvInput { value: reader.input(0)?, reader, axis, is_transposed: true })
    }

    /// What a new Conv must read for `new` to stand in for `value`.
    pub fn replaced_by(&self, new: ValueId, patch: &mut Patch) -> Match<ValueId> {
        if self.is_transposed { patch.absorb([self.reader]).copy_first(self.reader, &[(0, new)]) } else { Ok(new) }
    }
}
