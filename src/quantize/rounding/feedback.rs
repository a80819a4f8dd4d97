//! Rounding with error feedback, as in GPTQ.
//!
//! If a channel's weights are off by `e`, the mean square error of its result is `eᵀHe`, where `H` is the mean of
//! `xxᵀ` over the layer's inputs. With `H = LLᵀ` that is a sum of squares, and the square number `k` holds only the
//! errors from `k` on:
//!
//! ```text
//! eᵀHe = Σₖ (Lₖₖ eₖ + Σⱼ₌ₖ₊₁ Lⱼₖ eⱼ)²
//! ```
//!
//! So the weights are rounded from the last to the first, each to the integer that makes its own square least. The
//! inputs are ordered so that the largest are rounded first, while all others are still free to make up for them.

use super::{Tile, cholesky, positive_median};
use crate::error::Result;
use crate::kernels::{Gemm, Matrix, Workspace};

/// The positions whose corrections from all earlier blocks are one product.
const BLOCK: usize = 64;

/// How a layer's inputs vary together.
pub(in crate::quantize) struct Feedback {
    /// For each position in the order of rounding, which starts at the end, its place along the depth.
    order: Vec<usize>,
    /// `Lⱼₖ / Lₖₖ` in row `k`, by position, for inputs that are divided by their `spreads`.
    shares: Vec<f32>,
    /// Each input's root mean square. This and the rest go along the depth.
    pub spreads: Vec<f32>,
    means: Vec<f32>,
    /// `Lₖₖ²`: what remains of a squared rounding error once the other weights have made up for it.
    pub costs: Vec<f32>,
}

impl Feedback {
    /// Learns from rows of inputs. `None` if they are all zero, or too large to square.
    ///
    /// `evenness` is the weight of the plain error of the weights, next to that of a typical input.
    pub fn of(mut rows: Vec<f32>, depth: usize, evenness: f32, workspace: &mut Workspace) -> Result<Option<Feedback>> {
        let count = rows.len() / depth;
        let (means, variances) = moments(&rows, depth);
        let energies: Vec<f32> = means.iter().zip(&variances).map(|(mean, variance)| mean * mean + variance).collect();
        let is_tame = energies.iter().all(|&energy| energy < 1e30);
        let Some(typical) = positive_median(energies.iter().copied()).filter(|&typical| is_tame && typical > 1e-30)
        else {
            return Ok(None);
        };

        // The fewer rows there are for each input, the more of their correlations are chance.
        let doubt = 0.01 + 0.2 * depth as f32 / count as f32;
        let damping = |at: usize| doubt * variances[at] + 1e-4 * energies[at] + evenness * typical;
        let spreads: Vec<f32> = (0..depth).map(|at| (energies[at] + damping(at)).sqrt()).collect();
        let mut order: Vec<usize> = (0..depth).collect();
        order.sort_by(|&a, &b| spreads[a].total_cmp(&spreads[b]));

        let (inverses, mut copy) = (Vec::from_iter(order.iter().map(|&at| spreads[at].recip())), vec![0.0; depth]);
        for row in rows.chunks_mut(depth) {
            copy.copy_from_slice(row);
            (0..depth).for_each(|position| row[position] = copy[order[position]] * inverses[position]);
        }
        let mut shares = cholesky::gram(&rows, depth, workspace)?;
        drop(rows);
        let floors: Vec<f32> = order.iter().map(|&at| damping(at) / spreads[at].powi(2)).collect();
        (0..depth).for_each(|position| shares[position * (depth + 1)] += floors[position]);
        cholesky::factor(&mut shares, &floors, workspace)?;

        let pivots: Vec<f32> = (0..depth).map(|position| shares[position * (depth + 1)]).collect();
        for first in (0..depth).step_by(BLOCK) {
            for later in first..depth {
                for position in first..later.min(first + BLOCK) {
                    shares[position * depth + later] = shares[later * depth + position] / pivots[position];
                }
            }
        }
        let mut costs = vec![0.0; depth];
        order.iter().zip(&pivots).for_each(|(&at, pivot)| costs[at] = (pivot * spreads[at]).powi(2));
        let is_sound = shares.iter().all(|share| share.is_finite());
        Ok(is_sound.then_some(Feedback { order, shares, spreads, means, costs }))
    }

    /// Rounds some channels, which have been divided by `multipliers`, and returns their shortfalls.
    pub(super) fn round(&self, tile: &mut Tile, multipliers: &[f32], workspace: &mut Workspace) -> Vec<f32> {
        let (lattice, depth) = (tile.lattice, tile.depth);
        let (width, groups) = (tile.weights.len() / depth, depth.div_ceil(lattice.group));
        // By position and then by channel, each multiplied by its input's spread.
        let mut errors = vec![0.0; depth * width];
        let (mut earlier, mut corrections) = (vec![0.0; BLOCK.min(depth) * width], vec![0.0; width]);
        let mut shortfalls = vec![0.0; width];
        for first in (0..depth).step_by(BLOCK).rev() {
            let end = depth.min(first + BLOCK);
            let shares = Matrix::strided(&self.shares[first * depth + end..], [end - first, depth - end], [depth, 1]);
            Gemm::new(shares, Matrix::new(&errors[end * width..], depth - end, width)).run(&mut earlier, workspace);
            for position in (first..end).rev() {
                let (next, at) = (position + 1, self.order[position]);
                let shares = Matrix::new(&self.shares[position * depth + next..], 1, end - next);
                let within = Gemm::new(shares, Matrix::new(&errors[next * width..], end - next, width));
                let earlier = Matrix::new(&earlier[(position - first) * width..], 1, width);
                within.residual(earlier).run(&mut corrections, workspace);

                let (spread, mean) = (self.spreads[at] * multipliers[at], self.means[at] * multipliers[at]);
                let (partner, group) = (lattice.bound.partner(at, depth), at / lattice.group);
                for channel in 0..width {
                    let (row, group) = (channel * depth, channel * groups + group);
                    let (weight, scale) = (tile.weights[row + at], tile.scales[group]);
                    let zero = f32::from(tile.zeros[group]);
                    let steps = (weight + corrections[channel] / spread) / scale + zero;
                    let value = lattice.nearest(steps, partner.map(|partner| tile.values[row + partner]));
                    let error = weight - (f32::from(value) - zero) * scale;
                    (tile.values[row + at], errors[position * width + channel]) = (value, error * spread);
                    shortfalls[channel] += error * mean;
                }
            }
        }
        shortfalls
    }
}

/// The mean and the variance of each column.
fn moments(rows: &[f32], depth: usize) -> (Vec<f32>, Vec<f32>) {
    let (mut sums, mut squares) = (vec![0.0_f64; depth], vec![0.0_f64; depth]);
    for row in rows.chunks(depth) {
        for at in 0..depth {
            sums[at] += f64::from(row[at]);
            squares[at] += f64::from(row[at]) * f64::from(row[at]);
        }
    }
    let count = (rows.len() / depth) as f64;
    let describe = |(sum, square): (f64, f64)| (sum / count, (square / count - (sum / count).powi(2)).max(0.0));
    sums.into_iter().zip(squares).map(describe).map(|(mean, variance)| (mean as f32, variance as f32)).unzip()
}
