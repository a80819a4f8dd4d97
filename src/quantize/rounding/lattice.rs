//! The integers that a weight may take, and the scale that fits a group of weights to them.

/// Keeps the product of two scales a normal float.
pub(in crate::quantize) const LEAST_SCALE: f32 = 1e-18;

/// The most that two neighbouring weights may sum to: 255 times this still fits 16 bits.
const PAIR_LIMIT: i32 = 128;

/// What keeps a product from saturating on x86 CPUs without VNNI.
///
/// There `vpmaddubsw` multiplies uint8 activations by int8 weights, and adds each two neighbouring products in 16
/// bits. The usual cure is to give up a bit of every weight. It is enough to limit the sum of each pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::quantize) enum Bound {
    /// The weight does not meet that instruction.
    Free,
    /// Input channels `2i` and `2i + 1` are neighbours, and are this far apart along the depth.
    Pairs(usize),
    /// Any two weights may be neighbours.
    Half,
}

impl Bound {
    #[inline]
    pub(super) fn partner(self, at: usize, depth: usize) -> Option<usize> {
        let Bound::Pairs(distance) = self else { return None };
        let partner = if (at / distance).is_multiple_of(2) { at + distance } else { at - distance };
        (partner < depth).then_some(partner)
    }
}

/// How a weight is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::quantize) struct Lattice {
    /// 4 or 8.
    pub bits: u32,
    /// How many neighbours along the depth share a scale.
    pub group: usize,
    /// Whether each group has a zero point.
    pub has_zeros: bool,
    pub bound: Bound,
}

impl Lattice {
    /// Symmetric int8, with a scale for each channel.
    pub fn per_channel(depth: usize, bound: Bound) -> Lattice {
        Lattice { bits: 8, group: depth, has_zeros: false, bound }
    }

    /// The least and greatest integer, next to a partner that is rounded already or still zero.
    #[inline]
    pub(super) fn limits(self, partner: Option<i8>) -> (i32, i32) {
        match (self.bits, self.bound, partner) {
            (4, ..) => (-8, 7),
            (_, Bound::Half, _) => (-PAIR_LIMIT / 2, PAIR_LIMIT / 2),
            (.., Some(other)) => ((-PAIR_LIMIT - i32::from(other)).max(-127), (PAIR_LIMIT - i32::from(other)).min(127)),
            _ => (-127, 127),
        }
    }

    #[inline]
    pub(super) fn nearest(self, steps: f32, partner: Option<i8>) -> i8 {
        let (least, greatest) = self.limits(partner);
        whole_within(steps, least as f32, greatest as f32) as i8
    }

    /// The scale at which no weight of a group saturates.
    pub(super) fn step(self, group: &[f32]) -> f32 {
        let ((low, high), (least, greatest)) = (extremes(group), self.limits(None));
        let mut step = match self.has_zeros {
            true => high / (greatest - least) as f32 - low / (greatest - least) as f32,
            false => high.max(-low) / greatest as f32,
        };
        if let Bound::Pairs(distance) = self.bound {
            for pair in group.chunks(2 * distance).filter(|pair| pair.len() == 2 * distance) {
                let sum = |at: usize| (pair[at] / PAIR_LIMIT as f32 + pair[at + distance] / PAIR_LIMIT as f32).abs();
                step = (0..distance).map(sum).fold(step, f32::max);
            }
        }
        step.max(LEAST_SCALE)
    }

    /// The scale and zero point of a group, given what an error in each of its weights costs.
    ///
    /// With 4 bits it pays to let the extremes saturate a little, so finer scales are tried too.
    pub(super) fn fit(self, group: &[f32], costs: &[f32]) -> (f32, i8) {
        const SHRINKAGES: [f32; 6] = [1.0, 0.96, 0.92, 0.88, 0.84, 0.78];
        let widest = self.step(group);
        if self.bits == 8 {
            return (widest, 0);
        }
        let (low, high) = extremes(group);
        let mut best = (f32::INFINITY, widest, 0.0);
        for shrinkage in SHRINKAGES {
            let scale = widest * shrinkage;
            let zero = if self.has_zeros { whole_within(-0.5 - (low + high) / (2.0 * scale), -8.0, 7.0) } else { 0.0 };
            let (inverse, least, greatest, mut cost) = (scale.recip(), -8.0 - zero, 7.0 - zero, 0.0);
            for at in 0..group.len().min(costs.len()) {
                let steps = group[at] * inverse;
                let error = steps - whole_within(steps, least, greatest);
                cost += costs[at] * error * error;
            }
            if cost * shrinkage * shrinkage < best.0 {
                best = (cost * shrinkage * shrinkage, scale, zero);
            }
        }
        (best.1, best.2 as i8)
    }
}

/// The least and greatest of some values and zero.
#[inline]
pub(super) fn extremes(values: &[f32]) -> (f32, f32) {
    let (mut low, mut high) = (0.0, 0.0);
    for &value in values {
        low = if value < low { value } else { low };
        high = if value > high { value } else { high };
    }
    (low, high)
}

/// The nearest whole number within small limits. `round_ties_even` is a library call on baseline x86-64.
#[inline]
pub(super) fn whole_within(value: f32, least: f32, greatest: f32) -> f32 {
    // A float of this size has no bits left for a fraction.
    const SHIFT: f32 = 12_582_912.0;
    let value = if value > least { value } else { least };
    (if value < greatest { value } else { greatest }) + SHIFT - SHIFT
}
