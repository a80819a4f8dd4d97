//! Moves the tiles of a block into Winograd's domain and back, a vector of channels at a time.

use std::ops::Range;

use super::{Winograd, transform};
use crate::conv::ConvShape;
use crate::conv::depthwise::first_channel;
use crate::conv::epilogue::Sink;
use crate::simd::{Kernel, Vector, unrolled};

/// The most outputs along a side of a tile.
const MAX_TILE: usize = 4;

/// Calls a method with the plan's number of inputs along a side as a constant.
macro_rules! by_size {
    ($kernel:ident.$method:ident) => {
        match $kernel.plan.tile {
            2 => V::outlined(
                #[inline(always)]
                || $kernel.$method::<V, 4>(),
            ),
            3 => V::outlined(
                #[inline(always)]
                || $kernel.$method::<V, 5>(),
            ),
            _ => V::outlined(
                #[inline(always)]
                || $kernel.$method::<V, 6>(),
            ),
        }
    };
}

/// Transforms the inputs of some tiles into all but the first slot of each.
pub(super) struct Forward<'a> {
    pub plan: &'a Winograd,
    pub tiles: Range<usize>,
    pub x: &'a [f32],
    /// A pixel of padding.
    pub zeros: &'a [f32],
    pub slots: &'a mut [f32],
}

impl Kernel for Forward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        by_size!(self.transform);
    }
}

impl Forward<'_> {
    #[inline(always)]
    fn transform<V: Vector, const N: usize>(self) {
        let (ConvShape { channels, axes: [rows, columns], .. }, slot) = (self.plan.shape, self.plan.slot_len);
        assert!(V::LANES <= channels && channels <= slot && channels <= self.zeros.len());
        // A tile that is transformed along one axis.
        let mut half = [[V::splat(0.0); N]; N];
        let image_len = rows.input * columns.input * channels;
        for (tile, slots) in self.tiles.zip(self.slots.chunks_exact_mut(self.plan.tile_len())) {
            let [image, top, left] = self.plan.corner(tile);
            let image = &self.x[image * image_len..][..image_len];
            let mut pixels = [[self.zeros.as_ptr(); N]; N];
            for (down, pixels) in pixels.iter_mut().enumerate() {
                for (across, pixel) in pixels.iter_mut().enumerate() {
                    let (row, column) = (rows.position(top, down) as usize, columns.position(left, across) as usize);
                    if row < rows.input && column < columns.input {
                        *pixel = image.as_ptr().wrapping_add((row * columns.input + column) * channels);
                    }
                }
            }
            for vector in 0..channels.div_ceil(V::LANES) {
                let channel = first_channel(vector, channels, V::LANES);
                for (half, pixels) in half.iter_mut().zip(&pixels) {
                    let mut row = [V::splat(0.0); N];
                    // SAFETY: each pixel, and the padding, has all the channels.
                    unrolled!(across in N => row[across] = unsafe { V::read(pixels[across].add(channel)) });
                    *half = transform::inputs(row);
                }
                let mut target = slots.as_mut_ptr().wrapping_add(channel);
                #[expect(clippy::needless_range_loop, reason = "it indexes the inner axis")]
                for across in 0..N {
                    let mut column = [V::splat(0.0); N];
                    unrolled!(down in N => column[down] = half[down][across]);
                    for value in transform::inputs(column) {
                        target = target.wrapping_add(slot);
                        // SAFETY: a tile has N² slots after its first, each with room for the channels.
                        unsafe { value.write(target) };
                    }
                }
            }
        }
    }
}

/// Turns the products in all but the last slot of some tiles into pixels of the result.
///
/// Only [`Winograd::run`] makes these: the sink has the planned shape, and no other task has these tiles and features.
pub(super) struct Backward<'a> {
    pub plan: &'a Winograd,
    pub tiles: Range<usize>,
    pub slots: &'a [f32],
    pub features: usize,
    /// Starts at the first of the features.
    pub sink: Sink<'a>,
}

impl Kernel for Backward<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        by_size!(self.transform);
    }
}

impl Backward<'_> {
    #[inline(always)]
    fn transform<V: Vector, const N: usize>(self) {
        let Backward { plan, tiles, slots, features, sink } = self;
        let ([rows, columns], strides, slot) = (plan.shape.axes, plan.shape.result_strides(), plan.slot_len);
        assert!(features.next_multiple_of(V::LANES) <= slot);
        // A tile that is transformed along one axis.
        let mut half = [[V::splat(0.0); N]; MAX_TILE];
        for (tile, slots) in tiles.zip(slots.chunks_exact(plan.tile_len())) {
            let [image, top, left] = plan.corner(tile);
            let (height, width) = ((rows.output - top).min(N - 2), (columns.output - left).min(N - 2));
            let corner = image * strides[0] + top * strides[1] + left * strides[2];
            for feature in (0..features).step_by(V::LANES) {
                let mut source = slots.as_ptr().wrapping_add(feature);
                unrolled!(across in N => {
                    let mut column = [V::splat(0.0); N];
                    for product in &mut column {
                        // SAFETY: a tile has more than N² slots, each with room for whole vectors of the features.
                        *product = unsafe { V::read(source) };
                        source = source.wrapping_add(slot);
                    }
                    let column = transform::outputs(column);
                    for down in 0..N - 2 {
                        half[down][across] = column[down];
                    }
                });
                let (sink, lanes) = (sink.skip(corner, feature), V::LANES.min(features - feature));
                // SAFETY: these features exist.
                let bias: V = unsafe { sink.bias(0, lanes) };
                for (down, half) in half[..height].iter().enumerate() {
                    let (mut pixels, row) = ([bias; MAX_TILE], transform::outputs(*half));
                    for across in 0..N - 2 {
                        pixels[across] = row[across] + bias;
                    }
                    // SAFETY: the pixels lie within the result, and these features of them belong to this task.
                    unsafe { sink.skip(down * strides[1], 0).store_pixels(pixels, [width, strides[2]], lanes) };
                }
            }
            for down in 0..height {
                // SAFETY: these are the elements that were just written.
                unsafe { sink.finish(corner + down * strides[1], [width, features], strides[2]) };
            }
        }
    }
}
