//! Convolution of each channel with a filter of its own, a vector of channels at a time.
//!
//! A tile is a few neighbouring pixels of a row. For the common widths and strides, each input is loaded once and
//! meets all the taps that cover it.

use std::ops::Range;

use super::epilogue::{Sink, read};
use super::{ConvShape, Target};
use crate::kernels::Workspace;
use crate::kernels::buffer::Buffer;
use crate::kernels::gemm::layout::share;
use crate::kernels::simd::{Kernel, Vector, inlined, unrolled};
use crate::kernels::window::inside;

/// The pixels in a tile.
const TILE: usize = 8;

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
        self.shape.channels.next_multiple_of(self.target.tile.lanes) * self.shape.taps()
    }

    /// The filters hold a vector for each tap, one vector of channels after the other.
    pub fn pack(&self, weight: impl Fn([usize; 3], [usize; 2]) -> f32) -> Option<Buffer> {
        let (lanes, taps, width) = (self.target.tile.lanes, self.shape.taps(), self.shape.axes[1].taps);
        let mut filters = Buffer::try_zeroed(self.filters_len())?;
        for (index, vector) in filters.chunks_exact_mut(lanes).enumerate() {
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
        let tiles = self.shape.batch * rows.output * columns.output.div_ceil(TILE);
        let tasks = self.shape.tasks(self.target.threads);
        workspace.for_each(tasks, |task, _| {
            self.target.isa.dispatch(Tiles { plan: self, x, filters, sink, tiles: share(tiles, task, tasks) });
        });
    }
}

/// Where a vector of channels starts. The last overlaps the one before it, so that it is whole if it can be.
#[inline(always)]
pub(super) fn first_channel(vector: usize, channels: usize, lanes: usize) -> usize {
    (vector * lanes).min(channels.saturating_sub(lanes))
}

/// The tiles of one task, counted through all rows and images. Only [`Depthwise::run`] makes these.
struct Tiles<'a> {
    plan: &'a Depthwise,
    x: &'a [f32],
    filters: &'a [f32],
    sink: Sink<'a>,
    tiles: Range<usize>,
}

impl Kernel for Tiles<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let ConvShape { channels, axes: [_, columns], .. } = self.plan.shape;
        macro_rules! kernel {
            ($taps:literal, $stride:literal) => {
                V::outlined(
                    #[inline(always)]
                    || self.convolve::<V, $taps, $stride>(),
                )
            };
        }
        let can_unroll = channels >= V::LANES && columns.dilation == 1;
        match (can_unroll, columns.taps, columns.stride) {
            (true, 3, 1) => kernel!(3, 1),
            (true, 3, 2) => kernel!(3, 2),
            (true, 5, 1) => kernel!(5, 1),
            (true, 5, 2) => kernel!(5, 2),
            (true, 7, 1) => kernel!(7, 1),
            _ => kernel!(1, 1),
        }
    }
}

impl Tiles<'_> {
    /// With `TAPS` of 1 it takes any window, a tap at a time.
    #[inline(always)]
    fn convolve<V: Vector, const TAPS: usize, const STRIDE: usize>(&self) {
        let Depthwise { shape: ConvShape { channels, axes: [rows, columns], .. }, result, .. } = *self.plan;
        let (lanes, step, sweeps) =
            if TAPS == 1 { (channels.min(V::LANES), columns.stride, columns.taps) } else { (V::LANES, 1, 1) };
        let (per_row, line_len, sink) = (columns.output.div_ceil(TILE), columns.input * channels, self.sink);
        for line in self.tiles.start / per_row..self.tiles.end.div_ceil(per_row) {
            let (image, row) = (line / rows.output, line % rows.output);
            let (x, row_taps) = (self.x[image * rows.input * line_len..].as_ptr(), rows.taps_inside(row));
            for tile in self.tiles.start.saturating_sub(line * per_row)..per_row.min(self.tiles.end - line * per_row) {
                let (column, pixels) = (tile * TILE, TILE.min(columns.output - tile * TILE));
                let at = image * result[0] + row * result[1] + column * result[2];
                for vector in 0..channels.div_ceil(V::LANES) {
                    let channel = first_channel(vector, channels, V::LANES);
                    // SAFETY: the vector's channels exist.
                    let mut sums = [unsafe { sink.bias::<V>(channel, lanes) }; TILE];
                    for sweep in 0..sweeps {
                        let left = columns.position(column, sweep);
                        let present = inside(left, step, (TILE - 1) * STRIDE + TAPS, columns.input);
                        for row_tap in row_taps.clone() {
                            let line = x.wrapping_add(rows.position(row, row_tap) as usize * line_len + channel);
                            let first = line.wrapping_offset(left * channels as isize);
                            let inputs = Inputs { first, step: step * channels, present: present.clone(), lanes };
                            let tap = (vector * rows.taps + row_tap) * columns.taps + sweep;
                            // SAFETY: the row and the present columns lie within the image, and the filters have
                            // a vector for each tap.
                            unsafe {
                                inputs.add::<V, TAPS, STRIDE>(self.filters.as_ptr().add(tap * V::LANES), &mut sums)
                            };
                        }
                    }
                    unrolled!(pixel in TILE => if pixel < pixels {
                        // SAFETY: the pixel lies within the result, and belongs to this task alone.
                        unsafe { sink.skip(at, channel).store([sums[pixel]], pixel * result[2], lanes) };
                    });
                }
                // SAFETY: these are the elements that were just written.
                unsafe { sink.finish(at, [pixels, channels], result[2]) };
            }
        }
    }
}

/// Evenly spaced vectors in a row of the input, of which some lie in the padding.
struct Inputs {
    first: *const f32,
    step: usize,
    present: Range<usize>,
    lanes: usize,
}

impl Inputs {
    /// Adds `weights[tap] * inputs[pixel * STRIDE + tap]` to each pixel's sum.
    ///
    /// # Safety
    /// The present inputs, and `TAPS` vectors of weights, must be readable.
    #[inline(always)]
    unsafe fn add<V: Vector, const TAPS: usize, const STRIDE: usize>(&self, weights: *const f32, sums: &mut [V; TILE]) {
        let mut taps = [V::splat(0.0); TAPS];
        // SAFETY: the caller vouches for the weights.
        unrolled!(tap in TAPS => taps[tap] = unsafe { V::read(weights.add(tap * V::LANES)) });
        let (mut next, mut index) = (self.first, 0usize.wrapping_sub(self.present.start));
        let count = self.present.end - self.present.start;
        let mut load = inlined!(|| {
            // SAFETY: the caller vouches for the present inputs.
            let input = if index < count { unsafe { read(next, self.lanes) } } else { V::splat(0.0) };
            (next, index) = (next.wrapping_add(self.step), index.wrapping_add(1));
            input
        });
        // The inputs under the current pixel's window.
        let mut window = [V::splat(0.0); TAPS];
        unrolled!(tap in TAPS => if tap >= STRIDE { window[tap] = load() });
        unrolled!(pixel in TILE => {
            for tap in 0..TAPS {
                window[tap] = if tap + STRIDE < TAPS { window[tap + STRIDE] } else { load() };
                sums[pixel] = window[tap].mul_add(taps[tap], sums[pixel]);
            }
        });
    }
}
