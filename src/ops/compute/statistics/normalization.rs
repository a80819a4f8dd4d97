//! Operators that rescale a tensor by its own statistics, or by stored ones.

use crate::ops::Fallback::{Float, Int};
use crate::ops::Trait::{BearsFloat16, Noisy, Normalizes, StaysSmall, SteepAtZero, Uncommon};
use crate::ops::claims::axes::{self, Followed};
use crate::ops::compute::support::*;
use crate::ops::{Role, expansions};

const EPSILON: (&str, Fallback) = ("epsilon", Float(1e-5));
const MOMENTUM: (&str, Fallback) = ("momentum", Float(0.9));
const STASH_FLOAT: (&str, Fallback) = ("stash_type", Int(1));
const LAYER_DEFAULTS: &[(&str, Fallback)] = &[("axis", Int(-1)), EPSILON, STASH_FLOAT];

const BATCH: Op = Op::new("BatchNormalization", 1)
    .traits(&[Noisy, Normalizes, BearsFloat16])
    .roles(&[Role::Data, Role::Data, Role::Data, Role::Data, Role::Positive])
    .axes(batch_axes)
    .inputs(5, 5)
    .infer(infer_batch)
    .evaluate(batch);
const GROUP: Op = Op::new("GroupNormalization", 18)
    .traits(&[Noisy, Normalizes, StaysSmall, BearsFloat16])
    .axes(axes::batch)
    .inputs(3, 3)
    .defaults(&[EPSILON])
    .infer(like_input)
    .evaluate(group);
const MEAN_VARIANCE: Op =
    Op::new("MeanVarianceNormalization", 9).traits(&[Normalizes]).infer(like_input).evaluate(mean_variance);

pub(in crate::ops) const OPS: &[Op] = &[
    BATCH.defaults(&[EPSILON, MOMENTUM, ("spatial", Int(1)), ("is_test", Int(0))]),
    BATCH.since(7).defaults(&[EPSILON, MOMENTUM, ("spatial", Int(1))]),
    BATCH.since(9).defaults(&[EPSILON, MOMENTUM]),
    BATCH.since(14).defaults(&[EPSILON, MOMENTUM, ("training_mode", Int(0))]),
    Op { name: "InstanceNormalization", ..GROUP }
        .axes(|call, _, axis| axes::per_channel(call, axis).filter(|_| axis < 2))
        .infer(infer_instance)
        .since(1),
    GROUP.expand(expansions::group_normalization),
    GROUP.since(21).defaults(&[EPSILON, STASH_FLOAT]).expand(expansions::group_normalization),
    Op::new("LayerNormalization", 17)
        .traits(&[Noisy, Normalizes, StaysSmall, BearsFloat16])
        .axes(layer_axes)
        .inputs(2, 3)
        .defaults(LAYER_DEFAULTS)
        .infer(infer_layer)
        .evaluate(layer)
        .expand(expansions::layer_normalization),
    Op::new("RMSNormalization", 23)
        .traits(&[Noisy, Normalizes, StaysSmall, BearsFloat16, Uncommon])
        .axes(layer_axes)
        .inputs(2, 2)
        .defaults(LAYER_DEFAULTS)
        .infer(infer_rms)
        .evaluate(rms)
        .expand(expansions::layer_normalization),
    MEAN_VARIANCE,
    MEAN_VARIANCE.since(29).defaults(&[("epsilon", Float(1e-9))]),
    Op::new("LpNormalization", 1)
        .traits(&[Normalizes, SteepAtZero])
        .axes(|call, shape, axis| axes::unless(normalize_axis(call.int("axis").ok()?, shape.len()).ok()? == axis, axis))
        .defaults(&[("axis", Int(-1)), ("p", Int(2))])
        .infer(like_input)
        .evaluate(lp),
    Op::new("LRN", 1)
        .traits(&[Noisy, BearsFloat16])
        .axes(|_, _, axis| axes::unless(axis == 1, axis))
        .defaults(&[("alpha", Float(1e-4)), ("beta", Float(0.75)), ("bias", Float(1.0))])
        .infer(like_input)
        .evaluate(local_response),
];

/// `BatchNormalization`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BatchNormalization {
    /// Added to the variance.
    pub epsilon: f32,
    /// Whether it uses the batch's own statistics, or reports any.
    pub training: bool,
    /// Whether the parameters hold one number per channel, and not one per element of a sample.
    pub spatial: bool,
}

impl BatchNormalization {
    /// Reads the attributes.
    pub fn of(call: &Call) -> Result<BatchNormalization> {
        let training = match call.opset {
            ..7 => call.outputs > 1 || !call.flag("is_test")?,
            7..14 => call.outputs > 1,
            _ => call.flag("training_mode")?,
        };
        let spatial = call.opset >= 9 || call.flag("spatial")?;
        Ok(BatchNormalization { epsilon: call.float("epsilon")?, training, spatial })
    }
}

/// `LayerNormalization` or `RMSNormalization`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayerNormalization {
    /// The first of the axes that are normalized together; they run to the last.
    pub axis: usize,
    /// Added to the variance.
    pub epsilon: f32,
}

impl LayerNormalization {
    /// Fails if the input's rank is unknown.
    pub fn of(call: &Call) -> Result<LayerNormalization> {
        let rank = call.input(0)?.rank().ok_or_else(|| unsupported!("the input's rank is unknown"))?;
        Ok(LayerNormalization { axis: normalize_axis(call.int("axis")?, rank)?, epsilon: call.float("epsilon")? })
    }
}

fn batch_axes(call: &Call, _: &[Dim], axis: usize) -> Option<Followed> {
    BatchNormalization::of(call).ok().filter(|view| view.spatial && !view.training)?;
    axes::per_channel(call, axis)
}

/// The scale and the shift are broadcast against the whole input.
pub(in crate::ops) fn layer_axes(call: &Call, shape: &[Dim], axis: usize) -> Option<Followed> {
    axes::broadcast(call, shape, axis).filter(|_| LayerNormalization::of(call).is_ok_and(|view| axis < view.axis))
}

/// The mean and the variance.
fn moments(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / count)
}

/// Gives a line mean 0 and variance 1, and returns its mean and the factor that was applied.
fn standardize(line: &mut [f64], epsilon: f32) -> (f64, f64) {
    let (mean, variance) = moments(line);
    let factor = (variance + f64::from(epsilon)).sqrt().recip();
    line.iter_mut().for_each(|x| *x = (*x - mean) * factor);
    (mean, factor)
}

/// An input with exactly `count` elements.
fn parameters(call: &Call, slot: usize, count: usize) -> Result<Vec<f64>> {
    let tensor = call.tensor(slot)?;
    ensure!(tensor.len() == count, "input {slot} needs {count} elements, but has shape {:?}", tensor.shape());
    floats(tensor)
}

/// The batch size, the number of channels, and the number of elements in one channel of one sample.
fn channel_layout(x: &Tensor) -> Result<[usize; 3]> {
    match x.shape() {
        [] => Err(invalid!("a scalar has no channels")),
        [batch] => Ok([*batch, 1, 1]),
        [batch, channels, rest @ ..] => Ok([*batch, *channels, rest.iter().product()]),
    }
}

/// Fails if one of the `count` inputs after the first is known not to have an element for each channel.
fn check_per_channel(call: &Call, count: usize) -> Result<()> {
    let Some([_, channels, ..]) = call.input(0)?.shape.as_deref() else { return Ok(()) };
    for slot in 1..=count {
        if let Some([length]) = call.input(slot)?.shape.as_deref() {
            same_size(channels, length)?;
        }
    }
    Ok(())
}

fn infer_instance(call: &Call) -> Result<Vec<Fact>> {
    check_per_channel(call, 2)?;
    like_input(call)
}

fn infer_batch(call: &Call) -> Result<Vec<Fact>> {
    if BatchNormalization::of(call)?.spatial {
        check_per_channel(call, 4)?;
    }
    [0, 3, 4, 3, 4].into_iter().map(|slot| Ok(call.input(slot)?.without_content())).collect()
}

fn batch(call: &Call) -> Result<Vec<Tensor>> {
    let (x, view) = (call.tensor(0)?, BatchNormalization::of(call)?);
    let [samples, channels, plane] = channel_layout(x)?;
    let (channels, plane) = if view.spatial { (channels, plane) } else { (channels * plane, 1) };
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|slot| parameters(call, slot, channels));
    let (scale, bias, mut statistics) = (scale?, bias?, [mean?, variance?]);
    let (mut values, mut outputs) = (floats(x)?, Vec::new());
    if view.training {
        if call.opset < 14 || x.is_empty() {
            return Err(unsupported!("training is evaluated from opset 14 on, for a batch that is not empty"));
        }
        let by_channel = permuted(&values, &[samples, channels, plane], &[1, 0, 2])?;
        let current: [Vec<f64>; 2] = by_channel.chunks(samples * plane).map(moments).unzip().into();
        let momentum = f64::from(call.float("momentum")?);
        for ((slot, stored), current) in (3..).zip(&statistics).zip(&current) {
            let running = stored.iter().zip(current).map(|(old, new)| old * momentum + new * (1.0 - momentum));
            outputs.push(from_floats(call.tensor(slot)?.dtype(), call.tensor(slot)?.shape(), running.collect())?);
        }
        statistics = current;
    }
    let [mean, variance] = statistics;
    for (line, channel) in values.chunks_mut(plane.max(1)).zip((0..channels).cycle()) {
        let factor = scale[channel] / (variance[channel] + f64::from(view.epsilon)).sqrt();
        line.iter_mut().for_each(|x| *x = (*x - mean[channel]) * factor + bias[channel]);
    }
    outputs.insert(0, from_floats(x.dtype(), x.shape(), values)?);
    Ok(outputs)
}

/// InstanceNormalization is the case of one channel per group.
fn group(call: &Call) -> Result<Vec<Tensor>> {
    let (x, epsilon) = (call.tensor(0)?, call.float("epsilon")?);
    if x.is_empty() {
        return Ok(vec![x.clone()]);
    }
    let [_, channels, plane] = channel_layout(x)?;
    let groups = if call.op.name == "GroupNormalization" { positive_attribute(call, "num_groups")? } else { channels };
    ensure!(channels % groups == 0, "{channels} channels do not make {groups} groups");
    let count = if call.opset < 21 { groups } else { channels };
    let (scale, bias, mut values) = (parameters(call, 1, count)?, parameters(call, 2, count)?, floats(x)?);
    for line in values.chunks_mut(channels / groups * plane) {
        standardize(line, epsilon);
    }
    for (line, index) in values.chunks_mut(channels / count * plane).zip((0..count).cycle()) {
        line.iter_mut().for_each(|x| *x = *x * scale[index] + bias[index]);
    }
    Ok(vec![from_floats(x.dtype(), x.shape(), values)?])
}

fn infer_layer(call: &Call) -> Result<Vec<Fact>> {
    let x = call.input(0)?;
    let mut shape = x.shape.clone();
    if let Some(shape) = &mut shape {
        shape[LayerNormalization::of(call)?.axis..].fill(Dim::ONE);
    }
    let statistic = Fact::new(dtype_attribute(call, "stash_type")?, shape);
    Ok(vec![x.without_content(), statistic.clone(), statistic])
}

/// Multiplies by input 1 and adds input 2, if there is one.
fn scale_and_shift(call: &Call, mut values: Vec<f64>) -> Result<Tensor> {
    let (dtype, shape) = call.output_layout(0)?;
    for (slot, combine) in [(1, f64::times as fn(f64, f64) -> f64), (2, f64::plus)] {
        if let Some(operand) = call.optional_tensor(slot)? {
            values = zip_broadcast((&values, &shape), (&floats(operand)?, operand.shape()), &shape, combine)?;
        }
    }
    from_floats(dtype, &shape, values)
}

fn layer(call: &Call) -> Result<Vec<Tensor>> {
    let (x, view) = (call.tensor(0)?, LayerNormalization::of(call)?);
    let len: usize = x.shape()[view.axis..].iter().product();
    ensure!(len > 0, "the normalized axes are empty");
    let mut values = floats(x)?;
    let (means, factors) = values.chunks_mut(len).map(|line| standardize(line, view.epsilon)).unzip();
    let mut outputs = vec![scale_and_shift(call, values)?];
    if call.outputs > 1 {
        let (dtype, shape) = call.output_layout(1)?;
        outputs.extend([from_floats(dtype, &shape, means)?, from_floats(dtype, &shape, factors)?]);
    }
    Ok(outputs)
}

fn infer_rms(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![Fact::new(call.input(1)?.dtype, call.input(0)?.shape.clone())])
}

fn rms(call: &Call) -> Result<Vec<Tensor>> {
    let (x, view) = (call.tensor(0)?, LayerNormalization::of(call)?);
    let mut values = floats(x)?;
    update_lines(&mut values, x.shape(), view.axis..x.rank(), &mut |line| {
        let root = (line.iter().map(|x| x * x).sum::<f64>() / line.len() as f64 + f64::from(view.epsilon)).sqrt();
        line.iter_mut().for_each(|x| *x /= root);
    });
    Ok(vec![scale_and_shift(call, values)?])
}

fn mean_variance(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.tensor(0)?;
    let listed = call.attributes.ints("axes")?.unwrap_or(&[0, 2, 3]);
    let axes = listed.iter().map(|&axis| normalize_axis(axis, x.rank())).collect::<Result<Vec<_>>>()?;
    let epsilon = if call.opset < 29 { 1e-9 } else { call.float("epsilon")?.into() };
    let (reduced, kept): (Vec<_>, Vec<_>) = (0..x.rank()).partition(|axis| axes.is_empty() || axes.contains(axis));
    let order = [&kept[..], &reduced].concat();
    let shape: Shape = order.iter().map(|&axis| x.shape()[axis]).collect();
    let mut values = permuted(&floats(x)?, x.shape(), &order)?;
    update_lines(&mut values, &shape, kept.len()..x.rank(), &mut |line| {
        let (mean, variance) = moments(line);
        line.iter_mut().for_each(|x| *x = (*x - mean) / (variance.sqrt() + epsilon));
    });
    let mut back: Vec<usize> = (0..x.rank()).collect();
    back.sort_by_key(|&position| order[position]);
    Ok(vec![from_floats(x.dtype(), x.shape(), permuted(&values, &shape, &back)?)?])
}

fn lp(call: &Call) -> Result<Vec<Tensor>> {
    let (x, p) = (call.tensor(0)?, call.int("p")?);
    ensure!(p == 1 || p == 2, "attribute `p` must be 1 or 2, not {p}");
    let (axis, mut values) = (normalize_axis(call.int("axis")?, x.rank())?, floats(x)?);
    update_lines(&mut values, x.shape(), axis..axis + 1, &mut |line| {
        let norm = match p {
            1 => line.iter().map(|x| x.abs()).sum(),
            _ => line.iter().map(|x| x * x).sum::<f64>().sqrt(),
        };
        line.iter_mut().for_each(|x| *x = if norm == 0.0 { 0.0 } else { *x / norm });
    });
    Ok(vec![from_floats(x.dtype(), x.shape(), values)?])
}

fn local_response(call: &Call) -> Result<Vec<Tensor>> {
    let (x, size) = (call.tensor(0)?, positive_attribute(call, "size")?);
    ensure!(x.rank() >= 2, "the input has no channels");
    let [alpha, beta, bias] = [call.float("alpha")?, call.float("beta")?, call.float("bias")?].map(f64::from);
    spend(&[x.len(), size.min(x.shape()[1])])?;
    let (mut values, mut squares) = (floats(x)?, Vec::new());
    update_lines(&mut values, x.shape(), 1..2, &mut |line| {
        squares.clear();
        squares.extend(line.iter().map(|x| x * x));
        for (channel, x) in line.iter_mut().enumerate() {
            let near = &squares[channel.saturating_sub((size - 1) / 2)..squares.len().min(channel + size / 2 + 1)];
            *x /= libm::pow(bias + alpha / size as f64 * near.iter().sum::<f64>(), beta);
        }
    });
    Ok(vec![from_floats(x.dtype(), x.shape(), values)?])
}
