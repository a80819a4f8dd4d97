//! ```text
//! y = ConvTranspose<strides = s>(x, w)   =>   y = Slice(interleave(Conv(x, w')))
//! ```
//!
//! The outputs at `s·q + p` use only the taps `p`, `p + s`, `p + 2s` and so on. Each phase `p` is thus a plain
//! convolution, and one Conv with `s` times the features computes them all. Interleaving them is a DepthToSpace for
//! an image, and a Transpose for a signal. That replaces the scattered sums of a runtime's ConvTranspose.
//!
//! Where the stride does not divide the kernel, zero taps fill it up, and they spread a NaN or an infinity further.

use super::check_opset;
use super::convolution::Convolution;
use super::sizes::{Size, reshape_entries};
use crate::ir::Operator;
use crate::rewrite::{Answer, Match, Node, Pass, Rule, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "conv-transpose-as-conv",
    "Computes a transposed convolution as a plain one and a shuffle",
    &[Rule::on(&["ConvTranspose"], rewrite)],
)
.offering_alternatives();

fn rewrite(node: Node) -> Answer {
    let conv = Convolution::of(node)?;
    let (window, attributes) = (&conv.window, &node.op().attributes);
    let (axes, stride, features) = (window.rank(), window.strides[0], conv.weights.shape()[1]);
    require!(window.strides.iter().all(|&other| other == stride), "DepthToSpace needs one stride for both axes");
    require!(window.dilations.iter().all(|&dilation| dilation == 1), "its kernel is dilated");
    require!(window.kernel.iter().all(|&taps| taps >= stride), "its stride is longer than its kernel");
    require!(attributes.get("output_shape").is_none(), "its padding depends on the input's size");
    let extra = attributes.ints("output_padding")?.map_or(vec![0; axes], <[i64]>::to_vec);
    matching!(extra.len() == axes && extra.iter().all(|extra| (0..stride as i64).contains(extra)));
    check_opset(node)?;
    node.offer(&PASS, "conv", stride > 1)?;

    let taps: Vec<usize> = window.kernel.iter().map(|taps| taps.div_ceil(stride)).collect();
    let (mut pads, mut ranges) = (vec![0; 2 * axes], Vec::new());
    for axis in 0..axes {
        let [before, after] = conv.pads(axis);
        let surplus = (taps[axis] * stride - window.kernel[axis] + after) as i64 - extra[axis];
        // The output padding may reach past the last phase, where one more step yields the bare bias.
        let steps = usize::from(surplus < 0);
        (pads[axis], pads[axes + axis]) = (taps[axis] - 1, taps[axis] - 1 + steps);
        let surplus = surplus + (steps * stride) as i64;
        ranges.push([2 + axis as i64, before as i64, if surplus == 0 { i64::MAX } else { -surplus }]);
    }

    let mut patch = node.patch();
    patch.exempt_from_budget();
    let weights = patch.constant(weights_by_phase(&conv, &taps)?);
    let bias = conv.bias.map(|bias| bias_by_phase(bias.constant()?, stride, axes)).transpose()?;
    let inputs = [Some(conv.input.id), Some(weights), bias.map(|bias| patch.constant(bias))];
    let phases = patch.node(Operator::new("Conv").with("kernel_shape", &taps[..]).with("pads", &pads[..]), inputs);
    let uncropped = if axes == 2 {
        patch.node(Operator::new("DepthToSpace").with("blocksize", stride as i64).with("mode", "CRD"), [phases])
    } else {
        let steps = Size::of(&mut patch, conv.input, 2)?.plus(&mut patch, pads[1]);
        let phases = reshape_entries(&mut patch, phases, &[features.into(), stride.into(), steps]);
        let (interleaved, length) = (patch.transpose(phases, &[0, 1, 3, 2]), steps.times(&mut patch, stride));
        reshape_entries(&mut patch, interleaved, &[features.into(), length])
    };
    let result = patch.slice(uncropped, &ranges);
    patch.finish(result)
}

/// Turns `[channels, features, kernel...]` into `[features and phases, channels, taps...]`, with the taps reversed.
fn weights_by_phase(conv: &Convolution, taps: &[usize]) -> Match<Tensor> {
    let (shape, stride) = (conv.weights.shape(), conv.window.strides[0]);
    // A signal counts as an image of one row.
    let as_image = |sizes: &[usize]| if let [width] = *sizes { [1, width] } else { [sizes[0], sizes[1]] };
    let ([height, width], [rows, columns]) = (as_image(&shape[2..]), as_image(taps));
    let [down, across] = as_image(&conv.window.strides);
    let (values, mut moved) = (conv.weights.values::<f32>()?, Vec::new());
    for (feature, p, q, channel, i, j) in ndarray::indices((shape[1], down, across, shape[0], rows, columns)) {
        let (row, column) = ((rows - 1 - i) * down + p, (columns - 1 - j) * across + q);
        let place = ((channel * shape[1] + feature) * height + row) * width + column;
        moved.push(if row < height && column < width { values[place] } else { 0.0 });
    }
    Ok(Tensor::new(&[&[shape[1] * stride.pow(taps.len() as u32), shape[0]], taps].concat(), moved)?)
}

fn bias_by_phase(bias: &Tensor, stride: usize, axes: usize) -> Match<Tensor> {
    let (values, phases) = (bias.values::<f32>()?, stride.pow(axes as u32));
    Ok(Tensor::vector(values.iter().flat_map(|&value| std::iter::repeat_n(value, phases)).collect::<Vec<_>>()))
}
