//! Convolutions of signals and images with constant weights. Their results are channels-last.

use super::spatial::{channels_last, window_axes};
use super::tail::Tail;
use super::*;
use crate::kernels::{Activation, Axis, ConvShape, Convolution, Epilogue, Storage};
use crate::ops;

pub(super) const RULES: Rules = &[("Conv", conv), ("com.microsoft.FusedConv", conv), ("ConvTranspose", conv_transpose)];

/// The most phases of a transposed convolution, each of which is planned apart.
const MAX_PHASES: usize = 4096;

fn conv<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let ops::FusedConv { conv, activation } = ops::FusedConv::of(&task.call()).ok()?;
    let (x, w) = (task.input(0)?, task.input(1)?);
    let shape = sizes(task, &conv, &conv.window.pads_for(x.shape().get(2..)?).ok()?)?;
    (w.shape()[..2] == [shape.features, shape.channels / shape.groups]).then_some(())?;
    is_modest(&shape, shape.axes.map(|axis| axis.reach(axis.output))).then_some(())?;
    let is_planar = shape.reads_planar() && !lowering.operand(x).matches(&channels_last(x.shape()));
    let storage = if is_planar { Storage::Planar } else { Storage::ChannelsLast };
    let kernel = Convolution::new(shape, storage, lowering.settings.isa, lowering.settings.threads);
    emit(task, lowering, kernel, storage, activation, task.output(0)?.len() * (w.len() / shape.features))
}

fn conv_transpose<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let conv = ops::Conv::of(&task.call()).ok()?;
    let (x, w, y) = (task.input(0)?, task.input(1)?, task.output(0)?);
    let pads = conv.window.transposed_pads(&task.call(), x.shape().get(2..)?, y.shape().get(2..)?).ok()?;
    let shape = sizes(task, &conv, &pads)?;
    (w.shape()[..2] == [shape.channels, shape.features / shape.groups]).then_some(())?;
    let phases = shape.axes[0].stride.saturating_mul(shape.axes[1].stride);
    let reach = shape.axes.map(|axis| Axis { stride: 1, ..axis }.reach(axis.output));
    (phases <= MAX_PHASES && is_modest(&shape, reach)).then_some(())?;
    let kernel = Convolution::transposed(shape, lowering.settings.isa, lowering.settings.threads);
    emit(task, lowering, kernel, Storage::ChannelsLast, Activation::Identity, x.len() * (w.len() / shape.channels))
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

/// Packs the weights, takes over what it can of the tasks that follow, and emits the step.
fn emit<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    kernel: Convolution,
    storage: Storage,
    mut activation: Activation,
    multiply_adds: usize,
) -> Option<()> {
    let (x, weights, mut tail) = (task.input(0)?, lowering.operand(task.input(1)?), Tail::new(task.output(0)?));
    let weights = weights.whole_constant()?;
    let filters = lowering.prepare(weights, &kernel.layout(), || kernel.pack(&weights.values().ok()?))?;
    let x = match storage {
        Storage::ChannelsLast => lowering.arranged(x, channels_last(x.shape())),
        Storage::Planar => lowering.dense(x),
    };
    let (bias, mut residual) = (task.input(2).map(|bias| lowering.dense(bias)), task.input(3));
    if activation == Activation::Identity {
        residual = residual.or_else(|| tail.residual(lowering));
        activation = tail.activation(lowering);
    }
    let layout = channels_last(tail.value.shape());
    let residual = residual.map(|residual| lowering.arranged(residual, layout.clone()));

    let mut step = Step::new(kernel.name()).flops(2 * multiply_adds);
    let (x, y) = (step.read(&x), step.write(&lowering.output_in(tail.value, layout)));
    let (bias, residual) = (bias.map(|bias| step.read(&bias)), residual.map(|residual| step.read(&residual)));
    lowering.emit(step, move |io| {
        let [bias, residual] = [&bias, &residual].map(|source| source.as_ref().map(|source| io.read_all(source)));
        kernel.run(io.read_all(&x), &filters, Epilogue { bias, residual, activation }, io.write(y), io.workspace);
        Ok(())
    });
    Some(())
}
