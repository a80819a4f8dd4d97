//! Depthwise convolution of levels, with a channel in each lane.
//!
//! For each line of the result, four rows of the input are stacked into the four bytes of each lane. One dot product
//! then covers a whole column of a window that is up to four rows high.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::finish::{Finisher, Strip};
use super::{Levels, QUAD};
use crate::simd::{IntegerKernel, Integers, MAX_LANES, unrolled};
use crate::tiling::{pieces, share};
use crate::window::inside;
use crate::{ConvShape, Isa, Quantization, Workspace};

/// The neighbouring pixels that share the loads of the weights.
const PIXELS: usize = 4;
/// The sums that are finished together, which with their stacked inputs stay in the L1 cache.
const STRIP_LEN: usize = 2048;

#[derive(Debug)]
pub(super) struct DepthwiseFilters {
    /// The channels, and the rows and columns of the window.
    size: [usize; 3],
    /// A quad of rows for each stack, column and channel. The channels are padded to whole vectors.
    weights: Vec<i32>,
    /// The same for the zero points, to be subtracted, unless all are zero.
    zeros: Option<Vec<i32>>,
    /// The sum of each channel's weights less their zero point.
    sums: Vec<i32>,
    isa: Isa,
}

impl DepthwiseFilters {
    /// `levels` has a row for each tap and a column for each channel.
    pub fn new(shape: &ConvShape, levels: Levels<'_>, isa: Isa) -> DepthwiseFilters {
        let size @ [channels, height, width] = [shape.channels, shape.axes[0].taps, shape.axes[1].taps];
        let padded = channels.next_multiple_of(MAX_LANES);
        let stacked = |level: &dyn Fn(usize, usize) -> i8| {
            let quad = |index: usize| {
                let (stack, column, channel) = (index / padded / width, index / padded % width, index % padded);
                i32::from_le_bytes(std::array::from_fn(|byte| match QUAD * stack + byte {
                    row if row < height && channel < channels => level(row * width + column, channel).cast_unsigned(),
                    _ => 0,
                }))
            };
            (0..height.div_ceil(QUAD) * width * padded).map(quad).collect()
        };
        let centred = |tap, channel| i32::from(levels.get(tap, channel)) - i32::from(levels.zero(channel));
        let sum = |channel| (0..height * width).map(|tap| centred(tap, channel)).fold(0, i32::wrapping_add);
        let has_zeros = (0..channels).any(|channel| levels.zero(channel) != 0);
        DepthwiseFilters {
            size,
            weights: stacked(&|tap, channel| levels.get(tap, channel)),
            zeros: has_zeros.then(|| stacked(&|_, channel| levels.zero(channel))),
            sums: (0..channels).map(sum).collect(),
            isa,
        }
    }

    pub fn convolve(
        &self,
        shape: &ConvShape,
        x: &[u8],
        quantization: Quantization,
        finisher: &Finisher<'_>,
        workspace: &mut Workspace,
    ) {
        let fits = self.size == [shape.channels, shape.axes[0].taps, shape.axes[1].taps] && shape.is_depthwise();
        assert!(fits, "the filters were packed for another shape");
        let (lines, tasks) = (shape.batch * shape.axes[0].output, shape.tasks(workspace.threads()));
        workspace.for_each(tasks, |task, workspace| {
            let lines = share(lines, task, tasks);
            self.isa.dispatch_integers(Lines { filters: self, shape, x, quantization, finisher, lines, workspace });
        });
    }
}

/// Some lines of the result, counted through all images.
struct Lines<'a> {
    filters: &'a DepthwiseFilters,
    shape: &'a ConvShape,
    x: &'a [u8],
    quantization: Quantization,
    finisher: &'a Finisher<'a>,
    lines: Range<usize>,
    workspace: &'a mut Workspace,
}

impl IntegerKernel for Lines<'_> {
    type Output = ();

    #[inline(always)]
    fn run<I: Integers>(self) {
        let Lines { filters, shape, x, quantization, finisher, lines, workspace } = self;
        let ConvShape { channels, axes: [rows, columns], .. } = *shape;
        let (padded, stacks) = (channels.next_multiple_of(MAX_LANES), rows.taps.div_ceil(QUAD));
        let strip_pixels = (STRIP_LEN / channels).max(4 * PIXELS).min(columns.output).next_multiple_of(PIXELS);
        // A last vector may reach beyond its pixel, and a last tile beyond the line. Their sums are not used.
        let stack_len = columns.reach(strip_pixels) * channels + MAX_LANES;
        let (sums_len, line_len) = (strip_pixels * padded, columns.input * channels);
        let scratch = workspace.scratch(sums_len + stacks * stack_len + stack_len.div_ceil(4));
        let (sums, rest) = cast_slice_mut::<f32, i32>(scratch).split_at_mut(sums_len);
        let (stacked, padding) = rest.split_at_mut(stacks * stack_len);
        let (zero, flip) = (quantization.zero as u8, i32::from_le_bytes([quantization.flip(); QUAD]));
        let padding = cast_slice_mut::<i32, u8>(padding);
        padding.fill(zero);

        for line in lines {
            let (image, window_row) = (line / rows.output, line % rows.output);
            for windows in pieces(0..columns.output, strip_pixels) {
                let (left, reach) = (columns.position(windows.start, 0), columns.reach(windows.len()));
                let present = inside(left, 1, reach, columns.input);
                let len = present.len() * channels;
                for (stack, quads) in stacked.chunks_exact_mut(stack_len).enumerate() {
                    let [a, b, c, d] = std::array::from_fn(|byte| {
                        let tap = QUAD * stack + byte;
                        match usize::try_from(rows.position(window_row, tap)) {
                            Ok(row) if row < rows.input && tap < rows.taps && len > 0 => {
                                let first = present.start.wrapping_add_signed(left) * channels;
                                &x[(image * rows.input + row) * line_len + first..][..len]
                            }
                            _ => &padding[..len],
                        }
                    });
                    let (before, quads) = quads[..reach * channels].split_at_mut(present.start * channels);
                    let (quads, after) = quads.split_at_mut(len);
                    for ((((quad, &a), &b), &c), &d) in quads.iter_mut().zip(a).zip(b).zip(c).zip(d) {
                        *quad = (i32::from(a) | i32::from(b) << 8 | i32::from(c) << 16 | i32::from(d) << 24) ^ flip;
                    }
                    before.fill(i32::from_le_bytes([zero; QUAD]) ^ flip);
                    after.fill(i32::from_le_bytes([zero; QUAD]) ^ flip);
                }

                for first in (0..windows.len()).step_by(PIXELS) {
                    for channel in (0..channels).step_by(I::LANES) {
                        let corner = stacked[first * columns.stride * channels + channel..].as_ptr();
                        // SAFETY: the stacks reach across whole tiles, and one vector further.
                        let mut tile = unsafe { weigh::<I>(shape, corner, stack_len, &filters.weights[channel..]) };
                        if let Some(zeros) = &filters.zeros {
                            // SAFETY: as above.
                            let excess = unsafe { weigh::<I>(shape, corner, stack_len, &zeros[channel..]) };
                            unrolled!(4: pixel in PIXELS => tile[pixel] = tile[pixel].minus(excess[pixel]));
                        }
                        // SAFETY: `sums` has whole vectors for whole tiles.
                        unrolled!(4: pixel in PIXELS => unsafe { tile[pixel].write(sums.as_mut_ptr().add((first + pixel) * padded + channel)) });
                    }
                }
                let strip = Strip {
                    sums,
                    stride: padded,
                    rows: line * columns.output + windows.start..line * columns.output + windows.end,
                    columns: 0..channels,
                    multiple: I::OFFSET - quantization.unsigned_zero(),
                    weight_sums: &filters.sums,
                    zeros: None,
                };
                // SAFETY: no other task has this line.
                unsafe { finisher.finish::<I>(strip) };
            }
        }
    }
}

/// The sums of one vector of channels in neighbouring windows.
///
/// # Safety
/// Each stack must hold a vector at every position that those windows cover, counting from `corner`.
#[inline(always)]
unsafe fn weigh<I: Integers>(shape: &ConvShape, corner: *const i32, stack_len: usize, weights: &[i32]) -> [I; PIXELS] {
    let ConvShape { channels, axes: [rows, columns], .. } = *shape;
    let (mut sums, mut next, padded) = ([I::splat(0); PIXELS], 0, channels.next_multiple_of(MAX_LANES));
    for stack in 0..rows.taps.div_ceil(QUAD) {
        for tap in 0..columns.taps {
            let (weight, at) =
                (I::load(&weights[next..][..I::LANES]).signed(), stack * stack_len + tap * columns.dilation * channels);
            unrolled!(4: pixel in PIXELS => {
                // SAFETY: the caller vouches for the position.
                let quads = unsafe { I::read(corner.add(at + pixel * columns.stride * channels)) };
                sums[pixel] = sums[pixel].dot(quads.unsigned(), weight);
            });
            next += padded;
        }
    }
    sums
}
