//! A window that slides along one axis of an image.

use std::ops::Range;

/// Tap `t` of window `i` lies at input position `i * stride + t * dilation - pad`. Beyond the input is padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    /// The number of windows.
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the input. A negative amount skips its beginning.
    pub pad: isize,
}

impl Axis {
    /// One tap on each of `len` positions. With a length of 1, it is the height of a signal that has none.
    pub fn pointwise(len: usize) -> Axis {
        Axis { input: len, output: len, taps: 1, stride: 1, dilation: 1, pad: 0 }
    }

    #[inline(always)]
    pub(super) fn position(&self, window: usize, tap: usize) -> isize {
        (window * self.stride + tap * self.dilation) as isize - self.pad
    }

    /// How many positions so many neighbouring windows reach across.
    pub fn reach(&self, windows: usize) -> usize {
        (windows - 1) * self.stride + self.taps.saturating_sub(1) * self.dilation + 1
    }

    /// Whether the windows start with the input and end within it.
    pub(super) fn is_unpadded(&self) -> bool {
        self.pad == 0 && self.reach(self.output) <= self.input
    }

    /// The windows that meet no padding.
    #[inline(always)]
    pub(super) fn whole_windows(&self) -> Range<usize> {
        inside(-self.pad, self.stride, self.output, (self.input + 1).saturating_sub(self.reach(1)))
    }

    /// The taps of a window that lie within the input.
    #[inline(always)]
    pub fn taps_inside(&self, window: usize) -> Range<usize> {
        inside(self.position(window, 0), self.dilation, self.taps, self.input)
    }
}

/// Those of `count` positions, `step` apart from `first` on, that lie in `0..len`.
#[inline(always)]
pub(super) fn inside(first: isize, step: usize, count: usize, len: usize) -> Range<usize> {
    let below = |limit: isize| {
        let distance = (limit - first).max(0) as usize;
        if step == 1 { distance } else { distance.div_ceil(step) }.min(count)
    };
    below(0)..below(len as isize)
}
