//! Convolutions of images and signals, with channels-last results.
//!
//! A [`Convolution`] is planned for one shape, and picks the method that costs least. It then packs the weights as
//! [`Filters`], which other shapes with the same [`layout`](Convolution::layout) can share.

mod chain;
mod depthwise;
mod direct;
mod epilogue;
mod product;
mod transposed;
mod winograd;

use super::buffer::Buffer;
use super::tiling::{TileShape, task_count};
use super::{Axis, Isa, Workspace};
pub use chain::{Chain, Link, LinkOperands};
use depthwise::Depthwise;
use direct::Direct;
pub use epilogue::Epilogue;
use epilogue::Sink;
use winograd::Winograd;

/// The multiply-adds in a task, below which another thread costs more than it saves.
const MIN_TASK_WORK: usize = 64 * 1024;

/// The sizes of a convolution. None is zero, and the groups divide both the channels and the features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvShape {
    pub batch: usize,
    /// The channels of the input.
    pub channels: usize,
    /// The channels of the result.
    pub features: usize,
    pub groups: usize,
    /// Rows, then columns.
    pub axes: [Axis; 2],
}

impl ConvShape {
    pub(crate) fn taps(&self) -> usize {
        self.axes[0].taps * self.axes[1].taps
    }

    /// The products in each sum.
    pub(crate) fn depth(&self) -> usize {
        self.taps() * (self.channels / self.groups)
    }

    pub(crate) fn pixels(&self) -> usize {
        self.batch * self.axes[0].output * self.axes[1].output
    }

    /// How many tasks the work is worth, up to one for each thread.
    pub(crate) fn tasks(&self, threads: usize) -> usize {
        task_count((self.pixels() * self.features).saturating_mul(self.depth()), MIN_TASK_WORK, threads)
    }

    /// The distances between the images, rows and columns of a channels-last result.
    fn result_strides(&self) -> [usize; 3] {
        let row = self.axes[1].output * self.features;
        [self.axes[0].output * row, row, self.features]
    }

    pub(crate) fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.channels == self.groups && self.features == self.groups
    }

    /// Whether an input that is stored planar is better read so than rearranged first.
    pub fn reads_planar(&self) -> bool {
        self.groups == 1 && self.channels < 8
    }
}

/// The order of an input's elements. Neither has gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Image, row, column, channel.
    ChannelsLast,
    /// Image, channel, row, column.
    Planar,
}

/// Where the weights of a part lie among those of the operator.
#[derive(Clone, Copy, Debug)]
struct WeightOrder {
    start: usize,
    /// The distances between groups, and between the features and channels of one.
    strides: [usize; 3],
    /// The distances between taps, down and across.
    tap_strides: [isize; 2],
}

impl WeightOrder {
    fn index(&self, [group, feature, channel]: [usize; 3], [row, column]: [usize; 2]) -> usize {
        let kernel = self.start + group * self.strides[0] + feature * self.strides[1] + channel * self.strides[2];
        kernel.wrapping_add_signed(row as isize * self.tap_strides[0] + column as isize * self.tap_strides[1])
    }
}

#[derive(Debug)]
enum Method {
    Direct(Direct),
    Depthwise(Depthwise),
    Winograd(Winograd),
}

/// An ordinary convolution that yields all or some of the result's pixels.
#[derive(Debug)]
struct Part {
    method: Method,
    weights: WeightOrder,
    /// Where its first pixel lies in the result.
    start: usize,
}

/// The processor that a convolution is planned for.
#[derive(Clone, Copy, Debug)]
struct Target {
    isa: Isa,
    tile: TileShape,
    threads: usize,
}

impl Target {
    fn new(shape: &ConvShape, isa: Isa, threads: usize) -> Target {
        Target {
            isa,
            tile: product::tile_for(shape.features / shape.groups, TileShape::of(isa)),
            threads: threads.max(1),
        }
    }
}

impl Method {
    /// The cheapest method that multiplies each tap by its weight. `result` has the strides of its pixels.
    fn plain(shape: ConvShape, storage: Storage, result: [usize; 3], target: Target) -> Method {
        if shape.is_depthwise() && storage == Storage::ChannelsLast {
            Method::Depthwise(Depthwise::new(shape, result, target))
        } else {
            Method::Direct(Direct::new(shape, storage, result, target))
        }
    }
}

/// A convolution or a transposed one, planned for one shape.
#[derive(Debug)]
pub struct Convolution {
    shape: ConvShape,
    storage: Storage,
    is_transposed: bool,
    isa: Isa,
    parts: Vec<Part>,
}

/// Weights in the order in which a [`Convolution`] reads them.
#[derive(Debug)]
pub struct Filters {
    parts: Vec<Buffer>,
}

impl Convolution {
    /// A convolution whose weights are ordered by feature, channel within the group, row and column.
    pub fn new(shape: ConvShape, storage: Storage, isa: Isa, threads: usize) -> Convolution {
        let tile = winograd::best_tile(&shape, TileShape::of(isa)).filter(|_| storage == Storage::ChannelsLast);
        Convolution::with_winograd_tile(shape, storage, tile, isa, threads)
    }

    /// Like [`new`](Self::new), with the choice made.
    pub(super) fn with_winograd_tile(
        shape: ConvShape,
        storage: Storage,
        tile: Option<usize>,
        isa: Isa,
        threads: usize,
    ) -> Convolution {
        let target = Target::new(&shape, isa, threads);
        let method = match tile {
            Some(tile) => Method::Winograd(Winograd::new(shape, tile, target)),
            None => Method::plain(shape, storage, shape.result_strides(), target),
        };
        let strides = [shape.features / shape.groups * shape.depth(), shape.depth(), shape.taps()];
        let weights = WeightOrder { start: 0, strides, tap_strides: [shape.axes[1].taps as isize, 1] };
        Convolution { shape, storage, is_transposed: false, isa, parts: vec![Part { method, weights, start: 0 }] }
    }

    /// Whether the method is Winograd's, which does not confine NaN or an infinity to the windows that hold it.
    pub fn is_winograd(&self) -> bool {
        matches!(self.parts[0].method, Method::Winograd(_))
    }

    /// The same convolution, which is not a transposed one, by a method that multiplies each tap by its weight.
    pub fn without_winograd(&self, threads: usize) -> Convolution {
        Convolution::with_winograd_tile(self.shape, self.storage, None, self.isa, threads)
    }

    /// How the input must be stored.
    pub fn storage(&self) -> Storage {
        self.storage
    }

    /// The method, for profiles.
    pub fn name(&self) -> &'static str {
        match &self.parts[0].method {
            _ if self.is_transposed => "transposed conv",
            Method::Direct(_) if self.shape.taps() == 1 => "pointwise conv",
            Method::Direct(_) => "direct conv",
            Method::Depthwise(_) => "depthwise conv",
            Method::Winograd(winograd) => winograd.name(),
        }
    }

    /// On one instruction set, convolutions with the same layout pack the same weights into the same filters.
    pub fn layout(&self) -> Vec<usize> {
        let mut layout = vec![self.shape.channels, self.shape.features, self.shape.groups];
        for Part { method, weights, .. } in &self.parts {
            let (kind, shape) = match method {
                Method::Direct(direct) => (0, &direct.shape),
                Method::Depthwise(depthwise) => (1, &depthwise.shape),
                Method::Winograd(winograd) => (winograd.tile, &winograd.shape),
            };
            layout.extend([kind, shape.axes[0].taps, shape.axes[1].taps, weights.start]);
            layout.extend(weights.strides.into_iter().chain(weights.tap_strides.map(isize::cast_unsigned)));
        }
        layout
    }

    /// `None` if memory runs out.
    pub fn pack(&self, weights: &[f32]) -> Option<Filters> {
        assert_eq!(weights.len(), self.shape.features * self.shape.depth(), "the weights do not match the shape");
        let pack = |part: &Part| {
            let weight = |channels: [usize; 3], tap: [usize; 2]| weights[part.weights.index(channels, tap)];
            match &part.method {
                Method::Direct(direct) => direct.pack(weight),
                Method::Depthwise(depthwise) => depthwise.pack(weight),
                Method::Winograd(winograd) => winograd.pack(weight),
            }
        };
        Some(Filters { parts: self.parts.iter().map(pack).collect::<Option<_>>()? })
    }

    /// Writes `activation(x * filters + bias + residual)` to a channels-last `y`.
    pub fn run(&self, x: &[f32], filters: &Filters, epilogue: Epilogue, y: &mut [f32], workspace: &mut Workspace) {
        let ConvShape { batch, channels, features, axes: [rows, columns], .. } = self.shape;
        assert_eq!(x.len(), batch * rows.input * columns.input * channels, "the input does not match the shape");
        assert_eq!(y.len(), self.shape.pixels() * features, "the result does not match the shape");
        assert_eq!(filters.parts.len(), self.parts.len(), "the filters were packed for another layout");
        let sink = Sink::new(y, features, epilogue, self.isa);
        for (part, filters) in self.parts.iter().zip(&filters.parts) {
            let sink = sink.skip(part.start, 0);
            // SAFETY: `x` and `y` have the shape that the parts were planned for.
            unsafe {
                match &part.method {
                    Method::Direct(direct) => direct.run(x, filters, sink, workspace),
                    Method::Depthwise(depthwise) => depthwise.run(x, filters, sink, workspace),
                    Method::Winograd(winograd) => winograd.run(x, filters, sink, workspace),
                }
            }
        }
    }
}
