//! The magnitudes that a tensor takes, and the range that each method picks from them.

use serde::{Deserialize, Serialize};

const BINS: usize = 2048;

/// The magnitudes that symmetric int8 tells apart: 0 to 127.
const LEVELS: usize = 128;

/// How the range of an activation is chosen. Values beyond the range saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RangeMethod {
    /// The largest magnitude seen.
    MinMax,
    /// The magnitude that this percentage of the nonzero values stays within.
    Percentile(f64),
    /// The range whose quantized distribution diverges least from the real one.
    Entropy,
    /// The range at which the errors of rounding and of saturating have the least sum of squares.
    #[default]
    Mse,
}

/// Counts of nonzero magnitudes. Zeros are left out, since every range represents them exactly.
///
/// The bins span zero to the power of two above `largest`. A wider span merges whole bins, so one pass over the
/// data is enough, and the order of the samples does not matter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Histogram {
    largest: f32,
    counts: Vec<u64>,
}

impl Default for Histogram {
    fn default() -> Histogram {
        Histogram { largest: 0.0, counts: vec![0; BINS] }
    }
}

impl Histogram {
    /// Whether [`Histogram::add`] could have led to this.
    pub(super) fn is_sound(&self) -> bool {
        let total = self.counts.iter().try_fold(0_u64, |sum, &count| sum.checked_add(count));
        let is_consistent = total.is_some_and(|total| total < 1 << 62 && (total > 0) == (self.largest > 0.0));
        self.counts.len() == BINS && (0.0..=f32::MAX).contains(&self.largest) && is_consistent
    }

    fn bin_width(&self) -> f64 {
        let (_, exponent) = libm::frexp(self.largest.into());
        libm::ldexp(1.0 / BINS as f64, exponent)
    }

    /// Counts the finite values. A mask's infinities say nothing about a range.
    pub(super) fn add(&mut self, values: &[f32]) {
        let magnitudes = || values.iter().map(|value| value.abs()).filter(|&size| size > 0.0 && size.is_finite());
        let old_width = self.bin_width();
        self.largest = magnitudes().fold(self.largest, f32::max);
        let width = self.bin_width();
        if width > old_width {
            let merged = (width / old_width) as usize;
            self.counts = self.counts.chunks(merged.min(BINS)).map(|bins| bins.iter().sum()).collect();
            self.counts.resize(BINS, 0);
        }
        for magnitude in magnitudes() {
            self.counts[(f64::from(magnitude) / width) as usize] += 1;
        }
    }

    /// The largest magnitude to represent, or `None` if the tensor was never anything but zero.
    pub(super) fn range(&self, method: RangeMethod) -> Option<f32> {
        self.range_opposite(f32::INFINITY, method)
    }

    /// The same for a grid that reaches no further than `opposite` on the other side of zero.
    pub(super) fn range_opposite(&self, opposite: f32, method: RangeMethod) -> Option<f32> {
        let used = &self.counts[..=self.counts.iter().rposition(|&count| count > 0)?];
        let kept = match method {
            RangeMethod::MinMax => return Some(self.largest),
            RangeMethod::Percentile(percent) => bins_holding(used, percent / 100.0),
            RangeMethod::Entropy => least_divergent(used),
            RangeMethod::Mse => least_squares(used, f64::from(opposite) / self.bin_width()),
        };
        Some((kept as f64 * self.bin_width()).min(self.largest.into()) as f32)
    }
}

/// How many of the first bins it takes to hold a share of the values.
fn bins_holding(counts: &[u64], share: f64) -> usize {
    let wanted = share * counts.iter().sum::<u64>() as f64;
    let mut held = 0;
    let is_enough = |&count: &u64| {
        held += count;
        held as f64 >= wanted
    };
    counts.iter().position(is_enough).map_or(counts.len(), |last| last + 1)
}

/// How many of the first bins to keep for the least squared error, in units of a bin.
fn least_squares(counts: &[u64], opposite: f64) -> usize {
    // The count, the sum and the sum of the squares of the magnitudes that saturate.
    let (total, mut beyond, mut best) = (counts.iter().sum::<u64>() as f64, [0.0; 3], (f64::INFINITY, counts.len()));
    for kept in (1..=counts.len()).rev() {
        let (end, [count, sum, squares]) = (kept as f64, beyond);
        let rounding = total * ((end + end.min(opposite)) / 255.0).powi(2) / 12.0;
        let error = rounding + squares - 2.0 * end * sum + end * end * count;
        best = if error < best.0 { (error, kept) } else { best };
        let (more, middle) = (counts[kept - 1] as f64, end - 0.5);
        beyond = [count + more, sum + more * middle, squares + more * middle * middle];
    }
    best.1
}

/// How many of the first bins to keep; the widest choice among equals.
fn least_divergent(counts: &[u64]) -> usize {
    // A range that ends at a spike would make both distributions that one spike, and diverge by nothing.
    let narrowest = bins_holding(counts, 0.99).max(LEVELS);
    let candidates = (narrowest..=counts.len()).rev().map(|kept| (kept, divergence(counts, kept)));
    candidates.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(counts.len(), |(kept, _)| kept)
}

/// The Kullback-Leibler divergence between the distribution saturated at `kept` bins, and those bins at int8's
/// resolution, where each level spreads its count evenly over its occupied bins.
fn divergence(counts: &[u64], kept: usize) -> f64 {
    let (inside, beyond) = counts.split_at(kept);
    let (within, saturated) = (inside.iter().sum::<u64>() as f64, beyond.iter().sum::<u64>() as f64);
    let real = |bin: usize| inside[bin] as f64 + if bin + 1 == kept { saturated } else { 0.0 };
    let mut sum = 0.0;
    for level in 0..LEVELS {
        let bins = level * kept / LEVELS..(level + 1) * kept / LEVELS;
        let occupied = || bins.clone().map(real).filter(|&count| count > 0.0);
        // Half a count stands in where nothing but saturated values fall, which would diverge infinitely.
        let count = (inside[bins.clone()].iter().sum::<u64>() as f64).max(0.5);
        let quantized = count / occupied().count() as f64 / within;
        let shares = occupied().map(|count| count / (within + saturated));
        sum += shares.map(|share| share * (share / quantized).ln()).sum::<f64>();
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(batches: &[&[f32]]) -> Histogram {
        let mut histogram = Histogram::default();
        batches.iter().for_each(|values| histogram.add(values));
        assert!(histogram.is_sound());
        histogram
    }

    fn ramp() -> Vec<f32> {
        (1..=100_000).map(|step| step as f32 / 1000.0).collect()
    }

    #[test]
    fn the_order_of_samples_does_not_matter() {
        let (tiny, small, large) = ([1e-44, 1e-30], [0.001, -0.3, 0.25], [64.0, -5.0, 0.02]);
        assert_eq!(of(&[&tiny, &small, &large]), of(&[&large, &small, &tiny]));
        assert_eq!(of(&[&tiny, &[f32::MAX]]).range(RangeMethod::Entropy), Some(f32::MAX));
    }

    #[test]
    fn zeros_and_infinities_give_no_range() {
        assert_eq!(of(&[&[0.0, f32::NEG_INFINITY, f32::NAN]]).range(RangeMethod::MinMax), None);
        assert_eq!(of(&[&[0.0, f32::NEG_INFINITY, -3.0, 2.0]]).range(RangeMethod::MinMax), Some(3.0));
    }

    #[test]
    fn a_percentile_is_right_to_one_bin() {
        let histogram = of(&[&ramp()]);
        assert_eq!(histogram.range(RangeMethod::Percentile(90.0)), Some(90.0625));
        assert_eq!(histogram.range(RangeMethod::Percentile(100.0)), Some(100.0));
    }

    #[test]
    fn least_squares_cut_a_thin_tail_and_keep_an_even_spread() {
        let mut values = vec![1.0; 4_000_000];
        values.push(10.0);
        assert!((1.0..8.0).contains(&of(&[&values]).range(RangeMethod::Mse).unwrap()));
        assert!(of(&[&ramp()]).range(RangeMethod::Mse).unwrap() > 99.0);
    }

    #[test]
    fn entropy_cuts_an_outlier_and_keeps_an_even_spread() {
        let decaying: Vec<f32> = ramp().iter().map(|value| -(value / 100.0).ln()).collect();
        let range = of(&[&decaying, &[100.0]]).range(RangeMethod::Entropy).unwrap();
        assert!((8.0..20.0).contains(&range), "{range}");
        assert!(of(&[&ramp()]).range(RangeMethod::Entropy).unwrap() > 99.0);
        assert_eq!(of(&[&[0.5, 1.0]]).range(RangeMethod::Entropy), Some(1.0));
    }
}
