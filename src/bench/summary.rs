//! Medians, spreads, and telling a difference from noise.

use serde::Serialize;

use crate::support::quantiles::quantile;

/// A ratio closer to 1 than this is never called a difference, however steady the rounds were.
const LEAST_NOISE: f64 = 0.02;

/// The centre and the scatter of some measurements.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The median, in seconds.
    pub median_seconds: f64,
    /// Half the interquartile range, as a share of the median.
    pub spread: f64,
}

/// One median over another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Ratio {
    /// Below 1 is faster.
    pub ratio: f64,
    /// Whether it is no further from 1 than the two spreads together, or than 2%.
    pub within_noise: bool,
}

impl Summary {
    pub(crate) fn of(seconds: Vec<f64>) -> Summary {
        let quantile = |share| quantile(&seconds, share);
        let median_seconds = quantile(0.5).max(f64::MIN_POSITIVE);
        Summary { median_seconds, spread: (quantile(0.75) - quantile(0.25)) / 2.0 / median_seconds }
    }

    pub(super) fn over(self, other: Summary) -> Ratio {
        let ratio = self.median_seconds / other.median_seconds;
        Ratio { ratio, within_noise: (ratio - 1.0).abs() <= (self.spread + other.spread).max(LEAST_NOISE) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_neither_median_nor_spread() {
        assert_eq!(Summary::of(vec![9.0, 1000.0, 10.0, 11.0, 8.0]), Summary { median_seconds: 10.0, spread: 0.1 });
    }

    #[test]
    fn a_difference_must_exceed_both_spreads() {
        let time = |median_seconds, spread| Summary { median_seconds, spread };
        assert!(time(1.08, 0.05).over(time(1.0, 0.05)).within_noise);
        assert!(!time(1.08, 0.02).over(time(1.0, 0.02)).within_noise);
        assert!(time(1.01, 0.0).over(time(1.0, 0.0)).within_noise);
    }
}
