//! Convolutions and MaxPool of 8-bit levels. Their results are channels-last.

use super::epilogue::IntegerEpilogue;
use super::*;
use crate::exec::steps::{conv::ordinary_sizes, pool};
use crate::ops;
use graphwright_kernels::{IntegerFilters, Link};

/// ConvInteger.
pub(super) fn integer<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, w) = (Quantized::of_inputs(task, lowering, (0, None, 2), 1)?, filters(task, lowering, (1, None, 3))?);
    emit(lowering, &ops::Conv::of(&task.call()).ok()?, [x, w], IntegerEpilogue::new(task.output(0)?, true))
}

/// QLinearConv.
pub(super) fn requantized<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, w) = (Quantized::of_inputs(task, lowering, (0, Some(1), 2), 1)?, filters(task, lowering, (3, Some(4), 5))?);
    let mut epilogue = IntegerEpilogue::new(task.output(0)?, true);
    epilogue.addends = bias(task, lowering, 8, DType::I32)?;
    epilogue.requantize_by(task, lowering, 6)?;
    emit(lowering, &ops::Conv::of(&task.call()).ok()?, [x, w], epilogue)
}

/// A Conv or FusedConv of two results of DequantizeLinear.
pub(super) fn dequantized<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, weights) = (Quantized::behind(task.input(0)?, lowering, None)?, task.input(1).filter(|w| w.rank() > 2)?);
    let (w, view) = (Quantized::behind(weights, lowering, Some(0))?, ops::FusedConv::of(&task.call()).ok()?);
    require!(task.input(3).is_none() && weights.len() / weights.shape()[0] <= MAX_DEPTH);
    let mut epilogue = IntegerEpilogue::new(task.output(0)?.float()?, true);
    (epilogue.bias, epilogue.activation) = (bias(task, lowering, 2, DType::F32)?, view.activation);
    emit(lowering, &view.conv, [x, w], epilogue)
}

/// Weights with a scale and a zero point for all features or for each.
fn filters<'a>(
    task: Task<'a>,
    lowering: &mut Lowering<'a>,
    positions: (usize, Option<usize>, usize),
) -> Option<Quantized> {
    Quantized::of_inputs(task, lowering, positions, *task.input(positions.0)?.shape().first()?)
}

/// The outer `None` means that there is a bias that does not fit.
fn bias<'a>(task: Task<'a>, lowering: &mut Lowering<'a>, position: usize, dtype: DType) -> Option<Option<Operand>> {
    let Some(bias) = task.input(position) else { return Some(None) };
    (bias.dtype() == dtype && bias.len() == *task.output(0)?.shape().get(1)?).then(|| Some(lowering.dense(bias)))
}

fn emit<'a>(
    lowering: &mut Lowering<'a>,
    conv: &ops::Conv,
    [x, w]: [Quantized; 2],
    mut epilogue: IntegerEpilogue<'a>,
) -> Option<()> {
    let (shape, None) = ordinary_sizes(conv, [&x.levels.shape, &w.levels.shape, epilogue.value.shape()])? else {
        return None;
    };
    let (weights, isa) = (w.levels.whole_constant()?, lowering.settings.isa);
    let zeros = if let Some(zeros) = &w.zeros { Some(zeros.whole_constant()?) } else { None };
    let pack =
        || IntegerFilters::new(&shape, weights.bytes(), w.is_signed(), zeros.map_or(&[], |zeros| zeros.bytes()), isa);
    let filters =
        lowering.weights.prepare_from((weights, &[zeros]), &[&w.levels.shape[..], &[shape.groups]].concat(), pack)?;

    let mut step = Step::new(filters.name()).flops(2 * epilogue.value.len() * (weights.len() / shape.features));
    step.holds(weights.dtype(), &w.levels.shape);
    let images = step.read(&channels_last(lowering, &x.levels));
    epilogue.column_scales = w.scales.clone();
    epilogue.absorb_followers(lowering);
    let (parameters, epilogue) = (Parameters::declare(&mut step, &x), epilogue.declare(&mut step, lowering));
    lowering.emit(step, move |io| {
        let quantization = parameters.get(io);
        let (rescaling, y) = epilogue.get(io, quantization.scale);
        filters.convolve(&shape, (io.read_all(&images), quantization), rescaling, y, io.workspace);
        Ok(())
    });
    Some(())
}

fn channels_last(lowering: &mut Lowering, x: &Operand) -> Operand {
    let layout = Layout::channels_last(&x.shape);
    if x.matches(&layout) { x.clone() } else { copy(lowering, x, layout) }
}

/// A MaxPool of levels, or one between a DequantizeLinear and a QuantizeLinear that undo each other.
pub(super) fn max_pool<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (mut x, mut y) = (task.input(0)?, task.output(0)?);
    if x.dtype() == DType::F32 {
        let (before, after) = (x.producer()?, lowering.follower(y).filter(|after| after.reads_first(y))?);
        // Dividing such a scale's multiple by it gives the whole number back.
        let quantization = fixed_dequantizer(before)
            .filter(|it| it.scale.is_normal() && (0.0..f32::MAX / 256.0).contains(&it.scale))?;
        require!(fixed_quantizer(after)? == quantization);
        lowering.absorb(after);
        (x, y) = (before.input(0)?, after.output(0)?);
    }
    let signed = x.dtype() == DType::I8;
    let (Link::Pool(pooling), layer) = pool::pool(task).filter(|_| signed || x.dtype() == DType::U8)? else {
        return None;
    };
    // The kernel visits every position of a line at which a window could start.
    require!(pooling.axes[1].reach(pooling.axes[1].output) <= 16 * pooling.axes[1].input);
    let mut step = Step::new("int8 pool").flops(layer.flops);
    let images = step.read(&lowering.arranged(x, Layout::channels_last(x.shape())));
    let y = step.write(&lowering.output_in(y, Layout::channels_last(y.shape())));
    lowering.emit(step, move |io| {
        pooling.max_of_levels(io.read_all(&images), signed, io.write(y), io.workspace);
        Ok(())
    });
    Some(())
}
