//! Deciding whether one output's difference is rounding or a fault.

use super::channels::{Breakdown, place};
use crate::check::{Difference, Tolerance, Verdict};
use crate::tensor::Tensor;

/// How many times its own noise an output may move.
const MARGIN: f64 = 4.0;

/// How far an output is from the reference's, as a whole and in parts.
#[derive(Clone, Debug, Default)]
pub(super) struct Deviation {
    pub(super) whole: Difference,
    parts: Breakdown,
}

impl From<Difference> for Deviation {
    fn from(whole: Difference) -> Deviation {
        Deviation { whole, parts: Breakdown::default() }
    }
}

impl Deviation {
    /// Keeps the larger of each measure.
    pub(super) fn absorb(&mut self, other: &Deviation) {
        self.whole.size = self.whole.size.max(other.whole.size);
        self.parts.absorb(&other.parts);
    }
}

/// What one output is held to in one trial.
#[derive(Clone, Debug)]
pub(super) struct Standard {
    pub(super) tolerance: Tolerance,
    /// Whether the caller set the tolerance, so that nothing widens it.
    pub(super) is_given: bool,
    /// Whether 8-bit integers are steps on a scale.
    pub(super) is_quantized: bool,
    /// Whether the inputs may lie outside what the model was made for.
    pub(super) is_stress: bool,
    /// Whether the model under test is meant to compute in float16 where the reference does not.
    pub(super) is_narrowed: bool,
}

impl Standard {
    pub(super) fn measure(&self, want: &Tensor, got: &Tensor) -> Deviation {
        let are_alike = want.dtype().is_float() && want.dtype() == got.dtype() && want.shape() == got.shape();
        let numbers = |tensor: &Tensor| tensor.to_f64s().ok();
        let Some((wanted, mut found)) = (are_alike && want != got).then(|| numbers(want).zip(numbers(got))).flatten()
        else {
            return Difference::between(want, got, self.is_quantized).into();
        };
        if self.is_stress {
            // Where such inputs make the reference overflow, there is nothing to hold another model to.
            wanted.iter().zip(&mut found).filter(|(wanted, _)| !wanted.is_finite()).for_each(|(a, b)| *b = *a);
        }
        let parts = Breakdown::of(&wanted, &found, want.shape(), self.tolerance.limit);
        Deviation { whole: Difference::of_numbers(&wanted, &found, want.shape()), parts }
    }

    /// Judges a deviation, given the most that the reference has moved under rounding alone.
    pub(super) fn classify(
        &self,
        found: &Deviation,
        noise: &Deviation,
        shape: &[usize],
    ) -> (Verdict, Difference, Tolerance) {
        let difference = with_worst_channel(found, noise, shape);
        let (size, limit, ceiling) = (difference.size, self.tolerance.limit, self.tolerance.ceiling());
        let is_noise = size <= MARGIN * noise.whole.size && found.parts.gain <= limit.max(MARGIN * noise.parts.gain);
        let is_exact = limit == 0.0;
        let may_widen = !is_exact && !self.is_given && noise.whole.size <= MARGIN * ceiling;
        if size > limit && is_noise && may_widen && size <= ceiling {
            let reason =
                "4 times what the reference itself moves when its weights and inputs change in their last bits";
            return (Verdict::Same, difference, Tolerance::new(ceiling.min(MARGIN * noise.whole.size), reason));
        }
        let leaves_doubt = if is_exact {
            // In float16, a few near ties of an ArgMax must fall otherwise.
            self.is_narrowed && size <= ceiling
        } else {
            // That a model cannot stand float16 is no excuse for converting it.
            !self.is_given && !self.is_narrowed
        };
        let verdict = match size <= limit {
            true => Verdict::Same,
            false if is_noise && (self.is_stress || leaves_doubt) => Verdict::Unstable,
            false => Verdict::Different,
        };
        (verdict, difference, self.tolerance.clone())
    }
}

/// A channel that is small because large terms cancel in it has their errors. Noise shows that, and it is discounted.
fn with_worst_channel(found: &Deviation, noise: &Deviation, shape: &[usize]) -> Difference {
    let sensitivity = |channel: usize| noise.parts.channels.get(channel).map_or(0.0, |own| own / noise.whole.size);
    let errors = found.parts.channels.iter().enumerate();
    let discounted = errors.map(|(channel, error)| (channel, error / (MARGIN * sensitivity(channel)).max(1.0)));
    match discounted.max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((channel, size)) if size > found.whole.size => Difference { size, detail: place(channel, shape) },
        _ => found.whole.clone(),
    }
}
