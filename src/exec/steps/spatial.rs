//! What convolutions and pools share: their layout, and their windows as the kernels take them.

use super::*;
use crate::kernels::Axis;
use crate::ops::Window;

/// The layout in which each pixel's channels lie together.
pub(super) fn channels_last(shape: &[usize]) -> Layout {
    Layout::ordered(shape, &[0].into_iter().chain(2..shape.len()).chain([1]).collect::<Shape>())
}

/// The rows and columns of a window over an image, or over a signal as an image of one row.
pub(super) fn window_axes(window: &Window, pads: &[usize], input: &[usize], output: &[usize]) -> Option<[Axis; 2]> {
    let axis = |axis: usize| Axis {
        input: input[axis + 2],
        output: output[axis + 2],
        taps: window.kernel[axis],
        stride: window.strides[axis],
        dilation: window.dilations[axis],
        pad: pads[axis] as isize,
    };
    match (window.rank(), input.len(), output.len()) {
        (1, 3, 3) => Some([Axis::pointwise(1), axis(0)]),
        (2, 4, 4) => Some([axis(0), axis(1)]),
        _ => None,
    }
}
