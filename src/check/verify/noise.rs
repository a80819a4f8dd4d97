//! Measuring how far rounding alone moves a reference's outputs.

use indexmap::IndexMap;

use super::classify::Deviation;
use super::perturb::Perturber;
use super::tolerance::rounds_activations;
use crate::check::Baseline;
use crate::error::Result;

/// The most that the outputs of one sample have moved so far.
#[derive(Default)]
pub(crate) struct Noise {
    rounds: usize,
    pub(super) outputs: IndexMap<String, Deviation>,
}

impl Baseline<'_> {
    /// Runs the reference once more on these samples, with its numbers changed in their last bits. Returns false if
    /// they have had all their rounds.
    pub(crate) fn measure_noise(&mut self, samples: &[usize]) -> Result<bool> {
        // A flipped rounding is a rare event, and takes more rounds to be seen.
        let most = if rounds_activations(&self.model) { 12 } else { 6 };
        let Some(round) = samples.iter().map(|&at| self.noise[at].rounds).min().filter(|&round| round < most) else {
            return Ok(false);
        };
        let mut perturber =
            Perturber::new(self.options.generated.seed.wrapping_add(round as u64), self.options.narrows());
        // A run that fails measures nothing, which errs on the strict side.
        let mut session = self.load(&perturber.model(&self.model)).ok();
        for at in 0..self.samples.len() {
            let is_due = samples.contains(&at) && self.noise[at].rounds == round;
            if !is_due && self.seeds.is_empty() {
                continue;
            }
            crate::support::interrupt::check()?;
            let inputs = perturber.inputs(&self.samples[at].inputs);
            let results = session.as_mut().and_then(|session| session.run(&inputs).ok()).filter(|_| is_due);
            for (name, perturbed) in results.unwrap_or_default() {
                let Some(want) = self.samples[at].outputs.get(&name) else { continue };
                let moved = self.standard(at, &name, want.dtype()).measure(want, &perturbed);
                self.noise[at].outputs.entry(name).or_default().absorb(&moved);
            }
            self.noise[at].rounds += usize::from(is_due);
        }
        Ok(true)
    }

    /// How far an output of a sample moves in all rounds.
    pub(crate) fn full_noise(&mut self, sample: usize, output: &str) -> Result<f64> {
        while self.measure_noise(&[sample])? {}
        Ok(self.noise[sample].outputs.get(output).map_or(0.0, |moved| moved.whole.size))
    }
}
