//! ```text
//! y = Conv(x, w)   =>   y = Transpose(MatMul(Gather(Transpose(x)), w))
//! ```
//!
//! With the channels last, each window is one row of a matrix, and a 1x1 kernel needs no Gather. A runtime packs a
//! MatMul's weights once and takes the whole batch in one product, which pays where an image has few positions.

use super::check_opset;
use super::convolution::Convolution;
use super::sizes::{SAME, Size, reshape_entries};
use super::windows::{self, Order, Sweep, to_channels_first, to_channels_last};
use crate::ir::ValueId;
use crate::rewrite::{Answer, Match, Node, Pass, Patch, Rule};

pub const PASS: Pass = Pass::rounding(
    "conv-as-matmul",
    "Computes a convolution as a MatMul of its windows",
    &[Rule::on(&["Conv"], rewrite)],
)
.offering_alternatives();

/// Up to this many output positions, reading the weights costs more than copying the windows.
const FEW_POSITIONS: usize = 64;

fn rewrite(node: Node) -> Answer {
    let conv = Convolution::of(node)?;
    let (window, rank) = (&conv.window, conv.rank());
    let is_pointwise =
        window.kernel.iter().chain(&window.strides).all(|&size| size == 1) && window.pads.iter().all(|&pad| pad == 0);
    if !is_pointwise {
        check_opset(node)?;
    }
    let mut sizes = node.output()?.shape()?.iter().skip(2);
    let positions = sizes.try_fold(1, |count: usize, size| count.checked_mul(size.as_usize()?));
    let has_few = positions.is_some_and(|count| count <= FEW_POSITIONS);
    node.offer(&PASS, "matmul", has_few || is_pointwise || rank == 3)?;

    let mut patch = node.patch();
    patch.exempt_from_budget();
    let image = to_channels_last(&mut patch, conv.input.id, rank);
    let rows = if is_pointwise { image } else { rows_of_windows(&mut patch, &conv, image)? };
    let weights = conv.weights_by_tap()?.reshape(&[conv.weights.len() / conv.features(), conv.features()])?;
    let weights = patch.constant(weights);
    let product = patch.node("MatMul", [rows, weights]);
    let result = conv.add_bias(&mut patch, product);
    let result = to_channels_first(&mut patch, result, rank);
    patch.finish(result)
}

fn rows_of_windows(patch: &mut Patch, conv: &Convolution, image: ValueId) -> Match<ValueId> {
    let (window, mut sweeps) = (&conv.window, Vec::new());
    for axis in 0..window.rank() {
        let (size, pads, stride) = (Size::of(patch, conv.input, 2 + axis)?, conv.pads(axis), window.strides[axis]);
        let room = size.plus(patch, pads[0] + pads[1]).minus(patch, window.extent(axis));
        let windows = room.over(patch, stride).plus(patch, 1);
        let (taps, dilation) = (window.kernel[axis], window.dilations[axis]);
        sweeps.push(Sweep { size, pads: pads.map(Size::from), taps, dilation, stride, windows });
    }
    let gathered = windows::gather(patch, image, conv.channels(), &sweeps, Order::WindowsFirst);
    let mut sizes = vec![SAME; window.rank()];
    sizes.push((conv.weights.len() / conv.features()).into());
    Ok(reshape_entries(patch, gathered, &sizes))
}
