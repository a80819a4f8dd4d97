//! Finding inputs that a reference accepts, and keeping its outputs for them.

use crate::error::{Context, Error, Result};
use crate::inputs::{Attempt, Generator, Magnitude, Recipe, Sizes};
use crate::runtimes::{Session, Tensors};
use crate::tensor::Tensor;

/// The reference's inputs and outputs in one trial.
#[derive(Default)]
pub(crate) struct Sample {
    /// The sizes of the dynamic dimensions, where the inputs are generated.
    pub(crate) sizes: Sizes,
    /// What else sets the trial apart.
    pub(crate) purpose: Option<String>,
    /// Whether the inputs may lie outside what the model was made for.
    pub(crate) is_stress: bool,
    pub(crate) inputs: Tensors,
    pub(crate) outputs: Tensors,
    /// The outputs that came out otherwise when the run was repeated.
    pub(crate) varying: Vec<String>,
}

impl Sample {
    pub(crate) fn run(session: &mut dyn Session, (sizes, inputs): (Sizes, Tensors)) -> Result<Sample> {
        Ok(Sample { outputs: session.run(&inputs)?, sizes, inputs, ..Sample::default() })
    }

    /// Whether comparing its outputs can tell anything.
    pub(crate) fn is_telling(&self) -> bool {
        self.outputs.values().any(has_content)
    }
}

/// Whether a tensor has an element other than NaN and the infinities.
pub(crate) fn has_content(tensor: &Tensor) -> bool {
    match tensor.dtype().is_float() {
        true => tensor.to_f64s().is_ok_and(|values| values.iter().any(|value| value.is_finite())),
        false => !tensor.is_empty(),
    }
}

/// A search for generated inputs.
pub(crate) struct Sampler<'a> {
    session: &'a mut dyn Session,
    generator: &'a Generator<'a>,
    samples: Vec<Sample>,
    /// What gave the small trials.
    accepted: Option<Attempt>,
    first_refusal: Option<Error>,
}

/// The random streams below this one are the small trials'.
const FIRST_FURTHER_TRIAL: usize = 8;

/// A trial with fewer input elements is repeated with other ones.
const FEW_VALUES: usize = 16;

impl<'a> Sampler<'a> {
    pub(crate) fn new(session: &'a mut dyn Session, generator: &'a Generator<'a>) -> Sampler<'a> {
        Sampler { session, generator, samples: Vec::new(), accepted: None, first_refusal: None }
    }

    /// Keeps the first attempt that the model accepts at both sizes and answers with numbers, or else the best one.
    pub(crate) fn take_small(&mut self) -> Result<()> {
        let merit = |samples: &[Sample]| (samples.iter().filter(|sample| sample.is_telling()).count(), samples.len());
        for attempt in self.generator.attempts() {
            let samples = self.small_trials(attempt, 0..2)?;
            if merit(&samples) > merit(&self.samples) {
                (self.samples, self.accepted) = (samples, Some(attempt));
            }
            if merit(&self.samples) == (2, 2) {
                break;
            }
        }
        Ok(())
    }

    /// Small trials are the likeliest to be free of flipped roundings, which could excuse a real fault.
    pub(crate) fn take_more_small(&mut self) -> Result<()> {
        let Some(attempt) = self.accepted else { return Ok(()) };
        let samples = self.small_trials(attempt, 2..FIRST_FURTHER_TRIAL)?;
        self.samples.extend(samples);
        Ok(())
    }

    /// Takes a trial at typical sizes for each setting of the switches, then variations on the first.
    pub(crate) fn take_further(&mut self, magnitudes: &[Magnitude]) -> Result<()> {
        let mut base = None;
        for choice in 0..self.generator.choices() {
            let Some(recipe) = self.take_one_of(self.generator.typical_recipes(choice, self.accepted))? else {
                continue;
            };
            base.get_or_insert(recipe);
            // A handful of values may all fall on one side of a threshold.
            let drawn = self.samples.last().map_or(0, |sample| sample.inputs.values().map(Tensor::len).sum());
            if self.generator.is_light() && (1..FEW_VALUES).contains(&drawn) {
                (0..3).try_for_each(|_| self.take_one_of(vec![recipe]).map(drop))?;
            }
        }
        for recipes in base.map_or(Vec::new(), |base| self.generator.variations(base, magnitudes)) {
            self.take_one_of(recipes)?;
        }
        Ok(())
    }

    /// The samples, and what a reader should know about them.
    pub(crate) fn finish(self) -> Result<(Vec<Sample>, Option<String>)> {
        match (self.samples.len(), self.first_refusal) {
            (0, Some(refusal)) => {
                Err(refusal).context(|| "no generated inputs were accepted; give real ones with --inputs")
            }
            (1, Some(refusal)) => {
                Ok((self.samples, Some(format!("only one set of generated inputs was accepted: {refusal}"))))
            }
            _ => Ok((self.samples, None)),
        }
    }

    fn small_trials(&mut self, attempt: Attempt, trials: std::ops::Range<usize>) -> Result<Vec<Sample>> {
        trials.filter_map(|trial| self.try_run(self.generator.generate(attempt, trial)).transpose()).collect()
    }

    /// Keeps the first of these that the model answers with numbers, or else the first that it accepts.
    fn take_one_of(&mut self, recipes: Vec<Recipe>) -> Result<Option<Recipe>> {
        let (mut best, trial) = (None, FIRST_FURTHER_TRIAL + self.samples.len());
        for recipe in recipes {
            let Some(sample) = self.try_run(self.generator.follow(&recipe, trial))? else { continue };
            if sample.is_telling() {
                best = Some((recipe, sample));
                break;
            }
            best.get_or_insert((recipe, sample));
        }
        let Some((recipe, sample)) = best else { return Ok(None) };
        self.samples.push(Sample { purpose: recipe.describe(), is_stress: recipe.is_stress(), ..sample });
        Ok(Some(recipe))
    }

    fn try_run(&mut self, generated: Result<(Sizes, Tensors)>) -> Result<Option<Sample>> {
        crate::support::interrupt::check()?;
        match generated.and_then(|generated| Sample::run(self.session, generated)) {
            Ok(sample) => Ok(Some(sample)),
            Err(refusal) => {
                self.first_refusal.get_or_insert(refusal);
                Ok(None)
            }
        }
    }
}
