//! Convolutions of signals, images and volumes with constant weights.

use super::spatial::{Layer, window_axes};
use super::volume::Depth;
use super::*;
use crate::exec::lower::Settings;
use crate::ops;
use graphwright_kernels::{Activation, Axis, ConvShape, Convolution, Link, Storage};

/// The most phases of a transposed convolution, each of which is planned apart.
const MAX_PHASES: usize = 4096;

/// A Conv or FusedConv. `is_channels_last` says how its input is stored now.
pub(super) fn conv<'a>(task: Task<'a>, is_channels_last: bool, settings: Settings) -> Option<(Link, Layer<'a>)> {
    let ops::FusedConv { conv, activation } = ops::FusedConv::of(&task.call()).ok()?;
    let (x, w) = (task.input(0)?, task.input(1)?);
    let shapes = [x.shape(), w.shape(), task.output(0)?.shape()];
    let (shape, depth) = ordinary_sizes(&conv, shapes).filter(|_| has_float_operands(task))?;
    let storage = if shape.reads_planar() && !is_channels_last { Storage::Planar } else { Storage::ChannelsLast };
    let kernel = Convolution::new(shape, storage, settings.isa, settings.threads);
    layer(task, kernel, depth, activation, task.output(0)?.len() * (w.len() / shape.features))
}

pub(super) fn conv_transpose<'a>(task: Task<'a>, settings: Settings) -> Option<(Link, Layer<'a>)> {
    let conv = ops::Conv::of(&task.call()).ok()?;
    let (x, w, y) = (task.input(0)?, task.input(1)?, task.output(0)?);
    let pads = conv.window.transposed_pads(&task.call(), x.shape().get(2..)?, y.shape().get(2..)?).ok()?;
    let (shape, depth) =
        sizes(&conv, &pads, [x.shape(), w.shape(), y.shape()], true).filter(|_| has_float_operands(task))?;
    require!(w.shape()[..2] == [x.shape()[1], shape.features / shape.groups]);
    // Each phase pads its input with zeros, which the operator itself never multiplies by a weight.
    require!(w.constant()?.is_finite());
    let phases = shape.axes[0].stride.saturating_mul(shape.axes[1].stride);
    let reach = shape.axes.map(|axis| Axis { stride: 1, ..axis }.reach(axis.output));
    require!(phases <= MAX_PHASES && is_modest(&shape, reach));
    let kernel = Convolution::transposed(shape, settings.isa, settings.threads);
    layer(task, kernel, depth, Activation::Identity, x.len() * (w.len() / x.shape()[1]))
}

/// The sizes of a convolution that is not transposed, given the shapes of the input, the weights and the result.
pub(super) fn ordinary_sizes(
    conv: &ops::Conv,
    shapes @ [x, w, _]: [&[usize]; 3],
) -> Option<(ConvShape, Option<Depth>)> {
    let (shape, depth) = sizes(conv, &conv.window.pads_for(x.get(2..)?).ok()?, shapes, false)?;
    let fits = w[..2] == [shape.features, x[1] / shape.groups];
    (fits && is_modest(&shape, shape.axes.map(|axis| axis.reach(axis.output)))).then_some((shape, depth))
}

/// For a volume, these are the sizes of the images into which its depth is stacked.
fn sizes(
    conv: &ops::Conv,
    pads: &[usize],
    [x, w, y]: [&[usize]; 3],
    is_transposed: bool,
) -> Option<(ConvShape, Option<Depth>)> {
    let (depth, axes) = window_axes(&conv.window, pads, x, y)?;
    let (channels, features, groups) = (x[1], y[1], conv.group);
    require!(
        w.len() == x.len() && w[2..] == conv.window.kernel[..] && channels % groups == 0 && features % groups == 0
    );
    let (slices, taps) = depth.map_or((1, 1), |depth| (depth.output, depth.taps));
    let depth = depth.map(|axis| Depth { axis, groups, is_transposed });
    require!(depth.is_none_or(|depth| depth.is_modest()));
    Some((ConvShape { batch: x[0] * slices, channels: channels * taps, features, groups, axes }, depth))
}

/// Whether the float kernels can take the operands.
fn has_float_operands(task: Task) -> bool {
    let Some(y) = task.output(0).and_then(Value::float) else { return false };
    task.inputs().all(|input| input.float().is_some())
        && task.input(1).is_some_and(Value::is_constant)
        && task.input(2).is_none_or(|bias| y.shape().get(1) == Some(&bias.len()))
        && task.input(3).is_none_or(|residual| residual.shape() == y.shape())
}

/// Whether a padded image of this size is in proportion to the operands, since the kernel may copy that much.
fn is_modest(shape: &ConvShape, [height, width]: [usize; 2]) -> bool {
    let [rows, columns] = shape.axes;
    height.saturating_mul(width) <= 16 * (rows.input * columns.input + rows.output * columns.output + 1024)
}

fn layer(
    task: Task,
    kernel: Convolution,
    depth: Option<Depth>,
    activation: Activation,
    multiply_adds: usize,
) -> Option<(Link, Layer)> {
    let layer =
        Layer { task, depth, residual: task.input(3), activation, y: task.output(0)?, flops: 2 * multiply_adds };
    Some((Link::Conv(kernel), layer))
}
