//! Turning a weight into integers. This is arithmetic on slices, and knows nothing of graphs.
//!
//! A weight is seen as a matrix with a row for each output *channel*, whose length is the *depth* of the layer's sums.
//! A [`Lattice`] says which integers there are. Without samples each weight takes the nearest; with them, [`Feedback`]
//! lets the weights that are rounded later make up for the errors of the earlier ones.

mod balance;
mod cholesky;
mod feedback;
mod lattice;
mod smoothing;

use std::ops::Range;

pub(super) use self::feedback::Feedback;
pub(super) use self::lattice::{Bound, LEAST_SCALE, Lattice};
pub(super) use self::smoothing::{Estimate, InputRounding, Probe};
use crate::error::Result;
use crate::kernels::Workspace;
use crate::support::interrupt;

/// The channels that are rounded together: enough for efficient products, and few enough for the cache.
const TILE: usize = 192;

/// A weight's elements, which are stored as `[outer, channels, inner]`, with `outer * inner == depth`.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub values: &'a [f32],
    pub channels: usize,
    pub inner: usize,
}

impl Rows<'_> {
    pub fn depth(&self) -> usize {
        self.values.len() / self.channels
    }

    /// Some channels, each as one run of memory.
    pub fn gather(&self, channels: Range<usize>) -> Vec<f32> {
        let (depth, inner) = (self.depth(), self.inner);
        let mut rows = vec![0.0; channels.len() * depth];
        for (outer, slab) in self.values.chunks(self.channels * inner).enumerate() {
            let part = &slab[channels.start * inner..channels.end * inner];
            if inner == 1 {
                (0..part.len()).for_each(|row| rows[row * depth + outer] = part[row]);
            } else {
                for (row, run) in part.chunks(inner).enumerate() {
                    rows[row * depth + outer * inner..][..inner].copy_from_slice(run);
                }
            }
        }
        rows
    }
}

/// A rounded weight: each element is `(value - zero) * scale`, with the scale and zero of its group.
#[derive(Debug)]
pub(super) struct Codes {
    pub lattice: Lattice,
    pub depth: usize,
    /// By channel, then along the depth.
    pub values: Vec<i8>,
    /// By channel, then by group. So are `zeros`.
    pub scales: Vec<f32>,
    pub zeros: Vec<i8>,
    /// For each channel, how far its result falls short on average. A bias can make up for that.
    pub shortfalls: Vec<f32>,
}

impl Codes {
    pub fn new(lattice: Lattice, depth: usize) -> Codes {
        Codes { lattice, depth, values: vec![], scales: vec![], zeros: vec![], shortfalls: vec![] }
    }

    pub fn channels(&self) -> usize {
        self.shortfalls.len()
    }

    /// The groups of one channel.
    pub fn groups(&self) -> usize {
        self.depth.div_ceil(self.lattice.group)
    }

    /// Rounds more channels of a weight.
    pub fn extend(&mut self, rows: Rows, channels: Range<usize>, aids: &Aids, workspace: &mut Workspace) -> Result<()> {
        let (depth, lattice) = (self.depth, self.lattice);
        let multipliers = aids.multipliers.map_or_else(|| vec![1.0; depth], <[f32]>::to_vec);
        let costs: Vec<f32> = match aids.feedback {
            Some(feedback) => feedback.costs.iter().zip(&multipliers).map(|(cost, by)| cost * by * by).collect(),
            None => vec![1.0; depth],
        };
        for first in channels.clone().step_by(TILE) {
            interrupt::check()?;
            let tile = first..channels.end.min(first + TILE);
            let mut weights = rows.gather(tile.clone());
            let (start, groups_start) = (self.values.len(), self.scales.len());
            for (channel, row) in tile.clone().zip(weights.chunks_mut(depth)) {
                if aids.multipliers.is_some() {
                    (0..depth).for_each(|at| row[at] /= multipliers[at]);
                }
                for (group, costs) in row.chunks(lattice.group).zip(costs.chunks(lattice.group)) {
                    let (scale, zero) = lattice.fit(group, costs);
                    self.scales.push(scale.max(aids.least_scales.map_or(0.0, |least| least[channel])));
                    self.zeros.push(zero);
                }
            }
            self.values.resize(start + weights.len(), 0);
            let mut tile = Tile {
                lattice,
                depth,
                weights: &weights,
                scales: &self.scales[groups_start..],
                zeros: &self.zeros[groups_start..],
                values: &mut self.values[start..],
            };
            let shortfalls = match aids.feedback {
                Some(feedback) => feedback.round(&mut tile, &multipliers, workspace),
                None => tile.round_to_nearest(aids.balanced),
            };
            self.shortfalls.extend(shortfalls);
        }
        Ok(())
    }
}

/// What is known about a weight's use, and makes its rounding better.
#[derive(Default)]
pub(super) struct Aids<'a> {
    pub feedback: Option<&'a Feedback>,
    /// The layer's input is multiplied by these, so the weight is to be divided by them.
    pub multipliers: Option<&'a [f32]>,
    /// For each channel, the scale below which its bias would overflow.
    pub least_scales: Option<&'a [f32]>,
    /// Without feedback, the errors in each run of this length are made to [cancel](balance).
    pub balanced: Option<usize>,
}

/// Some channels whose scales have been chosen, and the place for their integers, which starts as zeros.
struct Tile<'a> {
    lattice: Lattice,
    depth: usize,
    weights: &'a [f32],
    scales: &'a [f32],
    zeros: &'a [i8],
    values: &'a mut [i8],
}

impl Tile<'_> {
    /// Returns the shortfalls, of which nothing is known here.
    fn round_to_nearest(&mut self, balanced: Option<usize>) -> Vec<f32> {
        let (lattice, depth) = (self.lattice, self.depth);
        let (groups, mut steps) = (depth.div_ceil(lattice.group), vec![0.0; depth]);
        for (channel, (row, values)) in self.weights.chunks(depth).zip(self.values.chunks_mut(depth)).enumerate() {
            for group in 0..groups {
                let (scale, zero) = (self.scales[channel * groups + group], self.zeros[channel * groups + group]);
                for at in group * lattice.group..depth.min((group + 1) * lattice.group) {
                    steps[at] = row[at] / scale + f32::from(zero);
                    values[at] = lattice.nearest(steps[at], lattice.bound.partner(at, depth).map(|at| values[at]));
                }
            }
            balanced.into_iter().for_each(|run| balance::balance(lattice, &steps, values, run));
        }
        vec![0.0; self.weights.len() / depth]
    }
}

/// The middle one of some numbers, leaving out those that are not above zero.
pub(super) fn positive_median(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    let mut values: Vec<f32> = values.into_iter().filter(|&value| value > 0.0).collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f32::total_cmp).1)
}

/// `wanted` of the numbers below `count`, or all of them. They ascend, and follow no period that data could share.
pub(super) fn scattered(count: usize, wanted: usize) -> impl Iterator<Item = usize> {
    const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
    let wanted = wanted.min(count);
    (0..wanted).map(move |pick| {
        let (start, end) = (pick * count / wanted, (pick + 1) * count / wanted);
        start + ((pick as f64 * GOLDEN_RATIO).fract() * (end - start) as f64) as usize
    })
}

#[cfg(test)]
mod tests;
