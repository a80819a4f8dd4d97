//! The borders of a blocked region.

use crate::ir::{NCHWC, Operator, ValueId};
use crate::ops::nchwc::{Block, REORDER_INPUT, REORDER_OUTPUT, Reorder, TO_CHANNELS_FIRST, TO_CHANNELS_LAST};
use crate::ops::{self, Builder, Class};
use crate::rewrite::{Answer, Match, Node, OrMiss, Value, matching};

/// An operator of the blocked domain, with its block size on record.
pub(super) fn recording(op: impl Into<Operator>, block: Block) -> Operator {
    op.into().with(Block::ATTRIBUTE, block.size() as i64)
}

/// Whether the node is a blocked operator that records this block size.
pub(super) fn has_block(node: Node, block: Block) -> bool {
    node.op().domain() == NCHWC && Block::recorded(&node.op().attributes).is_ok_and(|found| found == Some(block))
}

fn is_reorder(node: Node, name: &str, channels_last: bool) -> bool {
    let reorder = || Reorder::of(&node.call().ok()?).ok();
    node.is(name) && reorder() == Some(Reorder { channels_last })
}

pub(super) fn is_transpose(node: Node, perm: [usize; 4]) -> bool {
    node.is("Transpose") && node.call().is_ok_and(|call| ops::Transpose::of(&call).is_ok_and(|view| view.perm == perm))
}

/// The blocked value that a plain one is a copy of.
pub(super) fn blocked_source(plain: Value) -> Match<Value> {
    plain.producer().filter(|&node| is_reorder(node, REORDER_OUTPUT, false)).or_miss()?.input(0)
}

/// The blocked form of a plain value, if the graph has it by the time that `reader` runs.
pub(super) fn existing<'a>(plain: Value<'a>, reader: Node) -> Option<Value<'a>> {
    let (source, channels_last) = entrance(plain);
    let mut entered = source.readers().filter(|&node| is_reorder(node, REORDER_INPUT, channels_last));
    let is_ready = |blocked: &Value| plain.model().is_available(blocked.id, reader.id);
    blocked_source(plain).ok().or_else(|| entered.find_map(|node| node.output_at(0).filter(is_ready)))
}

/// What a ReorderInput for this value would read, and whether that has its channels last.
pub(super) fn entrance(plain: Value) -> (Value, bool) {
    let transpose = plain.producer().filter(|&node| is_transpose(node, TO_CHANNELS_FIRST));
    transpose.and_then(|node| node.optional(0)).map_or((plain, false), |source| (source, true))
}

pub(super) fn enter(builder: &mut Builder, plain: Value, block: Block) -> ValueId {
    let (source, channels_last) = entrance(plain);
    builder.node(recording(REORDER_INPUT, block).with("channels_last", channels_last), [source])
}

pub(super) fn leave(builder: &mut Builder, blocked: ValueId, channels: usize, block: Block) -> ValueId {
    builder.node(recording(REORDER_OUTPUT, block).with("channels", channels as i64), [blocked])
}

/// `Transpose<perm = [0, 2, 3, 1]>(ReorderOutput(x))   =>   ReorderOutput<channels_last = 1>(x)`
pub(super) fn leave_channels_last(transpose: Node) -> Answer {
    matching!(is_transpose(transpose, TO_CHANNELS_LAST));
    let plain = transpose.input(0)?;
    let (blocked, reorder) = (blocked_source(plain)?, plain.producer().or_miss()?);
    let mut patch = transpose.patch();
    let result = patch.node(reorder.op().clone().with("channels_last", true), [blocked]);
    patch.finish(result)
}

/// `Flatten(ReorderOutput(x))   =>   Flatten(x)`, since one pixel of whole blocks lies the same in both layouts.
pub(super) fn skip_for_one_pixel(reshape: Node) -> Answer {
    matching!(reshape.class() == Class::Reshaping && !reshape.is("Identity"));
    let plain = reshape.input(0)?;
    let blocked = blocked_source(plain)?;
    matching!(blocked.has_shape_of(plain) && plain.shape()?[2..].iter().all(|size| *size == 1));
    matching!(plain.sole_reader().is_some());
    let mut patch = reshape.patch();
    let result = patch.copy_first(reshape, &[(0, blocked.id)])?;
    patch.finish(result)
}
