//! The windows of a convolution's input, as rows that its filters are multiplied by.

use super::rounding::scattered;
use crate::dim::Dim;
use crate::ops::Window;

/// Some windows of one run's input.
struct Picked<'a> {
    values: &'a [f32],
    /// The elements of one channel of one image.
    plane: usize,
    /// Where each window's image starts.
    images: Vec<usize>,
    /// For each window and each of its taps, the position in a plane, unless it falls on the padding.
    taps: Vec<Option<usize>>,
}

/// Windows from all over a convolution's inputs.
pub(super) struct Patches<'a> {
    runs: Vec<Picked<'a>>,
    taps: usize,
    /// How many windows a run has, on average.
    pub per_run: f32,
}

impl<'a> Patches<'a> {
    /// Picks about `wanted` windows from the input of each run, which is given with its shape.
    pub fn pick(runs: &[(&'a [f32], &[usize])], window: &Window, wanted: usize) -> Patches<'a> {
        let taps: usize = window.kernel.iter().product();
        let (mut picked, mut total) = (Vec::new(), 0);
        for &(values, shape) in runs {
            let Some(axes) = axes(window, shape) else { continue };
            let (plane, windows): (usize, usize) = (shape[2..].iter().product(), axes.iter().map(|of| of.0).product());
            let mut run = Picked { values, plane, images: Vec::new(), taps: Vec::new() };
            for at in scattered(shape[0] * windows, wanted.div_ceil(runs.len())) {
                run.images.push(at / windows * shape[1] * plane);
                run.taps.extend((0..taps).map(|tap| position(window, &axes, &shape[2..], at % windows, tap)));
            }
            total += shape[0] * windows;
            picked.push(run);
        }
        Patches { runs: picked, taps, per_run: total as f32 / runs.len() as f32 }
    }

    /// A row for each window, with the taps of `count` channels from `first` on.
    pub fn rows(&self, first: usize, count: usize) -> Vec<f32> {
        let windows: usize = self.runs.iter().map(|run| run.images.len()).sum();
        let mut rows = vec![0.0; windows * count * self.taps];
        let mut targets = rows.chunks_mut(self.taps);
        for run in &self.runs {
            for (image, taps) in run.images.iter().zip(run.taps.chunks(self.taps)) {
                for (channel, target) in (first..first + count).zip(&mut targets) {
                    let plane = &run.values[image + channel * run.plane..];
                    (0..taps.len()).for_each(|tap| target[tap] = taps[tap].map_or(0.0, |at| plane[at]));
                }
            }
        }
        rows
    }
}

/// For each spatial axis, the number of windows and the padding before the first.
fn axes(window: &Window, shape: &[usize]) -> Option<Vec<(usize, usize)>> {
    let sizes = shape.get(2..).filter(|sizes| sizes.len() == window.rank() && !shape.contains(&0))?;
    let pads = window.pads_for(sizes).ok()?;
    let count = |axis: usize| window.output_size(axis, &Dim::from(sizes[axis]))?.as_usize();
    (0..sizes.len()).map(|axis| Some((count(axis)?, pads[axis]))).collect()
}

/// Where a tap of the window number `at` falls in a plane.
fn position(window: &Window, axes: &[(usize, usize)], sizes: &[usize], mut at: usize, mut tap: usize) -> Option<usize> {
    let (mut position, mut stride) = (0, 1);
    for (axis, &(count, before)) in axes.iter().enumerate().rev() {
        let padded = at % count * window.strides[axis] + tap % window.kernel[axis] * window.dilations[axis];
        position += stride * padded.checked_sub(before).filter(|&index| index < sizes[axis])?;
        (at, tap, stride) = (at / count, tap / window.kernel[axis], stride * sizes[axis]);
    }
    Some(position)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::AutoPad;

    #[test]
    fn rows_hold_each_window_with_its_padding() {
        let (kernel, strides, dilations, pads) = (vec![2], vec![2], vec![2], vec![1, 0]);
        let window = Window { kernel, strides, dilations, pads, auto_pad: AutoPad::NotSet, ceil_mode: false };
        let values = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
        let patches = Patches::pick(&[(&values, &[1, 2, 4])], &window, 10);
        assert_eq!(patches.rows(0, 2), [0.0, 2.0, 0.0, 6.0, 2.0, 4.0, 6.0, 8.0]);
        assert_eq!(patches.rows(1, 1), [0.0, 6.0, 6.0, 8.0]);
    }
}
