//! ```text
//! y = STFT(x, step, window)   =>   y = Conv<strides = step>(x, window ⊙ waves)
//! y = DFT(x)                  =>   y = MatMul(x, waves)
//! ```
//!
//! The Fourier transform of a real frame is a product with a constant matrix of cosines and sines. That takes more
//! arithmetic than an FFT, but for short frames a runtime's products are so much better tuned that they win.

use std::f64::consts::TAU;

use super::check_float32;
use super::sizes::{SAME, Size, list, reshape_entries};
use crate::ir::Operator;
use crate::ops::{normalize_axis, transpose};
use crate::rewrite::{Answer, Match, Miss, Node, OrMiss, Pass, Rule, Value, matching, require};
use crate::tensor::Tensor;

pub const PASS: Pass = Pass::rounding(
    "fourier-as-product",
    "Computes STFT and DFT of short real frames as a product with a constant matrix",
    &[Rule::on(&["STFT"], rewrite_stft), Rule::on(&["DFT"], rewrite_dft)],
)
.offering_alternatives();

/// The matrix grows with the square of the length, and here reaches 32 MiB.
const LONGEST_FRAME: usize = 2048;

fn rewrite_stft(stft: Node) -> Answer {
    let (signal, step) = (stft.input(0)?, positive(stft.input(1)?)?);
    check_float32(signal)?;
    // ONNX Runtime also takes a real signal without its last axis.
    let has_parts = signal.rank()? == 3;
    require!(signal.rank()? == 2 || (has_parts && signal.shape()?[2] == 1), "{signal} may be complex");
    let window = stft.optional(2).map(|window| Match::Ok(window.constant()?.to_f64s()?)).transpose()?;
    let length = stft.optional(3).map(positive).transpose()?.or(window.as_ref().map(Vec::len)).or_miss()?;
    check_length(length)?;
    let window = window.unwrap_or_else(|| vec![1.0; length]);
    matching!(window.len() == length);
    stft.offer(&PASS, "conv", true)?;

    let waves = waves(&window, length, stft.call()?.flag("onesided")?)?;
    let bins = waves.shape()[1];
    let mut patch = stft.patch();
    patch.exempt_from_budget();
    let samples = if has_parts { patch.squeeze(signal.id, [2]) } else { signal.id };
    let inputs = [patch.unsqueeze(samples, [1]), patch.constant(waves.reshape(&[2 * bins, 1, length])?)];
    let conv = Operator::new("Conv").with("kernel_shape", &[length][..]).with("strides", &[step][..]);
    let spectra = patch.node(conv, inputs);
    let frames = Size::of(&mut patch, signal, 1)?.minus(&mut patch, length).over(&mut patch, step).plus(&mut patch, 1);
    let spectra = reshape_entries(&mut patch, spectra, &[2.into(), bins.into(), frames]);
    let result = patch.transpose(spectra, &[0, 3, 2, 1]);
    patch.finish(result)
}

fn rewrite_dft(dft: Node) -> Answer {
    let (signal, call) = (dft.input(0)?, dft.call()?);
    check_float32(signal)?;
    require!(!call.flag("inverse")?, "it is an inverse transform");
    let [leading @ .., samples, parts] = signal.shape()? else { return Err(Miss::NoMatch) };
    require!(*parts == 1, "{signal} may be complex");
    let axis = match dft.optional(2) {
        _ if dft.opset() < 20 => call.int("axis")?,
        Some(axis) => axis.scalar().or_miss()? as i64,
        None => -2,
    };
    require!(normalize_axis(axis, signal.rank()?)? == leading.len(), "it transforms another axis than the last one");
    let samples = samples.as_usize().or_miss()?;
    let length = dft.optional(1).map(positive).transpose()?.unwrap_or(samples);
    [samples, length].into_iter().try_for_each(check_length)?;
    dft.offer(&PASS, "matmul", true)?;

    // Samples beyond the transform's length count for nothing.
    let window: Vec<f64> = (0..samples).map(|sample| f64::from(sample < length)).collect();
    let waves = transpose(&waves(&window, length, call.flag("onesided")?)?, &[2, 1, 0])?;
    let bins = waves.shape()[1];
    let mut patch = dft.patch();
    patch.exempt_from_budget();
    let frames = patch.squeeze(signal.id, [leading.len() as i64 + 1]);
    let waves = patch.constant(waves.reshape(&[samples, 2 * bins])?);
    let spectra = patch.node("MatMul", [frames, waves]);
    let shape = list(&mut patch, &[vec![SAME; leading.len()], vec![bins.into(), 2.into()]].concat());
    let result = patch.node("Reshape", [spectra, shape]);
    patch.finish(result)
}

fn positive(count: Value) -> Match<usize> {
    count.constant()?;
    count.scalar().filter(|&count| (1.0..=f64::from(i32::MAX)).contains(&count)).map(|count| count as usize).or_miss()
}

fn check_length(length: usize) -> Match<()> {
    require!((1..=LONGEST_FRAME).contains(&length), "a frame has {length} samples, and not 1 to {LONGEST_FRAME}");
    Ok(())
}

/// The windowed waves of a transform of `length` points, as `[real and imaginary part, bins, samples]`.
fn waves(window: &[f64], length: usize, is_onesided: bool) -> Match<Tensor> {
    let bins = if is_onesided { length / 2 + 1 } else { length };
    let angle = |turn: usize| -TAU * turn as f64 / length as f64;
    let parts = [libm::cos, libm::sin].map(|part| (0..length).map(|turn| part(angle(turn))).collect::<Vec<_>>());
    let shape = (2, bins, window.len());
    let element =
        |(part, bin, sample): (usize, usize, usize)| (window[sample] * parts[part][bin * sample % length]) as f32;
    Ok(Tensor::new(&[2, bins, window.len()], ndarray::indices(shape).into_iter().map(element).collect())?)
}
