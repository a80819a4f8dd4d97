//! Errors that a measure of the whole output hides: in small values beside large ones, and in a common factor.

use super::compare::{LEAST_SCALE, scale_of};

/// An error below this share of the whole output's scale is a few bits of float32, in whichever channel it lies.
const NEGLIGIBLE: f64 = 1e-6;

/// The errors of a floating-point output, in parts.
#[derive(Clone, Debug, Default)]
pub(super) struct Breakdown {
    /// The share of the error that is a common factor. Rounding errors mostly cancel here.
    pub(super) gain: f64,
    /// For each axis in turn, the error at each position along it, relative to the values there.
    pub(super) channels: Vec<f64>,
}

impl Breakdown {
    /// `limit` is the tolerance that the result will be held to.
    pub(super) fn of(want: &[f64], got: &[f64], shape: &[usize], limit: f64) -> Breakdown {
        let scale = scale_of(want).max(LEAST_SCALE);
        // A mask's fillers and whatever is not finite are left to the measure of the whole.
        let ordinary = |(&wanted, &found): (&f64, &f64)| match wanted.abs() <= scale && found.is_finite() {
            true => (wanted / scale, (found - wanted) / scale),
            false => (0.0, 0.0),
        };
        let pairs: Vec<(f64, f64)> = want.iter().zip(got).map(ordinary).collect();
        let (along, energy) = pairs
            .iter()
            .fold((0.0, 0.0), |(along, energy), (value, error)| (along + value * error, energy + value * value));

        let mut channels = Vec::new();
        for (axis, &size) in shape.iter().enumerate().filter(|&(_, &size)| size > 1 && !pairs.is_empty()) {
            let mut sums = vec![(0f64, 0.0); size];
            for (run, pairs) in pairs.chunks(shape[axis + 1..].iter().product()).enumerate() {
                let (peak, squares) = &mut sums[run % size];
                for (value, error) in pairs {
                    (*peak, *squares) = (peak.max(value.abs()), *squares + error * error);
                }
            }
            // A channel may be small by chance, the more so the fewer elements it has.
            let root = ((pairs.len() / size) as f64).sqrt();
            let slack = (64.0 / root).max(4.0);
            let own_scale = |peak: f64| if peak == 0.0 { 1.0 } else { (slack * peak).max(NEGLIGIBLE / limit).min(1.0) };
            channels.extend(sums.into_iter().map(|(peak, squares)| squares.sqrt() / root / own_scale(peak)));
        }
        Breakdown { gain: if energy > 0.0 { (along / energy).abs() } else { 0.0 }, channels }
    }

    /// Keeps the larger of each part.
    pub(super) fn absorb(&mut self, other: &Breakdown) {
        self.gain = self.gain.max(other.gain);
        self.channels.resize(self.channels.len().max(other.channels.len()), 0.0);
        self.channels.iter_mut().zip(&other.channels).for_each(|(ours, theirs)| *ours = ours.max(*theirs));
    }
}

/// Says where an entry of [`Breakdown::channels`] lies.
pub(super) fn place(mut channel: usize, shape: &[usize]) -> String {
    for (axis, &size) in shape.iter().enumerate().filter(|&(_, &size)| size > 1) {
        if channel < size {
            return format!("the small values at position {channel} of axis {axis}, on their own scale");
        }
        channel -= size;
    }
    String::new()
}
