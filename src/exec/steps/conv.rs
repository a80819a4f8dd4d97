//! Convolutions of signals and images with constant weights.

use super::spatial::{Layer, window_axes};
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
    let shape = sizes(task, &conv, &conv.window.pads_for(x.shape().get(2..)?).ok()?)?;
    require!(w.shape()[..2] == [shape.features, shape.channels / shape.groups]);
    require!(is_modest(&shape, shape.axes.map(|axis| axis.reach(axis.output))));
    let storage = if shape.reads_planar() && !is_channels_last { Storage::Planar } else { Storage::ChannelsLast };
    let kernel = Convolution::new(shape, storage, settings.isa, settings.threads);
    layer(task, kernel, activation, task.output(0)?.len() * (w.len() / shape.features))
}

pub(super) fn conv_transpose<'a>(task: Task<'a>, settings: Settings) -> Option<(Link, Layer<'a>)> {
    let conv = ops::Conv::of(&task.call()).ok()?;
    let (x, w, y) = (task.input(0)?, task.input(1)?, task.output(0)?);
    let pads = conv.window.transposed_pads(&task.call(), x.shape().get(2..)?, y.shape().get(2..)?).ok()?;
    let shape = sizes(task, &conv, &pads)?;
    require!(w.shape()[..2] == [shape.channels, shape.features / shape.groups]);
    // Each phase pads its input with zeros, which the operator itself never multiplies by a weight.
    require!(w.constant()?.is_finite());
    let phases = shape.axes[0].stride.saturating_mul(shape.axes[1].stride);
    let reach = shape.axes.map(|axis| Axis { stride: 1, ..axis }.reach(axis.output));
    require!(phases <= MAX_PHASES && is_modest(&shape, reach));
    let kernel = Convolution::transposed(shape, settings.isa, settings.threads);
    layer(task, kernel, Activation::Identity, x.len() * (w.len() / shape.channels))
}

/// The sizes, if the kernel can take the operands.
fn sizes(task: Task, conv: &ops::Conv, pads: &[usize]) -> Option<ConvShape> {
    let (x, w, y) = (task.input(0)?, task.input(1)?, task.output(0)?.float()?);
    let axes = window_axes(&conv.window, pads, x.shape(), y.shape())?;
    let (batch, channels, features, groups) = (x.shape()[0], x.shape()[1], y.shape()[1], conv.group);
    let fits = task.inputs().all(|input| input.float().is_some())
        && w.constant().is_some()
        && w.rank() == x.rank()
        && channels % groups == 0
        && features % groups == 0
        && task.input(2).is_none_or(|bias| bias.len() == features)
        && task.input(3).is_none_or(|residual| residual.shape() == y.shape());
    fits.then_some(ConvShape { batch, channels, features, groups, axes })
}

/// Whether a padded image of this size is in proportion to the operands, since the kernel may copy that much.
fn is_modest(shape: &ConvShape, [height, width]: [usize; 2]) -> bool {
    let [rows, columns] = shape.axes;
    height.saturating_mul(width) <= 16 * (rows.input * columns.input + rows.output * columns.output + 1024)
}

fn layer(task: Task, kernel: Convolution, activation: Activation, multiply_adds: usize) -> Option<(Link, Layer)> {
    let layer = Layer { task, residual: task.input(3), activation, y: task.output(0)?, flops: 2 * multiply_adds };
    Some((Link::Conv(kernel), layer))
}
