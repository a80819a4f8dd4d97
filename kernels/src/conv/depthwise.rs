//! Convolution of each channel with a filter of its own, a vector of channels at a time.
//!
//! A tile is a few neighbouring pixels of a row. For the common widths and strides, each input is loaded once and
//! meets all the taps that cover it. Tiles follow one another downwards, so the rows that they share are in the
//! L1 cache.

use std::ops::Range;

use super::epilogue::{Sink, read};
use super::{ConvShape, Target};
use crate::Workspace;
use crate::buffer::Buffer;
use crate::simd::{Kernel, Vector, unrolled};
use crate::tiling::{even_step, pieces, share};
use crate::window::inside;

/// The pixels in a tile.
const TILE: usize = 8;

/// The most rows that a band of an unrolled kernel reads.
const MAX_ROWS: usize = 40;

/// The most columns that a tile of such a kernel reads.
const MAX_COLUMNS: usize = 20;

/// The floats of input under the windows of a tile. Any further channels wait for a pass of their own.
const TILE_INPUTS: usize = 4096;

/// The rows that a column of tiles has, before the next column starts.
const BAND: usize = 16;

#[derive(Debug)]
pub(super) struct Depthwise {
    pub shape: ConvShape,
    target: Target,
    /// The distances between the result's images, rows and columns.
    result: [usize; 3],
}

impl Depthwise {
    pub fn new(shape: ConvShape, result: [usize; 3], target: Target) -> Depthwise {
        Depthwise { shape, target, result }
    }

    fn filters_len(&self) -> usize {
        self.shape.channels.next_multiple_of(self.target.tile.lanes) * (self.shape.taps() + 1)
    }

    /// The filters hold a vector for each tap, one vector of channels after the other. A pixel of zeros follows,
    /// which stands in for the padding.
    pub fn pack(&self, weight: impl Fn([usize; 3], [usize; 2]) -> f32) -> Option<Buffer> {
        let (lanes, taps, width) = (self.target.tile.lanes, self.shape.taps(), self.shape.axes[1].taps);
        let mut filters = Buffer::try_zeroed(self.filters_len())?;
        for (index, vector) in
            filters.chunks_exact_mut(lanes).take(self.shape.channels.div_ceil(lanes) * taps).enumerate()
        {
            let (first, tap) = (first_channel(index / taps, self.shape.channels, lanes), index % taps);
            for (value, channel) in vector.iter_mut().zip(first..self.shape.channels) {
                *value = weight([channel, 0, 0], [tap / width, tap % width]);
            }
        }
        Some(filters)
    }

    /// # Safety
    /// `x` and the sink's result must have the planned shape and strides.
    pub unsafe fn run(&self, x: &[f32], filters: &[f32], sink: Sink, workspace: &mut Workspace) {
        assert_eq!(filters.len(), self.filters_len(), "the filters were packed for another layout");
        let [rows, columns] = self.shape.axes;
        let (lines, per_row) = (self.shape.batch * rows.output, columns.output.div_ceil(TILE));
        let tasks = self.shape.tasks(self.target.threads);
        workspace.for_each(tasks, |task, _| {
            let (lines, tiles) = if lines >= per_row {
                (share(lines, task, tasks), 0..per_row)
            } else {
                (0..lines, share(per_row, task, tasks))
            };
            for image in lines.start / rows.output..lines.end.div_ceil(rows.output) {
                let top = image * rows.output;
                let image_len = rows.input * columns.input * self.shape.channels;
                let (x, sink) = (&x[image * image_len..][..image_len], sink.skip(image * self.result[0], 0));
                for rows in pieces(lines.start.saturating_sub(top)..rows.output.min(lines.end - top), BAND) {
                    self.target.isa.dispatch(Band { plan: self, x, filters, sink, rows, tiles: tiles.clone() });
                }
            }
        });
    }
}

/// Where a vector of channels starts. The last overlaps the one before it, so that it is whole if it can be.
#[inline(always)]
pub(super) fn first_channel(vector: usize, channels: usize, lanes: usize) -> usize {
    (vector * lanes).min(channels.saturating_sub(lanes))
}

/// Some rows and tiles of one image. Only [`Depthwise::run`] makes these, and no two overlap.
struct Band<'a> {
    plan: &'a Depthwise,
    x: &'a [f32],
    filters: &'a [f32],
    sink: Sink<'a>,
    rows: Range<usize>,
    tiles: Range<usize>,
}

impl Kernel for Band<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let ConvShape { channels, axes: [rows, columns], .. } = self.plan.shape;
        macro_rules! kernel {
            ($taps:literal, $stride:literal) => {
                V::outlined(
                    #[inline(always)]
                    || self.unrolled::<V, $taps, $stride>(),
                )
            };
        }
        let can_unroll =
            channels >= V::LANES && (rows.dilation, columns.dilation) == (1, 1) && rows.reach(BAND) <= MAX_ROWS;
        match (can_unroll, columns.taps, columns.stride) {
            (true, 3, 1) => kernel!(3, 1),
            (true, 3, 2) => kernel!(3, 2),
            (true, 5, 1) => kernel!(5, 1),
            (true, 5, 2) => kernel!(5, 2),
            (true, 7, 1) => kernel!(7, 1),
            _ => self.tap_by_tap::<V>(),
        }
    }
}

impl Band<'_> {
    /// For whole vectors of channels, and a window that is `TAPS` wide and not dilated.
    #[inline(always)]
    fn unrolled<V: Vector, const TAPS: usize, const STRIDE: usize>(&self) {
        let Depthwise { shape: ConvShape { channels, axes: [rows, columns], .. }, result, .. } = *self.plan;
        let (vectors, width, sink) = (channels.div_ceil(V::LANES), (TILE - 1) * STRIDE + TAPS, self.sink);
        let zeros = self.filters[vectors * V::LANES * rows.taps * TAPS..].as_ptr();
        let pass_len = even_step(vectors, (TILE_INPUTS / (rows.reach(1) * width * V::LANES)).max(4), 1);
        let top = rows.position(self.rows.start, 0);
        let present = inside(top, 1, rows.reach(self.rows.len()), rows.input);
        // The pixels under a column of tiles. With these there is no test for the padding in the inner loop.
        let mut pixels = [[zeros; MAX_COLUMNS]; MAX_ROWS];
        for column in self.tiles.clone().map(|tile| tile * TILE) {
            let (left, count) = (columns.position(column, 0), TILE.min(columns.output - column));
            let (mut line, mut steps) = ([zeros; MAX_COLUMNS], [0; MAX_COLUMNS]);
            for index in inside(left, 1, width, columns.input) {
                let row = (present.start as isize + top).max(0) as usize;
                line[index] =
                    self.x.as_ptr().wrapping_add((row * columns.input + index.wrapping_add_signed(left)) * channels);
                steps[index] = columns.input * channels;
            }
            for pixels in &mut pixels[present.clone()] {
                for index in 0..width.next_multiple_of(4) {
                    (pixels[index], line[index]) = (line[index], line[index].wrapping_add(steps[index]));
                }
            }
            for pass in pieces(0..vectors, pass_len) {
                for row in self.rows.clone() {
                    let (row_taps, at) = (rows.taps_inside(row), row * result[1] + column * result[2]);
                    let pixels = &pixels[(row - self.rows.start) * rows.stride..][row_taps.clone()];
                    for vector in pass.clone() {
                        let channel = first_channel(vector, channels, V::LANES);
                        let mut weights =
                            self.filters.as_ptr().wrapping_add((vector * rows.taps + row_taps.start) * TAPS * V::LANES);
                        // SAFETY: each pixel has the vector's channels, the filters have a vector for each tap, and
                        // `count` pixels lie within this band of the result.
                        unsafe {
                            let mut sums = [sink.bias::<V>(channel, V::LANES); TILE];
                            for pixels in pixels {
                                add_row::<V, TAPS, STRIDE>(pixels, channel, weights, &mut sums);
                                weights = weights.add(TAPS * V::LANES);
                            }
                            sink.skip(at, channel).store_pixels(sums, [count, result[2]], V::LANES);
                        }
                    }
                }
            }
            for row in self.rows.clone() {
                // SAFETY: these are the elements that were just written.
                unsafe { sink.finish(row * result[1] + column * result[2], [count, channels], result[2]) };
            }
        }
    }

    /// For any window and any number of channels.
    #[inline(always)]
    fn tap_by_tap<V: Vector>(&self) {
        let Depthwise { shape: ConvShape { channels, axes: [rows, columns], .. }, result, .. } = *self.plan;
        let (lanes, sink) = (channels.min(V::LANES), self.sink);
        for column in self.tiles.clone().map(|tile| tile * TILE) {
            let count = TILE.min(columns.output - column);
            for row in self.rows.clone() {
                let (row_taps, at) = (rows.taps_inside(row), row * result[1] + column * result[2]);
                for vector in 0..channels.div_ceil(V::LANES) {
                    let channel = first_channel(vector, channels, V::LANES);
                    // SAFETY: the vector's channels exist.
                    let mut sums = [unsafe { sink.bias::<V>(channel, lanes) }; TILE];
                    for column_tap in 0..columns.taps {
                        let left = columns.position(column, column_tap);
                        let present = inside(left, columns.stride, count, columns.input);
                        for row_tap in row_taps.clone() {
                            let line = rows.position(row, row_tap) as usize * columns.input;
                            let weight = V::load(
                                &self.filters
                                    [((vector * rows.taps + row_tap) * columns.taps + column_tap) * V::LANES..],
                            );
                            unrolled!(pixel in TILE => if present.contains(&pixel) {
                                let at = (line + (pixel * columns.stride).wrapping_add_signed(left)) * channels + channel;
                                // SAFETY: the row and the present columns lie within the image.
                                sums[pixel] = unsafe { read::<V>(self.x.as_ptr().add(at), lanes) }.mul_add(weight, sums[pixel]);
                            });
                        }
                    }
                    // SAFETY: the pixels lie within this band of the result.
                    unsafe { sink.skip(at, channel).store_pixels(sums, [count, result[2]], lanes) };
                }
                // SAFETY: these are the elements that were just written.
                unsafe { sink.finish(at, [count, channels], result[2]) };
            }
        }
    }
}

/// Adds `weights[tap] * pixels[index * STRIDE + tap]` to each sum.
///
/// # Safety
/// A vector must be readable at `channel` in each pixel, and `TAPS` vectors at `weights`.
#[inline(always)]
unsafe fn add_row<V: Vector, const TAPS: usize, const STRIDE: usize>(
    pixels: &[*const f32; MAX_COLUMNS],
    channel: usize,
    weights: *const f32,
    sums: &mut [V; TILE],
) {
    for tap in 0..TAPS {
        // SAFETY: the caller vouches for the weights and the pixels. The compiler merges loads of the same pixel.
        unsafe {
            let weight = V::read(weights.add(tap * V::LANES));
            unrolled!(index in TILE => {
                sums[index] = V::read(pixels[index * STRIDE + tap].add(channel)).mul_add(weight, sums[index]);
            });
        }
    }
}
