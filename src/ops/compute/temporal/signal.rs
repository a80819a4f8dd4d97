//! Fourier transforms, window functions and the mel filter bank.

use std::f64::consts::TAU;

use crate::ops::Fallback::{Float, Int};
use crate::ops::Role;
use crate::ops::Trait::Noisy;
use crate::ops::compute::support::*;

const FLOAT_OUTPUT: (&str, Fallback) = ("output_datatype", Int(1));
const PERIODIC: (&str, Fallback) = ("periodic", Int(1));
const DFT: Op = Op::new("DFT", 17).traits(&[Noisy]).roles(&[Role::Data, Role::Size]).infer(infer_dft).evaluate(dft);

const fn window_op(name: &'static str) -> Op {
    Op::new(name, 17)
        .roles(&[Role::Size])
        .defaults(&[FLOAT_OUTPUT, PERIODIC])
        .infer(|call| Ok(vec![shaped(dtype_attribute(call, "output_datatype")?, [size_in(call, 0)?])]))
}

pub(in crate::ops) const OPS: &[Op] = &[
    DFT.inputs(1, 2).defaults(&[("axis", Int(1)), ("inverse", Int(0)), ("onesided", Int(0))]),
    DFT.since(20).inputs(1, 3).defaults(&[("inverse", Int(0)), ("onesided", Int(0))]),
    Op::new("STFT", 17)
        .traits(&[Noisy])
        .inputs(2, 4)
        .defaults(&[("onesided", Int(1))])
        .infer(infer_stft)
        .evaluate(stft),
    window_op("HannWindow").evaluate(|call| cosine_window(call, [0.5, 0.5, 0.0])),
    window_op("BlackmanWindow").evaluate(|call| cosine_window(call, [0.42, 0.5, 0.08])),
    window_op("HammingWindow").evaluate(|call| cosine_window(call, [25.0 / 46.0, 21.0 / 46.0, 0.0])),
    window_op("HammingWindow")
        .since(29)
        .defaults(&[FLOAT_OUTPUT, PERIODIC, ("alpha", Float(0.54)), ("beta", Float(0.46))])
        .evaluate(|call| cosine_window(call, [call.float("alpha")?.into(), call.float("beta")?.into(), 0.0])),
    Op::new("MelWeightMatrix", 17).inputs(5, 5).defaults(&[FLOAT_OUTPUT]).infer(infer_mel).evaluate(mel_weights),
];

/// A real and an imaginary part.
type Complex = [f64; 2];

/// The powers of the root of unity for transforms of one length.
struct Fourier(Vec<Complex>);

impl Fourier {
    fn new(len: usize, inverse: bool) -> Result<Fourier> {
        ensure!(len > 0, "a transform needs a positive length");
        let step = if inverse { TAU } else { -TAU } / len as f64;
        let mut roots = room_for(&[len])?;
        roots.extend((0..len).map(|k| [libm::cos(step * k as f64), libm::sin(step * k as f64)]));
        Ok(Fourier(roots))
    }

    /// Counts the work of so many transforms: for each, the length times the sum of its prime factors.
    fn spend_on(&self, transforms: usize) -> Result<()> {
        let (mut rest, mut factors) = (self.0.len(), 0);
        while let Some(factor) = (2..=rest).find(|&factor| rest.is_multiple_of(factor)) {
            (rest, factors) = (rest / factor, factors + factor);
        }
        spend(&[transforms, self.0.len(), factors])
    }

    /// Cooley and Tukey's algorithm, which splits by the smallest prime factor.
    fn transform(&self, signal: &[Complex]) -> Vec<Complex> {
        let len = signal.len();
        let Some(radix) = (2..=len).find(|&factor| len.is_multiple_of(factor)) else { return signal.to_vec() };
        let mut spectrum = vec![[0.0; 2]; len];
        for phase in 0..radix {
            let part = self.transform(&signal[phase..].iter().step_by(radix).copied().collect::<Vec<_>>());
            for (k, (sum, [re, im])) in spectrum.iter_mut().zip(part.iter().cycle()).enumerate() {
                let [cos, sin] = self.0[phase * k % len * (self.0.len() / len)];
                *sum = [sum[0] + re * cos - im * sin, sum[1] + re * sin + im * cos];
            }
        }
        spectrum
    }
}

/// The elements of a tensor whose last axis holds a real part and perhaps an imaginary one.
fn complex_values(tensor: &Tensor) -> Result<Vec<Complex>> {
    let parts = tensor.shape().last().copied().filter(|parts| matches!(parts, 1 | 2));
    let parts = parts.ok_or_else(|| invalid!("the last axis of a signal must have size 1 or 2"))?;
    Ok(floats(tensor)?.chunks(parts).map(|parts| [parts[0], parts.get(1).copied().unwrap_or(0.0)]).collect())
}

/// The number of bins that a real signal's symmetry leaves.
fn unique_bins(len: &Dim) -> Dim {
    len.floor_div(&2.into()) + 1
}

/// The axis to transform, unless only a run can tell.
pub(crate) fn dft_axis(call: &Call, rank: usize) -> Result<Option<usize>> {
    let axis = match call.optional(2).map(Fact::constant) {
        _ if call.opset < 20 => call.int("axis")?,
        None => -2,
        Some(Some(axis)) => int_scalar(axis)?,
        Some(None) => return Ok(None),
    };
    let axis = normalize_axis(axis, rank)?;
    ensure!(axis + 1 < rank, "the last axis cannot be transformed");
    Ok(Some(axis))
}

/// The length of the transform, given that of the axis.
pub(crate) fn dft_length(call: &Call, size: &Dim) -> Result<Dim> {
    match call.optional(1) {
        Some(_) => size_in(call, 1),
        None if call.flag("onesided")? && call.flag("inverse")? => Ok(((size - 1) * 2).max_with(&Dim::ZERO)),
        None => Ok(size.clone()),
    }
}

fn infer_dft(call: &Call) -> Result<Vec<Fact>> {
    let mut output = call.input(0)?.without_content();
    let (onesided, inverse) = (call.flag("onesided")?, call.flag("inverse")?);
    if let Some(shape) = &mut output.shape {
        ensure!(shape.len() >= 2, "a signal needs two axes");
        match dft_axis(call, shape.len())? {
            Some(axis) if onesided && !inverse => shape[axis] = unique_bins(&dft_length(call, &shape[axis])?),
            Some(axis) => shape[axis] = dft_length(call, &shape[axis])?,
            None if onesided || call.optional(1).is_some() => shape.fill_with(|| call.fresh()),
            None => {}
        }
        shape.pop();
        shape.push(if onesided && inverse { 1 } else { 2 }.into());
    }
    Ok(vec![output])
}

fn dft(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [0])?;
    let (x, (_, shape), inverse) = (call.tensor(0)?, call.output_layout(0)?, call.flag("inverse")?);
    let axis = dft_axis(call, x.rank())?.unwrap_or(0);
    let (size, inner) = (x.shape()[axis], x.shape()[axis + 1..x.rank() - 1].iter().product::<usize>());
    let len = dft_length(call, &size.into())?.as_usize().unwrap_or(0);
    let (fourier, parts, mut y) = (Fourier::new(len, inverse)?, shape[x.rank() - 1], filled(&shape, 0.0)?);
    fourier.spend_on(y.len() / (shape[axis] * parts))?;
    let divisor = if inverse { len as f64 } else { 1.0 };
    for (block, y) in complex_values(x)?.chunks(size * inner).zip(y.chunks_mut(shape[axis] * inner * parts)) {
        for start in 0..inner {
            let mut signal: Vec<Complex> = block[start..].iter().step_by(inner).copied().collect();
            signal.resize(len, [0.0; 2]);
            if parts == 1 {
                // The half that was left out mirrors the other.
                (len / 2 + 1..len).for_each(|k| signal[k] = [signal[len - k][0], -signal[len - k][1]]);
            }
            for (slot, bin) in y.chunks_mut(parts).skip(start).step_by(inner).zip(fourier.transform(&signal)) {
                slot.copy_from_slice(&bin.map(|part| part / divisor)[..parts]);
            }
        }
    }
    float_outputs(call, [y])
}

/// The length of each frame of an STFT.
pub(crate) fn frame_length(call: &Call) -> Result<Dim> {
    match (call.optional(3), call.optional(2)) {
        (Some(_), _) => size_in(call, 3),
        (None, Some(_)) => dims_of(call, 2).map(|[len]| len),
        (None, None) => dims_of(call, 0).map(|[_, len, _]| len),
    }
}

fn infer_stft(call: &Call) -> Result<Vec<Fact>> {
    let signal = call.input(0)?;
    // ONNX Runtime also takes a real signal without its last axis.
    let Some([batch, len, ..]) = signal.shape.as_deref() else { return Ok(vec![Fact::new(signal.dtype, None)]) };
    let (frame, step) = (frame_length(call)?, size_in(call, 1)?);
    ensure!(step != 0, "the step must be positive");
    let frames = if frame.known_gt(len) == Some(true) { call.fresh() } else { (len - &frame).floor_div(&step) + 1 };
    let bins = if call.flag("onesided")? { unique_bins(&frame) } else { frame };
    Ok(vec![shaped(signal.dtype, [batch.clone(), frames, bins, 2.into()])])
}

fn stft(call: &Call) -> Result<Vec<Tensor>> {
    require_elements(call, [0])?;
    let (x, (_, shape)) = (call.tensor(0)?, call.output_layout(0)?);
    let x = if x.rank() == 2 { x.reshape(&[x.shape(), &[1]].concat())? } else { x.clone() };
    let ([_, len, _], step) = (sizes_of(&x)?, int_scalar(call.tensor(1)?)? as usize);
    let frame = frame_length(call)?.as_usize().unwrap_or(0);
    let (fourier, window) = (Fourier::new(frame, false)?, floats_or(call.optional_tensor(2)?, &[frame], 1.0)?);
    let mut y = room_for(&shape)?;
    fourier.spend_on(shape[0] * shape[1])?;
    for samples in complex_values(&x)?.chunks(len).flat_map(|signal| signal.windows(frame).step_by(step)) {
        let weighted: Vec<Complex> =
            samples.iter().zip(&window).map(|(x, weight)| x.map(|part| part * weight)).collect();
        y.extend(fourier.transform(&weighted)[..shape[2]].iter().flatten());
    }
    float_outputs(call, [y])
}

/// `a0 - a1 cos(t) + a2 cos(2t)`
fn cosine_window(call: &Call, [a0, a1, a2]: [f64; 3]) -> Result<Vec<Tensor>> {
    let (_, shape) = call.output_layout(0)?;
    let step = TAU / (shape[0] as f64 - if call.flag("periodic")? { 0.0 } else { 1.0 });
    let mut window = room_for(&shape)?;
    window.extend((0..shape[0]).map(|n| a0 - a1 * libm::cos(step * n as f64) + a2 * libm::cos(2.0 * step * n as f64)));
    float_outputs(call, [window])
}

fn infer_mel(call: &Call) -> Result<Vec<Fact>> {
    Ok(vec![shaped(dtype_attribute(call, "output_datatype")?, [unique_bins(&size_in(call, 1)?), size_in(call, 0)?])])
}

fn mel_weights(call: &Call) -> Result<Vec<Tensor>> {
    let (_, shape) = call.output_layout(0)?;
    let [len, rate, low, high] = [1, 2, 3, 4].map(|slot| float_scalar(call.tensor(slot)?));
    let (len, rate, filters) = (len?, rate?, shape[1]);
    // A mel is a multiple of this logarithm, and the factor cancels.
    let [low, high] = [low?, high?].map(|hertz| libm::log1p(hertz / 700.0));
    let edge = |index: usize| {
        let hertz = 700.0 * libm::expm1(low + index as f64 * (high - low) / (filters + 2) as f64);
        position_below(((len + 1.0) * hertz / rate).floor() as i64, shape[0])
    };
    let mut weights = filled(&shape, 0.0)?;
    for filter in 0..filters {
        let (start, peak, end) = (edge(filter)?, edge(filter + 1)?, edge(filter + 2)?);
        (start..peak).for_each(|bin| weights[bin * filters + filter] = (bin - start) as f64 / (peak - start) as f64);
        (peak..end).for_each(|bin| weights[bin * filters + filter] = (end - bin) as f64 / (end - peak) as f64);
        weights[peak * filters + filter] = 1.0;
    }
    float_outputs(call, [weights])
}
