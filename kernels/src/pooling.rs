//! Maxima and means over windows of channels-last images.

use super::simd::{Kernel, Vector, inlined};
use super::tiling::task_count;
use super::{Axis, Workspace};

/// The taps in a task, below which another thread costs more than it saves.
const MIN_TASK_WORK: usize = 32 * 1024;

/// The pixels of a row that are pooled in one go.
const RUN: usize = 256;

/// What a window's elements become. Padding is never among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// The largest that is not NaN, if there is one.
    Max,
    /// Their mean.
    Average,
    /// Their sum over the number of taps within the padded input, given the padding at the end of each axis.
    PaddedAverage { after: [usize; 2] },
}

/// A pool over a batch of channels-last images.
#[derive(Clone, Copy, Debug)]
pub struct Pooling {
    pub pool: Pool,
    pub channels: usize,
    /// Rows, then columns.
    pub axes: [Axis; 2],
}

impl Pooling {
    /// Pools as many images as `y` holds.
    pub fn run(&self, x: &[f32], y: &mut [f32], workspace: &mut Workspace) {
        let [rows, columns] = self.axes;
        let tasks = task_count(y.len().saturating_mul(rows.taps * columns.taps), MIN_TASK_WORK, workspace.threads());
        let per_task = (y.len() / self.channels).div_ceil(tasks);
        workspace.for_each_chunk(y, per_task * self.channels, |task, mut y, workspace| {
            let mut pixel = task * per_task;
            while !y.is_empty() {
                let (line, column) = (pixel / columns.output, pixel % columns.output);
                let len = (columns.output - column).min(RUN).min(y.len() / self.channels);
                let image_len = rows.input * columns.input * self.channels;
                let image = &x[line / rows.output * image_len..][..image_len];
                let run;
                (run, y) = y.split_at_mut(len * self.channels);
                workspace.isa().dispatch(Run { pooling: self, image, corner: [line % rows.output, column], y: run });
                pixel += len;
            }
        });
    }

    /// What the sum of a window is divided by.
    #[inline(always)]
    fn count(&self, window: [usize; 2]) -> usize {
        let along = |index: usize| {
            let mut axis = self.axes[index];
            if let Pool::PaddedAverage { after } = self.pool {
                axis = Axis { input: axis.input.saturating_add_signed(axis.pad) + after[index], pad: 0, ..axis };
            }
            axis.taps_inside(window[index]).len()
        };
        along(0) * along(1)
    }
}

/// Neighbouring pixels of one row of the result.
struct Run<'a> {
    pooling: &'a Pooling,
    image: &'a [f32],
    corner: [usize; 2],
    y: &'a mut [f32],
}

impl Kernel for Run<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector>(self) {
        let pooling = self.pooling;
        match pooling.pool {
            Pool::Max => self.fold(V::splat(f32::NAN), inlined!(|best: V, x: V| larger(best, x)), |_| 1.0),
            _ => self.fold(V::splat(0.0), inlined!(|sum: V, x: V| sum + x), |at| 1.0 / pooling.count(at) as f32),
        }
    }
}

/// The larger of the two, where a NaN counts as missing.
#[inline(always)]
fn larger<V: Vector>(best: V, x: V) -> V {
    let is_number = V::splat(-1.0).less_than(x.abs());
    V::select(is_number, V::select(x.less_than(best), best, x), best)
}

impl Run<'_> {
    #[inline(always)]
    fn fold<V: Vector>(self, start: V, combine: impl Fn(V, V) -> V, scale: impl Fn([usize; 2]) -> f32) {
        let (Pooling { channels, axes: [rows, columns], .. }, [row, first_column]) = (*self.pooling, self.corner);
        let row_taps = rows.taps_inside(row);
        for (column, y) in (first_column..).zip(self.y.chunks_exact_mut(channels)) {
            let (column_taps, scale) = (columns.taps_inside(column), V::splat(scale([row, column])));
            for (channel, y) in (0..).step_by(V::LANES).zip(y.chunks_mut(V::LANES)) {
                let mut result = start;
                for row_tap in row_taps.clone() {
                    let line = rows.position(row, row_tap) as usize * columns.input;
                    for column_tap in column_taps.clone() {
                        let at = (line + columns.position(column, column_tap) as usize) * channels + channel;
                        // SAFETY: the tap lies within the image, and `y` has no more lanes than channels are left.
                        result = combine(result, unsafe { V::read_first(self.image.as_ptr().add(at), y.len()) });
                    }
                }
                (result * scale).store(y);
            }
        }
    }
}
