//! Moving outliers from a layer's input into its weights, as in SmoothQuant and AWQ.
//!
//! `xW` equals `(x·m)(W/m)` for any multipliers `m` along the depth. Turning the loud inputs down leaves finer steps
//! for the quiet ones, and gives the weights that meet the loud ones more of their range. It costs the other weights
//! resolution. Several choices of `m` are tried on a few rows, and the one with the least error of both kinds wins.

use super::lattice::{LEAST_SCALE, extremes, whole_within};
use super::{Feedback, Lattice, Rows, positive_median, scattered};
use crate::kernels::{Gemm, Matrix, Workspace};

/// How many rows of the input, and how many channels of a weight, stand for all.
const PROBED_ROWS: usize = 128;
const PROBED_CHANNELS: usize = 64;

/// Which values of a layer's input share a scale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::quantize) enum InputRounding {
    /// Those of all runs.
    Static,
    /// Those of one run.
    PerRun,
    PerRow,
    /// This many neighbours in a row.
    PerGroup(usize),
}

/// A few rows of a layer's input, and the ranges of all.
pub(in crate::quantize) struct Probe {
    depth: usize,
    /// Each with the number of its run.
    rows: Vec<(usize, Vec<f32>)>,
    /// How much the error of each row counts. It is less for a large row, which bears a large error.
    shares: Vec<f32>,
    /// For each run, the least and greatest value at each place along the depth.
    extents: Vec<Vec<[f32; 2]>>,
}

/// A few channels of a weight that meets the input.
pub(in crate::quantize) struct Reader {
    lattice: Lattice,
    weights: Vec<f32>,
    /// The sum of the squared weights at each place along the depth.
    gains: Vec<f32>,
    /// The energy of a typical row of results. A mean would be ruled by the rare tokens with massive activations.
    signal: f32,
}

/// A choice of multipliers, and what it is expected to lose.
pub(in crate::quantize) struct Estimate {
    /// `None` if the input is best left alone.
    pub multipliers: Option<Vec<f32>>,
    /// For each reader, the energy of its error over that of its result.
    pub errors: Vec<f32>,
    /// The part of each that comes from rounding the input.
    pub input_errors: Vec<f32>,
}

impl Estimate {
    pub fn total(&self) -> f32 {
        self.errors.iter().sum()
    }
}

impl Probe {
    /// Takes the input of each run, as rows of finite values.
    pub fn of(runs: &[&[f32]], depth: usize) -> Probe {
        let all: Vec<(usize, &[f32])> =
            runs.iter().enumerate().flat_map(|(run, values)| values.chunks(depth).map(move |row| (run, row))).collect();
        let mut extents = vec![vec![[0.0_f32; 2]; depth]; runs.len()];
        for &(run, row) in &all {
            for ([low, high], &value) in extents[run].iter_mut().zip(row) {
                (*low, *high) = (if value < *low { value } else { *low }, if value > *high { value } else { *high });
            }
        }
        let rows = Vec::from_iter(scattered(all.len(), PROBED_ROWS).map(|at| (all[at].0, all[at].1.to_vec())));
        let energies: Vec<f32> = rows.iter().map(|(_, row)| row.iter().map(|value| value * value).sum()).collect();
        let large = 4.0 * positive_median(energies.iter().copied()).unwrap_or(1.0);
        let shares = energies.iter().map(|energy| large / energy.max(large) / rows.len() as f32).collect();
        Probe { depth, rows, shares, extents }
    }

    pub fn reader(&self, weight: Rows, lattice: Lattice, workspace: &mut Workspace) -> Reader {
        let picked = scattered(weight.channels, PROBED_CHANNELS);
        let weights: Vec<f32> = picked.flat_map(|channel| weight.gather(channel..channel + 1)).collect();
        let (depth, channels) = (self.depth, weights.len() / self.depth);
        let gains = (0..depth).map(|at| weights[at..].iter().step_by(depth).map(|w| w * w).sum()).collect();
        let mut results = vec![0.0; channels];
        let energies = self.rows.iter().map(|(_, row)| {
            let weights = Matrix::new(&weights, channels, depth).transposed();
            Gemm::new(Matrix::new(row, 1, depth), weights).run(&mut results, workspace);
            results.iter().map(|result| result * result).sum()
        });
        let signal = positive_median(energies).unwrap_or(f32::INFINITY);
        Reader { lattice, weights, gains, signal }
    }

    /// The best multipliers. They must leave less than `worth` of the error, to pay for their Mul.
    pub fn smooth(&self, readers: &[Reader], feedback: &Feedback, rounding: InputRounding, worth: f32) -> Estimate {
        let peak = |at: usize| self.extents.iter().map(|run| run[at][1].max(-run[at][0])).fold(0.0, f32::max);
        let peaks: Vec<f32> = (0..self.depth).map(peak).collect();
        let gain = |at: usize| readers.iter().map(|reader| reader.gains[at] / reader.signal).sum::<f32>().sqrt();
        let gains: Vec<f32> = (0..self.depth).map(gain).collect();

        let plain = self.estimate(None, readers, feedback, rounding);
        let mut candidates = Vec::new();
        for loudness in [&peaks, &feedback.spreads] {
            for (strength, counts_weights) in [(0.25, false), (0.5, false), (0.5, true), (0.75, false)] {
                let gains = counts_weights.then_some(&gains[..]);
                candidates.push(self.estimate(multipliers(loudness, gains, strength), readers, feedback, rounding));
            }
        }
        let best = candidates.into_iter().min_by(|a, b| a.total().total_cmp(&b.total()));
        best.filter(|best| best.total() < worth * plain.total()).unwrap_or(plain)
    }

    fn estimate(
        &self,
        multipliers: Option<Vec<f32>>,
        readers: &[Reader],
        feedback: &Feedback,
        rounding: InputRounding,
    ) -> Estimate {
        let by = multipliers.clone().unwrap_or_else(|| vec![1.0; self.depth]);
        let noise = self.noise(&by, rounding);
        let of_input = |reader: &Reader| {
            noise.iter().zip(&reader.gains).map(|(noise, gain)| noise * gain).sum::<f32>() / reader.signal
        };
        let error = |reader: &Reader| of_input(reader) + reader.noise(&by, &feedback.costs) / reader.signal;
        Estimate {
            errors: readers.iter().map(error).collect(),
            input_errors: readers.iter().map(of_input).collect(),
            multipliers,
        }
    }

    /// The least and greatest value of each run, once it is multiplied.
    fn ranges(&self, by: &[f32]) -> Vec<(f32, f32)> {
        let widen = |(low, high): (f32, f32), ([least, most], by): (&[f32; 2], &f32)| {
            (low.min(least * by), high.max(most * by))
        };
        self.extents.iter().map(|run| run.iter().zip(by).fold((0.0, 0.0), widen)).collect()
    }

    /// The mean square error that rounding leaves at each place along the depth, in the input's own units.
    fn noise(&self, by: &[f32], rounding: InputRounding) -> Vec<f32> {
        let ranges = if matches!(rounding, InputRounding::PerGroup(_)) { Vec::new() } else { self.ranges(by) };
        let whole = ranges.iter().fold((0.0_f32, 0.0_f32), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        let group = if let InputRounding::PerGroup(group) = rounding { group } else { self.depth };
        let rows = self.rows.iter().map(|(_, row)| row.iter().zip(by).map(|(value, by)| value * by).collect());
        let rows: Vec<Vec<f32>> = rows.collect();
        // Rows that are divided by their largest magnitudes still share a range, which may be less than -1 to 1.
        let shared = rows.iter().map(|row| extremes(row)).fold((0.0_f32, 0.0_f32), |shared, (low, high)| {
            let largest = high.max(-low).max(LEAST_SCALE);
            (shared.0.min(low / largest), shared.1.max(high / largest))
        });
        let mut noise = vec![0.0; self.depth];
        for (((run, _), scaled), share) in self.rows.iter().zip(&rows).zip(&self.shares) {
            for (values, noise) in scaled.chunks(group).zip(noise.chunks_mut(group)) {
                let (low, high) = match rounding {
                    InputRounding::Static => whole,
                    InputRounding::PerRun => ranges[*run],
                    InputRounding::PerRow | InputRounding::PerGroup(_) => {
                        let (low, high) = extremes(values);
                        let (least, most) = if rounding == InputRounding::PerRow { shared } else { (-1.0, 1.0) };
                        (least * high.max(-low), most * high.max(-low))
                    }
                };
                let step = ((high - low) / 255.0).max(LEAST_SCALE);
                for at in 0..values.len() {
                    noise[at] += share * (values[at] - whole_within(values[at] / step, -255.0, 255.0) * step).powi(2);
                }
            }
        }
        noise.iter().zip(by).map(|(noise, by)| noise / (by * by)).collect()
    }
}

impl Reader {
    /// The energy of the error that rounding the weights leaves in a row of results.
    fn noise(&self, by: &[f32], costs: &[f32]) -> f32 {
        let (depth, group) = (by.len(), self.lattice.group);
        let costs: Vec<f32> = costs.iter().zip(by).map(|(cost, by)| cost * by * by).collect();
        let costs: Vec<f32> = costs.chunks(group).map(|costs| costs.iter().sum()).collect();
        let (mut noise, mut scaled) = (0.0, vec![0.0; depth]);
        for row in self.weights.chunks(depth) {
            (0..depth).for_each(|at| scaled[at] = row[at] / by[at]);
            let of_group = |(weights, cost): (&[f32], &f32)| self.lattice.step(weights).powi(2) / 12.0 * cost;
            noise += scaled.chunks(group).zip(&costs).map(of_group).sum::<f32>();
        }
        noise
    }
}

/// Turns down the inputs that are louder than most. The quiet ones may only be quiet in these samples, and stay.
fn multipliers(loudness: &[f32], gains: Option<&[f32]>, strength: f32) -> Option<Vec<f32>> {
    let typical = positive_median(loudness.iter().copied())?;
    let mut by: Vec<f32> = loudness.iter().map(|loudness| (typical / loudness).min(1.0).powf(strength)).collect();
    if let Some(gains) = gains {
        let typical = positive_median(gains.iter().copied())?;
        by.iter_mut().zip(gains).for_each(|(by, gain)| *by *= (gain / typical).clamp(0.01, 4.0).powf(1.0 - strength));
    }
    by.iter().all(|by| by.is_normal()).then_some(by)
}
