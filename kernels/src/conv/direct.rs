//! Convolution as an implicit matrix product, for any window and any groups.
//!
//! The result is cut into blocks whose input stays in the L2 cache while the panels of weights pass by. Where the
//! windows reach into the padding, a block's input is first copied to scratch memory with zeros around it.

use std::ops::Range;

use super::epilogue::Sink;
use super::product::{Pixel, Product};
use super::{ConvShape, Storage, Target};
use crate::buffer::Buffer;
use crate::tiling::{Panels, share};
use crate::window::inside;
use crate::{Axis, Workspace};

/// The most products that are summed in one go, so that a panel of weights and the next fit the L2 cache.
const MAX_DEPTH: usize = 1024;

/// The floats of input and result that a block should have.
const BLOCK_LEN: usize = 64 * 1024;

/// The pixels that a block should have at least, since each block reads all the weights.
const MIN_BLOCK_PIXELS: usize = 128;

#[derive(Debug)]
pub(super) struct Direct {
    pub shape: ConvShape,
    target: Target,
    /// The planes of an image, and the floats that a pixel has in each.
    planes: [usize; 2],
    /// The distances between the result's images, rows and columns.
    result: [usize; 3],
    /// The images, rows and columns of a block. At most one of them is neither 1 nor all, so a block at the edge
    /// has the first few `pixels`.
    block: [usize; 3],
    /// The rows and columns of each image in the padded copy, if one is needed.
    padded: Option<[usize; 2]>,
    pixels: Vec<Pixel>,
    taps: Vec<usize>,
    /// The distance from one group's channels to the next group's.
    group_stride: usize,
    /// Into how many tasks the features of a block fall.
    feature_tasks: usize,
    /// Whether the weights are in the cache anyway, so that it is better to prefetch the next block's input.
    prefetches_input: bool,
}

/// A piece of the filters: some features of one group, at some of the taps.
struct Panel {
    group: usize,
    features: Range<usize>,
    taps: Range<usize>,
    /// Its place in the filters.
    values: Range<usize>,
}

impl Direct {
    pub fn new(mut shape: ConvShape, storage: Storage, mut result: [usize; 3], target: Target) -> Direct {
        let is_pointwise = shape.axes.iter().all(|axis| *axis == Axis::pointwise(axis.input));
        if is_pointwise && storage == Storage::ChannelsLast && result == shape.result_strides() {
            // One long row can be cut anywhere.
            shape = ConvShape { batch: 1, axes: [Axis::pointwise(1), Axis::pointwise(shape.pixels())], ..shape };
            result = shape.result_strides();
        }
        let ConvShape { channels, groups, axes: [rows, columns], .. } = shape;
        let (block, feature_tasks) = divide(&shape, target);
        let is_unpadded = rows.is_unpadded() && columns.is_unpadded();
        let padded = (!is_unpadded).then(|| [rows.reach(block[1]), columns.reach(block[2])]);
        let [height, width] = padded.unwrap_or([rows.input, columns.input]);
        let (planes, channel_stride) = match storage {
            Storage::ChannelsLast => ([1, channels], 1),
            Storage::Planar => ([channels, 1], height * width),
        };
        let place = |row: usize, column: usize| (row * width + column) * planes[1];
        let pixel = |[image, row, column]: [usize; 3]| Pixel {
            input: image * height * width * channels + place(row * rows.stride, column * columns.stride),
            output: image * result[0] + row * result[1] + column * result[2],
        };
        let tap = |[row, column, channel]: [usize; 3]| {
            place(row * rows.dilation, column * columns.dilation) + channel * channel_stride
        };
        let pixels = indices(block).map(pixel).collect();
        let taps = indices([rows.taps, columns.taps, channels / groups]).map(tap).collect();
        let group_stride = channels / groups * channel_stride;
        let (inputs, weights) = (shape.batch * rows.input * columns.input * channels, shape.depth() * shape.features);
        let prefetches_input =
            storage == Storage::ChannelsLast && weights <= (inputs / 8).clamp(BLOCK_LEN / 8, 2 * BLOCK_LEN);
        Direct {
            shape,
            target,
            planes,
            result,
            block,
            padded,
            pixels,
            taps,
            group_stride,
            feature_tasks,
            prefetches_input,
        }
    }

    fn strips(&self) -> Panels {
        Panels::new(self.shape.features / self.shape.groups, self.target.tile)
    }

    fn filters_len(&self) -> usize {
        let ConvShape { features, groups, .. } = self.shape;
        groups * (features / groups).next_multiple_of(self.target.tile.lanes) * self.taps.len()
    }

    /// The panels of some strips of features, which are counted through all groups. They lie in this order.
    fn panels(&self, strips: Range<usize>) -> impl Iterator<Item = Panel> {
        let (layout, depth, lanes) = (self.strips(), self.taps.len(), self.target.tile.lanes);
        let (pieces, group_len) = (depth.div_ceil(MAX_DEPTH).max(1), self.filters_len() / self.shape.groups);
        strips.flat_map(move |strip| {
            let (group, strip) = (strip / layout.count(), strip % layout.count());
            let features = layout.columns(strip..strip + 1);
            let (start, width) = (group * group_len + features.start * depth, features.len().next_multiple_of(lanes));
            (0..pieces).map(move |piece| {
                let taps = share(depth, piece, pieces);
                let values = start + taps.start * width..start + taps.end * width;
                Panel { group, features: features.clone(), taps, values }
            })
        })
    }

    pub fn pack(&self, weight: impl Fn([usize; 3], [usize; 2]) -> f32) -> Option<Buffer> {
        let ConvShape { channels, groups, axes: [rows, columns], .. } = self.shape;
        let taps: Vec<_> = indices([rows.taps, columns.taps, channels / groups]).collect();
        let mut filters = Buffer::try_zeroed(self.filters_len())?;
        for panel in self.panels(0..groups * self.strips().count()) {
            let width = panel.features.len().next_multiple_of(self.target.tile.lanes);
            for (values, &[row, column, channel]) in filters[panel.values].chunks_mut(width).zip(&taps[panel.taps]) {
                for (value, feature) in values.iter_mut().zip(panel.features.clone()) {
                    *value = weight([panel.group, feature, channel], [row, column]);
                }
            }
        }
        Some(filters)
    }

    /// # Safety
    /// `x` and the sink's result must have the planned shape and strides.
    pub unsafe fn run(&self, x: &[f32], filters: &[f32], sink: Sink, workspace: &mut Workspace) {
        let ConvShape { batch, channels, groups, axes: [rows, columns], .. } = self.shape;
        let sizes = [batch, rows.output, columns.output];
        let counts: [usize; 3] = std::array::from_fn(|axis| sizes[axis].div_ceil(self.block[axis]));
        let blocks = counts.iter().product::<usize>();
        let task = |task: usize, workspace: &mut Workspace| {
            let index = index_at(task % blocks, counts);
            let corner: [usize; 3] = std::array::from_fn(|axis| index[axis] * self.block[axis]);
            let size = std::array::from_fn(|axis| self.block[axis].min(sizes[axis] - corner[axis]));
            let images = &x[corner[0] * rows.input * columns.input * channels..];
            let x = match self.padded {
                Some([height, width]) => {
                    let copy = workspace.scratch(size[0] * height * width * channels);
                    self.pad(images, [corner[1], corner[2]], copy, [height, width]);
                    copy
                }
                None => {
                    &images[(corner[1] * rows.stride * columns.input + corner[2] * columns.stride) * self.planes[1]..]
                }
            };
            let sink = sink.skip((0..3).map(|axis| corner[axis] * self.result[axis]).sum(), 0);
            let strips = share(groups * self.strips().count(), task / blocks, self.feature_tasks);
            let next_input = self.prefetches_input.then(|| self.input_after(images, corner, size));
            // SAFETY: the block lies within the result, and no other task has the same block and strips.
            unsafe { self.multiply(x, filters, strips, size, sink, next_input) };
        };
        if self.shape.tasks(self.target.threads) > 1 {
            workspace.for_each(blocks * self.feature_tasks, task);
        } else {
            (0..blocks * self.feature_tasks).for_each(|index| task(index, workspace));
        }
    }

    /// About the part of a channels-last input that the block after this one reads first.
    fn input_after(&self, images: &[f32], corner: [usize; 3], size: [usize; 3]) -> *const [f32] {
        let ConvShape { channels, axes: [rows, columns], .. } = self.shape;
        let end = |axis: Axis, last: usize| {
            (axis.position(last, 0) + axis.reach(1) as isize).clamp(1, axis.input as isize) as usize
        };
        let line = (size[0] - 1) * rows.input + end(rows, corner[1] + size[1] - 1) - 1;
        let start = (line * columns.input + end(columns, corner[2] + size[2] - 1)) * channels;
        let len =
            size.iter().product::<usize>() * rows.stride.min(rows.input) * columns.stride.min(columns.input) * channels;
        std::ptr::slice_from_raw_parts(images.as_ptr().wrapping_add(start), len)
    }

    /// Copies what the windows from `corner` on cover, with zeros for the padding.
    fn pad(&self, images: &[f32], corner: [usize; 2], copy: &mut [f32], [height, width]: [usize; 2]) {
        let ([rows, columns], unit) = (self.shape.axes, self.planes[1]);
        let (top, left) = (rows.position(corner[0], 0), columns.position(corner[1], 0));
        let (present_rows, present) = (inside(top, 1, height, rows.input), inside(left, 1, width, columns.input));
        let planes = images.chunks_exact(rows.input * columns.input * unit);
        for (plane, copy) in planes.zip(copy.chunks_exact_mut(height * width * unit)) {
            for (row, copy) in copy.chunks_exact_mut(width * unit).enumerate() {
                if present.is_empty() || !present_rows.contains(&row) {
                    copy.fill(0.0);
                    continue;
                }
                let first = row.wrapping_add_signed(top) * columns.input + present.start.wrapping_add_signed(left);
                copy[..present.start * unit].fill(0.0);
                copy[present.start * unit..present.end * unit]
                    .copy_from_slice(&plane[first * unit..][..present.len() * unit]);
                copy[present.end * unit..].fill(0.0);
            }
        }
    }

    /// Computes some strips of features for a block of the given size.
    ///
    /// # Safety
    /// `x` and `sink` must start at the block, and no other thread may touch these features of it.
    unsafe fn multiply(
        &self,
        x: &[f32],
        filters: &[f32],
        strips: Range<usize>,
        size: [usize; 3],
        sink: Sink,
        next_input: Option<*const [f32]>,
    ) {
        let pixels = &self.pixels[..size.iter().product()];
        let (group_features, mut done) = (self.shape.features / self.shape.groups, None::<Range<usize>>);
        for panel in self.panels(strips) {
            let first = panel.group * group_features + panel.features.start;
            let (sink, later) = (sink.skip(0, first), &filters[panel.values.end..]);
            let upcoming = match next_input {
                Some(input) => {
                    // Each panel fetches a share in proportion to its work.
                    let [start, end] =
                        [panel.values.start, panel.values.end].map(|at| at * input.len() / filters.len().max(1));
                    std::ptr::slice_from_raw_parts(input.cast::<f32>().wrapping_add(start), end - start)
                }
                None => &raw const later[..later.len().min(panel.values.len())],
            };
            let product = Product {
                x: x.as_ptr().wrapping_add(panel.group * self.group_stride),
                pixels,
                features: panel.features.len(),
                sink: if panel.taps.end == self.taps.len() { sink } else { sink.unfinished() },
                resume: panel.taps.start > 0,
                upcoming,
                taps: &self.taps[panel.taps],
                weights: &filters[panel.values],
            };
            // SAFETY: the tables were made for this input and this result.
            self.target.isa.dispatch(unsafe { product.checked() });
            done = Some(done.map_or(first, |done| done.start)..first + panel.features.len());
        }
        let Some(done) = done else { return };
        for row in pixels.iter().step_by(size[2]) {
            // SAFETY: these are the elements that were just written.
            unsafe { sink.finish(row.output + done.start, [size[2], done.len()], self.result[2]) };
        }
    }
}

/// The size of a block, and into how many tasks its features fall.
fn divide(shape: &ConvShape, target: Target) -> ([usize; 3], usize) {
    let ConvShape { batch, channels, features, groups, axes: [rows, columns] } = *shape;
    let tasks = shape.tasks(target.threads);
    let weights = shape.depth() * features;
    let fresh_inputs = rows.stride.min(rows.reach(1)) * columns.stride.min(columns.reach(1)) * channels;
    let most = (BLOCK_LEN / (fresh_inputs + features.min(4 * target.tile.columns))).max(MIN_BLOCK_PIXELS);
    let strips = groups * Panels::new(features / groups, target.tile).count();
    // Each thread reads all of what the threads do not divide.
    let divides_features = strips >= 2 * tasks && weights > shape.pixels() * fresh_inputs;
    let feature_tasks = if divides_features || shape.pixels() < tasks { tasks.min(strips) } else { 1 };
    let blocks = shape.pixels().div_ceil(most).next_multiple_of(tasks.div_ceil(feature_tasks));
    let block = if blocks <= batch {
        [batch.div_ceil(blocks), rows.output, columns.output]
    } else if blocks <= batch * rows.output || columns.output <= 2 * most && rows.output >= tasks {
        [1, rows.output.div_ceil(blocks.div_ceil(batch)), columns.output]
    } else {
        let len = columns.output.div_ceil(blocks.div_ceil(batch * rows.output));
        [1, 1, len.next_multiple_of(target.tile.rows).min(columns.output)]
    };
    (block, feature_tasks)
}

/// The index at a position in row-major order.
fn index_at(position: usize, sizes: [usize; 3]) -> [usize; 3] {
    let outer = position / sizes[2];
    [outer / sizes[1], outer % sizes[1], position % sizes[2]]
}

/// Every index, in row-major order.
fn indices(sizes: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..sizes.iter().product()).map(move |position| index_at(position, sizes))
}
