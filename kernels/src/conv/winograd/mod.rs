//! Winograd's minimal filtering for 3×3 windows of stride 1.
//!
//! A tile of m×m outputs takes (m+2)² multiplications for each channel and feature, where the direct method takes
//! 9m². Each of those (m+2)² positions is one matrix product over the channels, for a whole block of tiles.
//!
//! A tile has a slot for each position and one more. The products of a position overwrite the inputs of the one
//! before it, which halves the scratch memory and finds it in the cache.

mod tiles;
mod transform;

use std::ops::Range;

use super::epilogue::Sink;
use super::product::{Pixel, Product};
use super::{ConvShape, Target};
use crate::Workspace;
use crate::buffer::Buffer;
use crate::simd::LINE;
use crate::tiling::{Panels, TileShape, share};
use tiles::{Backward, Forward};

/// The cycles that it takes to read a float of weights from main memory.
const CYCLES_PER_WEIGHT: f64 = 1.0;

/// The cycles that it takes to transform one vector at one position, in either direction.
const CYCLES_PER_TRANSFORM: f64 = 5.0;

/// The most floats of transformed weights that stay in the L2 cache from one block to the next.
const CACHED_WEIGHTS: usize = 160 * 1024;

/// The floats in the slots of a block that shares the L2 cache with such weights.
const SMALL_BLOCK_LEN: usize = 56 * 1024;

/// The tiles in any other block. That much arithmetic hides the reading of the weights.
const MAX_BLOCK_TILES: usize = 96;

/// With fewer tiles for each thread, all would wait for the same weights, so they divide the features instead.
const MIN_THREAD_TILES: usize = 24;

/// The side of the tile with which a convolution is fastest, or `None` if that is the direct method.
pub(super) fn best_tile(shape: &ConvShape, registers: TileShape) -> Option<usize> {
    let ConvShape { batch, channels, features, groups, axes } = *shape;
    let fits = axes.iter().all(|axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1));
    if !fits || groups > 1 || channels < registers.lanes {
        return None;
    }
    let [channel_vectors, feature_vectors] = [channels, features].map(|count| count.div_ceil(registers.lanes) as f64);
    let products = |rows: usize, positions: usize| {
        // Two multiply-adds start in each cycle, and the weights arrive meanwhile, though not for free.
        let arithmetic = (rows * positions * channels) as f64 * feature_vectors / 2.0;
        let memory = (positions * channels * features) as f64 * CYCLES_PER_WEIGHT;
        arithmetic.max(memory) + 0.25 * arithmetic.min(memory)
    };
    let winograd = |tile: usize| {
        let tiles = batch * axes[0].output.div_ceil(tile) * axes[1].output.div_ceil(tile);
        let positions = (tile + 2).pow(2);
        let transforms = (tiles * positions) as f64 * (channel_vectors + feature_vectors) * CYCLES_PER_TRANSFORM;
        (Some(tile), products(tiles, positions) + transforms)
    };
    let choices = [(None, products(shape.pixels(), 9)), winograd(2), winograd(3), winograd(4)];
    choices.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?.0
}

#[derive(Debug)]
pub(super) struct Winograd {
    pub shape: ConvShape,
    /// The outputs along a side of a tile.
    pub tile: usize,
    target: Target,
    /// The tiles down and across an image.
    grid: [usize; 2],
    blocks: usize,
    /// Into how many tasks the features of a block fall. Each transforms the inputs for itself.
    feature_tasks: usize,
    /// The floats in a slot. An odd number of cache lines spreads a tile's slots over the cache's sets.
    slot_len: usize,
    /// The first slot of each tile of a block.
    pixels: Vec<Pixel>,
    channels: Vec<usize>,
}

impl Winograd {
    pub fn new(shape: ConvShape, tile: usize, target: Target) -> Winograd {
        let ConvShape { batch, channels, features, .. } = shape;
        let grid = shape.axes.map(|axis| axis.output.div_ceil(tile));
        let (tiles, positions, tasks) = (batch * grid[0] * grid[1], (tile + 2).pow(2), shape.tasks(target.threads));
        let strips = Panels::new(features, target.tile).count();
        let feature_tasks = if tiles < MIN_THREAD_TILES * tasks { tasks.min(strips) } else { 1 };
        let slot_len = (channels.max(features).div_ceil(LINE) | 1) * LINE;
        let tile_len = (positions + 1) * slot_len;
        let weights_stay = positions * channels * features <= CACHED_WEIGHTS;
        let most = if weights_stay {
            (SMALL_BLOCK_LEN / tile_len).next_multiple_of(target.tile.rows).max(1)
        } else {
            MAX_BLOCK_TILES
        };
        let blocks = tiles.div_ceil(most).next_multiple_of(tasks.div_ceil(feature_tasks)).min(tiles);
        let slots = |tile: usize| Pixel { input: tile * tile_len + slot_len, output: tile * tile_len };
        let (pixels, channels) = ((0..tiles.div_ceil(blocks)).map(slots).collect(), (0..channels).collect());
        Winograd { shape, tile, target, grid, blocks, feature_tasks, slot_len, pixels, channels }
    }

    pub fn name(&self) -> &'static str {
        ["winograd 2x2", "winograd 3x3", "winograd 4x4"][self.tile - 2]
    }

    fn positions(&self) -> usize {
        (self.tile + 2).pow(2)
    }

    /// The floats in the slots of one tile.
    #[inline(always)]
    fn tile_len(&self) -> usize {
        (self.positions() + 1) * self.slot_len
    }

    /// The image, row and column of a tile's first output.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [usize; 3] {
        let line = tile / self.grid[1];
        [line / self.grid[0], line % self.grid[0] * self.tile, tile % self.grid[1] * self.tile]
    }

    fn strips(&self) -> Panels {
        Panels::new(self.shape.features, self.target.tile)
    }

    /// Where the weights of a strip of features lie for one position. Positions are counted column by column.
    fn panel(&self, position: usize, features: &Range<usize>) -> Range<usize> {
        let (channels, lanes) = (self.shape.channels, self.target.tile.lanes);
        let start = (position * self.shape.features.next_multiple_of(lanes) + features.start) * channels;
        start..start + features.len().next_multiple_of(lanes) * channels
    }

    /// Transforms the weights in `f64`, so that each is rounded once.
    pub fn pack(&self, weight: impl Fn([usize; 3], [usize; 2]) -> f32) -> Option<Buffer> {
        let mut filters = Buffer::try_zeroed(self.panel(self.positions(), &(0..0)).start)?;
        let (coefficients, strips) = (transform::filter_coefficients(self.tile + 2), self.strips());
        let mut taps: [[Vec<f64>; 3]; 3] = Default::default();
        let mut columns: [Vec<f64>; 3] = Default::default();
        for features in (0..strips.count()).map(|strip| strips.columns(strip..strip + 1)) {
            let width = features.len().next_multiple_of(self.target.tile.lanes);
            for channel in 0..self.shape.channels {
                for (tap, values) in taps.as_flattened_mut().iter_mut().enumerate() {
                    values.clear();
                    values.extend(
                        features.clone().map(|feature| f64::from(weight([0, feature, channel], [tap / 3, tap % 3]))),
                    );
                }
                for (across, factors) in coefficients.iter().enumerate() {
                    for (values, row) in columns.iter_mut().zip(&taps) {
                        values.clear();
                        values.extend(weighted(factors, row));
                    }
                    for (down, factors) in coefficients.iter().enumerate() {
                        let panel = &mut filters[self.panel(across * coefficients.len() + down, &features)];
                        let targets = panel[channel * width..].iter_mut();
                        targets.zip(weighted(factors, &columns)).for_each(|(target, value)| *target = value as f32);
                    }
                }
            }
        }
        Some(filters)
    }

    /// # Safety
    /// The sink's result must have the planned shape.
    pub unsafe fn run(&self, x: &[f32], filters: &[f32], sink: Sink, workspace: &mut Workspace) {
        let (isa, all_tiles) = (self.target.isa, self.shape.batch * self.grid[0] * self.grid[1]);
        workspace.for_each(self.blocks * self.feature_tasks, |task, workspace| {
            let tiles = share(all_tiles, task % self.blocks, self.blocks);
            let strips = share(self.strips().count(), task / self.blocks, self.feature_tasks);
            let features = self.strips().columns(strips.clone());
            let len = self.slot_len + tiles.len() * self.tile_len();
            let (zeros, slots) = workspace.scratch(len).split_at_mut(self.slot_len);
            zeros.fill(0.0);
            isa.dispatch(Forward { plan: self, tiles: tiles.clone(), x, zeros, slots });
            self.multiply(slots, filters, strips);
            let sink = sink.skip(0, features.start);
            isa.dispatch(Backward { plan: self, tiles, slots, features: features.len(), sink });
        });
    }

    /// Replaces the transformed inputs of a block with their products for some strips of features.
    fn multiply(&self, slots: &mut [f32], filters: &[f32], strips: Range<usize>) {
        let (layout, pixels) = (self.strips(), &self.pixels[..slots.len() / self.tile_len()]);
        let (slots, first_feature) = (slots.as_mut_ptr(), layout.columns(strips.clone()).start);
        let strips_at = |position| strips.clone().map(move |strip| (position, layout.columns(strip..strip + 1)));
        let mut panels = (0..self.positions()).flat_map(strips_at).peekable();
        while let Some((position, features)) = panels.next() {
            let slot = slots.wrapping_add(position * self.slot_len);
            let upcoming = panels.peek().map_or(0..0, |(position, features)| self.panel(*position, features));
            let product = Product {
                x: slot,
                pixels,
                taps: &self.channels,
                weights: &filters[self.panel(position, &features)],
                features: features.len().next_multiple_of(self.target.tile.lanes),
                sink: Sink::plain(slot.wrapping_add(features.start - first_feature)),
                resume: false,
                upcoming: &filters[upcoming],
            };
            // SAFETY: each tile has this slot and the next, with room for whole vectors of channels or features.
            self.target.isa.dispatch(unsafe { product.checked() });
        }
    }
}

/// The weighted sum of three lists.
fn weighted(factors: &[f64; 3], [a, b, c]: &[Vec<f64>; 3]) -> impl Iterator<Item = f64> {
    a.iter().zip(b).zip(c).map(|((a, b), c)| factors[0] * a + factors[1] * b + factors[2] * c)
}
