//! Group and instance normalization, of planar or channels-last images.
//!
//! The images are cut into blocks that fit in the cache. One pass takes each block's mean and its squared deviations,
//! which are then merged in `f64`, so a long signal loses no digits and the threads change no bit.

use super::rows::{Input, Rows};
use super::simd::{Kernel, Vector, inlined};
use super::tiling::task_count;
use super::{Activation, Storage, Workspace};

/// The values in a block, unless it would have too few pixels.
const BLOCK_LEN: usize = 8 * 1024;
const MIN_BLOCK_PIXELS: usize = 16;

/// The values in a task, below which another thread costs more than it saves.
const MIN_TASK_WORK: usize = 32 * 1024;

/// `activation((x - mean) / sqrt(variance + epsilon) * scale + bias)`, over each group of channels of each image.
#[derive(Clone, Copy, Debug)]
pub struct GroupNorm {
    pub batch: usize,
    pub channels: usize,
    /// The positions in each channel.
    pub pixels: usize,
    /// It divides the channels.
    pub groups: usize,
    pub epsilon: f32,
    /// That of the input and of the result.
    pub storage: Storage,
    pub activation: Activation,
}

impl GroupNorm {
    /// The floats that [`run`](Self::run) needs for itself.
    pub fn scratch_len(&self) -> usize {
        (2 * self.blocks() + 3) * self.batch * self.channels
    }

    /// The scales and the biases are one for each channel, or one for each group. Panics if any lengths disagree.
    pub fn run(
        &self,
        x: &[f32],
        [scale, bias]: [&[f32]; 2],
        y: &mut [f32],
        scratch: &mut [f32],
        workspace: &mut Workspace,
    ) {
        assert!(x.len() == y.len() && x.len() == self.batch * self.channels * self.pixels, "the sizes disagree");
        let (width, blocks) = (self.width(), self.blocks());
        let (moments, terms) = scratch.split_at_mut(2 * blocks * self.batch * self.channels);
        let tasks = task_count(x.len(), MIN_TASK_WORK, workspace.threads());

        let per_task = (moments.len() / (2 * width)).div_ceil(tasks);
        workspace.for_each_chunk(moments, per_task * 2 * width, |task, moments, workspace| {
            for (block, moments) in (task * per_task..).zip(moments.chunks_exact_mut(2 * width)) {
                let first = block / blocks * self.pixels + block % blocks * self.block_pixels();
                let values = &x[first * width..][..self.pixels_in(block % blocks) * width];
                workspace.isa().dispatch(Moments { values, moments });
            }
        });
        self.merge(moments, [scale, bias], terms);

        let per_task = (y.len() / width).div_ceil(tasks);
        workspace.for_each_chunk(y, per_task * width, |task, mut rest, workspace| {
            let mut pixel = task * per_task;
            while !rest.is_empty() {
                let count = self.block_pixels().min(self.pixels - pixel % self.pixels).min(rest.len() / width);
                let y;
                (y, rest) = rest.split_at_mut(count * width);
                let terms = &terms[pixel / self.pixels * 3 * width..][..3 * width];
                workspace.isa().dispatch(Standardize { x: &x[pixel * width..][..y.len()], terms, y });
                if self.activation != Activation::Identity {
                    self.activation.apply_in_place(y, workspace.isa());
                }
                pixel += count;
            }
        });
    }

    /// How many channels lie side by side. The data is a list of slabs, each with all pixels of that many channels.
    fn width(&self) -> usize {
        if self.storage == Storage::Planar { 1 } else { self.channels }
    }

    fn block_pixels(&self) -> usize {
        (BLOCK_LEN / self.width()).max(MIN_BLOCK_PIXELS)
    }

    /// The blocks in a slab.
    fn blocks(&self) -> usize {
        self.pixels.div_ceil(self.block_pixels())
    }

    fn pixels_in(&self, block: usize) -> usize {
        self.block_pixels().min(self.pixels - block * self.block_pixels())
    }

    /// Writes each slab's centres, then its factors, then its shifts.
    fn merge(&self, moments: &[f32], [scale, bias]: [&[f32]; 2], terms: &mut [f32]) {
        let (width, blocks, size) = (self.width(), self.blocks(), self.channels / self.groups);
        let count = (size * self.pixels) as f64;
        for first in (0..self.batch * self.channels).step_by(size) {
            let parts = (first..first + size).flat_map(|channel| {
                (0..blocks).map(move |block| {
                    let at = (channel / width * blocks + block) * 2 * width + channel % width;
                    (self.pixels_in(block) as f64, f64::from(moments[at]), f64::from(moments[at + width]))
                })
            });
            let mean = parts.clone().map(|(pixels, own, _)| pixels * own).sum::<f64>() / count;
            let squares: f64 = parts.map(|(pixels, own, squares)| squares + pixels * (own - mean).powi(2)).sum();
            let deviation = (squares / count + f64::from(self.epsilon)).sqrt();
            for channel in first..first + size {
                let own = |values: &[f32]| values[channel % self.channels * values.len() / self.channels];
                let at = channel / width * 3 * width + channel % width;
                terms[at] = mean as f32;
                terms[at + width] = (f64::from(own(scale)) / deviation) as f32;
                terms[at + 2 * width] = own(bias);
            }
        }
    }
}

/// For each channel of a block its mean, and then for each the sum of the squared deviations from that.
struct Moments<'a> {
    values: &'a [f32],
    moments: &'a mut [f32],
}

impl Kernel for Moments<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let (values, width) = (self.values, self.moments.len() / 2);
        let ((means, squares), count) = (self.moments.split_at_mut(width), V::splat((values.len() / width) as f32));
        if width == 1 {
            let mean = Input(values).sum::<V>(std::convert::identity) / count;
            mean.store(means);
            return Input(values).sum(inlined!(|x: V| (x - mean) * (x - mean))).store(squares);
        }
        for start in (0..width).step_by(V::LANES) {
            let (mut sum, mut deviations) = (V::splat(0.0), V::splat(0.0));
            for pixel in values.chunks_exact(width) {
                sum = sum + V::load(&pixel[start..]);
            }
            let mean = sum / count;
            for pixel in values.chunks_exact(width) {
                let deviation = V::load(&pixel[start..]) - mean;
                deviations = deviation.mul_add(deviation, deviations);
            }
            mean.store(&mut means[start..]);
            deviations.store(&mut squares[start..]);
        }
    }
}

/// Pixels of one slab, with its terms.
struct Standardize<'a> {
    x: &'a [f32],
    terms: &'a [f32],
    y: &'a mut [f32],
}

impl Kernel for Standardize<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let Standardize { x, terms, y } = self;
        let width = terms.len() / 3;
        if let &[centre, factor, shift] = terms {
            for row in Rows::new(x, y, x.len()) {
                row.map(inlined!(|x: V, _| (x - V::splat(centre)).mul_add(V::splat(factor), V::splat(shift))));
            }
            return;
        }
        // Lanes beyond the last channel read the next term's values, and are not stored.
        let (centres, factors, shifts) = (terms, &terms[width..], &terms[2 * width..]);
        for row in Rows::new(x, y, width) {
            row.map(inlined!(|x: V, at: usize| {
                (x - V::load(&centres[at..])).mul_add(V::load(&factors[at..]), V::load(&shifts[at..]))
            }));
        }
    }
}
