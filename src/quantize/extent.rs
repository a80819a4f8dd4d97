//! How far a tensor reaches on each side of zero, as a whole and in each channel.

use serde::{Deserialize, Serialize};

/// More channels than this are not worth their room in a cache.
const MOST_CHANNELS: usize = 8192;

/// The least and greatest finite values. Each range includes zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    /// Whether no value was infinite or NaN.
    pub is_finite: bool,
    /// A range for each index along axis 1, or else one in all.
    pub channels: Vec<[f32; 2]>,
}

impl Extent {
    pub fn of(values: &[f32], shape: &[usize]) -> Extent {
        let (count, run) = match shape {
            [_, count @ 1..=MOST_CHANNELS, plane @ ..] if !plane.is_empty() => (*count, plane.iter().product()),
            _ => (1, values.len()),
        };
        let mut extent = Extent { is_finite: true, channels: vec![[0.0; 2]; count] };
        for (at, run) in values.chunks(run.max(1)).enumerate() {
            let [low, high] = &mut extent.channels[at % count];
            for &value in run {
                if !value.is_finite() {
                    extent.is_finite = false;
                } else if value < *low {
                    *low = value;
                } else if value > *high {
                    *high = value;
                }
            }
        }
        extent
    }

    pub fn merge(&mut self, other: &Extent) {
        self.is_finite &= other.is_finite;
        if self.channels.len() == other.channels.len() {
            self.channels.iter_mut().zip(&other.channels).for_each(|(own, other)| *own = union(*own, *other));
        } else {
            self.channels = vec![union(self.whole(), other.whole())];
        }
    }

    pub fn whole(&self) -> [f32; 2] {
        self.channels.iter().copied().fold([0.0; 2], union)
    }

    /// Whether samples could have led to this.
    pub fn is_sound(&self) -> bool {
        let is_range = |[low, high]: &[f32; 2]| (f32::MIN..=0.0).contains(low) && (0.0..=f32::MAX).contains(high);
        !self.channels.is_empty() && self.channels.iter().all(is_range)
    }
}

pub(super) fn union(a: [f32; 2], b: [f32; 2]) -> [f32; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}
