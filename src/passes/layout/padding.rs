//! What fills the lanes that pad the last block of channels.
//!
//! Zero weights would turn an infinite input into NaN there, and the next Conv would spread that to every channel,
//! although the original may have tamed the infinity with a Tanh or a Clip. So a Conv fills the lanes with copies of
//! its last channel, and the next one reads them with faint weights that have the sign of that channel's. A lane is
//! then infinite only where the last channel is, and adds the infinity that is added anyway.

use crate::error::Result;
use crate::ops::Class;
use crate::ops::nchwc::{CONV, FAINT_WEIGHT, REORDER_INPUT, fit_axis};
use crate::rewrite::Value;
use crate::tensor::Tensor;

/// How many nodes the proof that lanes are copies may visit.
const MAX_VISITS: usize = 64;

/// Extends the first axis, that of the output channels, with copies of the last one.
pub(super) fn repeat_last_output(tensor: &Tensor, channels: usize) -> Result<Tensor> {
    extend(tensor, 0, channels, |number| number)
}

/// Extends the input channels of a Conv's weights with faint ones.
pub(super) fn read_faintly(weights: &Tensor, channels: usize) -> Result<Tensor> {
    extend(weights, 1, channels, |weight| if weight == 0.0 { 0.0 } else { FAINT_WEIGHT.copysign(weight) })
}

fn extend(tensor: &Tensor, axis: usize, size: usize, from_last: fn(f32) -> f32) -> Result<Tensor> {
    let padded = fit_axis(tensor, axis, size)?;
    let (real, inner) = (tensor.shape()[axis], tensor.shape()[axis + 1..].iter().product::<usize>());
    if real == size || tensor.is_empty() {
        return Ok(padded);
    }
    let mut numbers = padded.values::<f32>()?.into_owned();
    for channels in numbers.chunks_mut(size * inner) {
        let (given, lanes) = channels.split_at_mut(real * inner);
        let last = given[given.len() - inner..].iter().cycle();
        lanes.iter_mut().zip(last).for_each(|(lane, &number)| *lane = from_last(number));
    }
    Tensor::new(padded.shape(), numbers)
}

/// Whether the padding of a blocked value is sure to copy its last channel. ReorderInput pads with zeros instead.
pub(super) fn copies_last_channel(blocked: Value) -> bool {
    let mut pending = vec![blocked];
    for _ in 0..MAX_VISITS {
        let Some(value) = pending.pop() else { return true };
        let Some(node) = value.producer().filter(|node| !node.is(REORDER_INPUT)) else { return false };
        if node.is(CONV) {
            let is_depthwise = node.op().attributes.int("group").ok().flatten().is_some_and(|group| group > 1);
            pending.extend(node.optional(0).filter(|_| is_depthwise).into_iter().chain(node.optional(3)));
        } else if node.class() == Class::Broadcasting {
            pending.extend(node.inputs().filter(|input| input.scalar().is_none()));
        } else {
            pending.extend(node.optional(0));
        }
    }
    false
}
