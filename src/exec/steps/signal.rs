//! DFT and STFT, by the fast Fourier transform.

use super::*;
use crate::ops;
use graphwright_kernels::{Fourier, Signals};

pub(super) const RULES: Rules = &[("DFT", dft), ("STFT", stft)];

/// Transforms of one length.
struct Transforms {
    /// Any axes that count the signals, then the samples, then one or two parts.
    signals: Operand,
    window: Option<Operand>,
    len: usize,
    inverse: bool,
    is_mirrored: bool,
}

fn dft<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (call, x, y) = (task.call(), task.input(0)?.float()?, task.output(0)?);
    let (axis, last) = (ops::dft_axis(&call, x.rank()).ok()??, x.rank() - 1);
    let order: Shape = (0..last).filter(|&other| other != axis).chain([axis, last]).collect();
    let transforms = Transforms {
        signals: lowering.operand(x).permuted(&order),
        window: None,
        len: ops::dft_length(&call, &x.shape()[axis].into()).ok()?.as_usize()?,
        inverse: call.flag("inverse").ok()?,
        is_mirrored: y.shape()[last] == 1,
    };
    let mut shape = Shape::from(y.shape());
    shape[last] = 2;
    let spectra = transforms.emit(lowering, Layout::ordered(&shape, &order), shape[axis])?;
    lowering.define(y, spectra.sliced(last, 0, y.shape()[last], 1));
    Some(())
}

/// The frames are overlapping views of the signal.
fn stft<'a>(task: Task<'a>, lowering: &mut Lowering<'a>) -> Option<()> {
    let (x, y) = (lowering.operand(task.input(0)?.float()?), task.output(0)?);
    let x = if let [batch, len] = *x.shape { x.reshaped(&[batch, len, 1])? } else { x };
    let (&[batch, _, parts], &[_, frames, bins, _]) = (&*x.shape, y.shape()) else { return None };
    let len = ops::frame_length(&task.call()).ok()?.as_usize()?;
    let step = usize::try_from(*task.input(1)?.constant()?.to_i64s().ok()?.first()?).ok()?;
    let between = x.sliced(1, 0, frames, step).strides[1];
    let layout = Layout {
        shape: [batch, frames, len, parts][..].into(),
        strides: [x.strides[0], between, x.strides[1], x.strides[2]][..].into(),
        offset: x.offset,
    };
    let window = match task.input(2) {
        Some(window) => Some(lowering.dense(window.float().filter(|window| window.shape() == [len])?)),
        None => None,
    };
    let transforms = Transforms { signals: x.view(layout), window, len, inverse: false, is_mirrored: false };
    let spectra = transforms.emit(lowering, Layout::dense(y.shape()), bins)?;
    lowering.define(y, spectra);
    Some(())
}

impl Transforms {
    /// The layout has one spectrum of so many bins after the other.
    fn emit(self, lowering: &mut Lowering, layout: Layout, bins: usize) -> Option<Operand> {
        let Transforms { signals, window, len, inverse, is_mirrored } = self;
        let axes = signals.rank() - 2;
        require!(len > 0 && signals.shape[axes + 1] <= 2);
        let spectra = lowering.allocate(DType::F32, layout);
        let mut step = Step::new("fft").flops(spectra.len() / (2 * bins) * 5 * len * len.ilog2() as usize);
        let (x, window, y) = (step.read(&signals), step.read_optional(&window), step.write(&spectra));
        // The tables are as large as a result, so they wait until a run has found the memory for that.
        let fourier = std::sync::OnceLock::new();
        lowering.emit(step, move |io| {
            let signals = Signals {
                values: io.read(&x),
                start: &|signal| x.distance(axes, signal),
                len: x.shape[axes],
                stride: x.strides[axes],
                imaginary: (x.shape[axes + 1] == 2).then_some(x.strides[axes + 1]),
                is_mirrored,
                window: io.read_optional(&window),
            };
            fourier.get_or_init(|| Fourier::new(len)).run(signals, inverse, io.write(y), bins, io.workspace);
            Ok(())
        });
        Some(spectra)
    }
}
