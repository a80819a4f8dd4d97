//! Could the trials have shown a difference in each output?

use indexmap::IndexMap;

use super::compare::{LEAST_SCALE, scale_of};
use super::sampling::has_content;
use crate::check::{Baseline, Difference, Trial, Verdict};
use crate::tensor::Tensor;

/// An answer below this share of the largest one is hardly a response.
const FAINT: f64 = 1e-2;

/// The values that the reference gave for one output, over all trials.
#[derive(Default)]
struct Observations<'a> {
    /// Those that have any content.
    tensors: Vec<&'a Tensor>,
    limit: f64,
    follows_inputs: bool,
    /// Whether some trial on usual values found it the same.
    is_confirmed: bool,
    /// Those of the trials that could tell nothing, and whether their inputs were of usual magnitude.
    unstable: Vec<(&'a Tensor, bool)>,
}

impl Observations<'_> {
    /// Whether no trial settles what the unstable ones leave open. Trials of other magnitudes do so only for a model
    /// that barely responds to usual values, so that those show nothing but its last bits. They never speak for labels.
    fn is_unsettled(&self) -> bool {
        let peak = |tensor: &Tensor| tensor.to_f64s().map_or(0.0, |values| scale_of(&values));
        let is_faint = || {
            let response = self.tensors.iter().map(|tensor| peak(tensor)).fold(0.0, f64::max);
            self.unstable.iter().all(|&(tensor, is_usual)| !is_usual || peak(tensor) < FAINT * response)
        };
        !self.unstable.is_empty() && !self.is_confirmed && (self.limit == 0.0 || !is_faint())
    }

    /// Whether a model that ignores its inputs would have passed.
    fn is_stuck(&self) -> bool {
        let Some((first, others)) = self.tensors.split_first() else { return true };
        let is_repeat = |other: &&Tensor| Difference::between(first, other, false).size <= self.limit;
        (!others.is_empty() && others.iter().all(is_repeat)) || self.is_uniform()
    }

    fn is_uniform(&self) -> bool {
        let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
        self.tensors.iter().all(|tensor| {
            let Ok(values) = tensor.to_f64s() else { return false };
            for value in values.into_iter().filter(|value| value.is_finite()) {
                (least, most) = (least.min(value), most.max(value));
            }
            most - least <= self.limit * most.abs().max(least.abs()).max(LEAST_SCALE)
        })
    }
}

impl Baseline<'_> {
    /// The verdict on trials of which none found a difference. It marks the outputs that were not really compared.
    pub(super) fn weigh_evidence(&self, trials: &mut [Trial]) -> Verdict {
        let outputs = self.observations_by_output(trials);
        let generated = &self.options.generated;
        // Inputs that the caller chose may well be all alike.
        let inputs_vary = self.options.given.is_empty()
            && generated.values.is_empty()
            && generated.ranges.values().all(|range| range.start() < range.end());
        let stuck: Vec<bool> =
            outputs.values().map(|output| inputs_vary && output.follows_inputs && output.is_stuck()).collect();
        let any_moves = outputs.values().zip(&stuck).any(|(output, stuck)| output.follows_inputs && !stuck);
        // A label often stays the same on noise. The scores beside it then speak for it.
        let is_blank = |(output, &stuck): (&Observations, &bool)| {
            (output.tensors.is_empty() && output.follows_inputs) || (stuck && (output.limit > 0.0 || !any_moves))
        };
        let blank: Vec<bool> = match self.samples.iter().any(|sample| sample.is_telling()) {
            false => vec![true; outputs.len()],
            true => outputs.values().zip(&stuck).map(|output| !self.options.quick && is_blank(output)).collect(),
        };
        for check in trials.iter_mut().flat_map(|trial| &mut trial.outputs) {
            let output = outputs.get_index_of(self.lineages.find(&check.name).0);
            if check.verdict == Verdict::Same && output.is_some_and(|output| blank[output]) {
                check.verdict = Verdict::Blank;
            }
        }
        match outputs.values().any(Observations::is_unsettled) {
            true => Verdict::Unstable,
            false if blank.contains(&true) => Verdict::Blank,
            false => Verdict::Same,
        }
    }

    fn observations_by_output(&self, trials: &[Trial]) -> IndexMap<&str, Observations<'_>> {
        let mut outputs = IndexMap::<&str, Observations>::new();
        for (sample, trial) in self.samples.iter().zip(trials) {
            for ((name, tensor), check) in sample.outputs.iter().zip(&trial.outputs) {
                let (output, lineage) = self.lineages.find(name);
                let observations = outputs.entry(output).or_default();
                observations.follows_inputs = lineage.follows_inputs;
                observations
                    .unstable
                    .extend((check.verdict == Verdict::Unstable).then_some((tensor, !sample.is_stress)));
                let is_length = name != output && name.ends_with(".length");
                if !is_length && check.verdict != Verdict::Unstable && has_content(tensor) {
                    observations.tensors.push(tensor);
                    observations.limit = observations.limit.max(lineage.precision.tolerance(tensor.dtype()).limit);
                    observations.is_confirmed |= !sample.is_stress;
                }
            }
        }
        outputs
    }
}
