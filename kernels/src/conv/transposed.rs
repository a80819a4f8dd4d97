//! A transposed convolution as ordinary ones, one for each phase of the stride.
//!
//! Input `i` and tap `t` meet at output `i * stride + t * dilation - pad`. The outputs that are equal modulo the
//! stride all use the same few taps, so they form a convolution of stride 1. No zero is ever multiplied, and each
//! output is written once.

use super::{ConvShape, Convolution, Method, Part, Storage, Target, WeightOrder};
use crate::{Axis, Isa};

/// Every `stride`th output along an axis.
struct Phase {
    /// The ordinary convolution that yields them.
    axis: Axis,
    first_output: usize,
    /// Its first tap among the operator's. The others come before it, `tap_step` apart.
    first_tap: usize,
    tap_step: usize,
}

fn phases(axis: Axis) -> Vec<Phase> {
    let Axis { stride, dilation, .. } = axis;
    let tap_step = (1..stride).find(|step| step * dilation % stride == 0).unwrap_or(stride);
    let phase = |first_output: usize| {
        // How far the input that a tap brings to the first output lies before the start, times the stride.
        let lead = |tap: usize| (tap * dilation) as isize - axis.pad - first_output as isize;
        let last_tap = (0..axis.taps).rev().find(|&tap| lead(tap) % stride as isize == 0);
        let axis = Axis {
            input: axis.input,
            output: (axis.output - first_output).div_ceil(stride),
            taps: last_tap.map_or(0, |tap| tap / tap_step + 1),
            stride: 1,
            dilation: tap_step * dilation / stride,
            pad: last_tap.map_or(0, |tap| lead(tap) / stride as isize),
        };
        Phase { axis, first_output, first_tap: last_tap.unwrap_or(0), tap_step }
    };
    (0..stride.min(axis.output)).map(phase).collect()
}

impl Convolution {
    /// A transposed convolution of a channels-last input. Each axis's `pad` is cut off the start of the result.
    /// The weights are ordered by channel, feature within the group, row and column.
    pub fn transposed(shape: ConvShape, isa: Isa, threads: usize) -> Convolution {
        let ([rows, columns], target) = (shape.axes, Target::new(&shape, isa, threads));
        let [image_stride, row_stride, column_stride] = shape.result_strides();
        let result = [image_stride, row_stride * rows.stride, column_stride * columns.stride];
        let channel_stride = shape.features / shape.groups * shape.taps();
        let strides = [shape.channels / shape.groups * channel_stride, shape.taps(), channel_stride];
        let part = |down: &Phase, across: &Phase| Part {
            method: Method::plain(
                ConvShape { axes: [down.axis, across.axis], ..shape },
                Storage::ChannelsLast,
                result,
                target,
            ),
            weights: WeightOrder {
                start: down.first_tap * columns.taps + across.first_tap,
                strides,
                tap_strides: [down.tap_step * columns.taps, across.tap_step].map(|step| -(step as isize)),
            },
            start: down.first_output * row_stride + across.first_output * column_stride,
        };
        let (down, across) = (phases(rows), phases(columns));
        let parts = down.iter().flat_map(|down| across.iter().map(|across| part(down, across))).collect();
        Convolution { shape, storage: Storage::ChannelsLast, is_transposed: true, isa, parts }
    }
}
