//! Searching the sizes and values of one claim for a counterexample.

use indexmap::IndexSet;

use super::comparison::{Leeway, add_noise, difference};
use super::run::{Run, Runner, is_refusal};
use super::schedule::Schedule;
use super::trial::{Palette, Sizes, Trial};
use crate::dim::{Dim, Symbol};
use crate::error::{Error, Result, ensure};
use crate::ir::ValueId;
use crate::ops::{Fact, Trait, work};
use crate::prove::Proposal;
use crate::prove::claim::{Claim, Pair, Source, Step, Term};

/// The elements that the first trials may compute, and those that a later one may. Beyond that only shapes are compared.
const MAX_ELEMENTS: usize = 1 << 27;
const MAX_LATER_ELEMENTS: usize = 1 << 16;

/// The evaluator's steps for one run: a base, and so many for each element that it is expected to compute.
const BASE_STEPS: u64 = 1 << 24;
const STEPS_PER_ELEMENT: u64 = 1 << 12;

/// What inferring one node counts as.
const STEPS_PER_INFERENCE: u64 = 1 << 10;

/// Once a search has taken this many steps, it ends with the trials that every test must have.
const ENOUGH_STEPS: u64 = 1 << 21;

/// How many jittered runs measure the effect of rounding.
const JITTERED_RUNS: u64 = 6;

pub(super) enum Outcome {
    Agree,
    Differ(Counterexample),
    /// The old side refused every trial.
    NoneAccepted,
    /// The evaluator cannot run the claim, for this reason.
    Unsupported(String),
}

#[derive(Clone)]
pub(super) struct Counterexample {
    pub difference: String,
    pub sizes: Sizes,
    /// What each operand was.
    pub operands: Vec<(ValueId, Fact)>,
    /// What each value that was compared came to before the rewrite.
    pub results: Vec<(ValueId, Fact)>,
}

/// `allows_noise` tells whether a difference is excused if rounding alone moves the results as far.
pub(super) fn search(proposal: &Proposal, claim: &Claim, allows_noise: bool) -> Result<Outcome> {
    let scalars = claim
        .terms
        .iter()
        .filter_map(|term| term.fact.constant().filter(|tensor| tensor.len() == 1 && tensor.dtype().is_float()));
    let landmarks: IndexSet<u64> =
        scalars.flat_map(|scalar| scalar.to_f64s().unwrap_or_default()).map(f64::to_bits).collect();
    let palette = Palette {
        landmarks: landmarks.into_iter().rev().take(4).map(f64::from_bits).collect(),
        has_limits: proposal.contract.is_exact,
        is_finite: proposal.contract.is_alternative,
        is_binary: proposal.contract.binary_masks,
    };
    let mut search = Search { proposal, claim, palette, allows_noise, steps: 0, compared: 0 };
    let schedule = Schedule::of(proposal, claim);
    let (mut homes, mut obstacle) = (0, None);
    for home in schedule.homes() {
        if (homes > 0 && search.steps >= ENOUGH_STEPS) || search.sketch(&home).is_err() {
            continue;
        }
        for (trial, is_essential) in schedule.around(&home, homes == 0) {
            if (is_essential && homes == 0) || search.steps < ENOUGH_STEPS {
                match search.try_out(&trial, is_essential) {
                    Ok(Some(found)) => return Ok(Outcome::Differ(found)),
                    Err(error) if error.ends_the_work() => return Err(error),
                    Err(error) if is_essential && !is_refusal(&error) => _ = obstacle.get_or_insert(error),
                    Ok(None) | Err(_) => {}
                }
            }
        }
        // Sizes that inference takes may still be refused once there are elements.
        homes += usize::from(search.compared > 0);
        if obstacle.is_some() && search.compared == 0 {
            break;
        }
    }
    Ok(match obstacle {
        _ if search.compared > 0 => Outcome::Agree,
        Some(error) => Outcome::Unsupported(error.to_string()),
        None => Outcome::NoneAccepted,
    })
}

struct Search<'a> {
    proposal: &'a Proposal<'a>,
    claim: &'a Claim<'a>,
    palette: Palette,
    allows_noise: bool,
    steps: u64,
    /// The trials in which all elements were compared.
    compared: usize,
}

impl Search<'_> {
    fn runner<'r>(&'r self, trial: &'r Trial, is_computed: &'r [bool]) -> Runner<'r> {
        Runner { claim: self.claim, palette: &self.palette, trial, is_computed, jitter: None }
    }

    /// Runs a trial on shapes alone.
    fn sketch(&self, trial: &Trial) -> Result<Run> {
        let run = self.runner(trial, &vec![false; self.claim.terms.len()]).run()?;
        let takes_another_branch = |&(condition, is_taken): &(usize, bool)| {
            run.facts[condition].ints().is_some_and(|truth| truth == [i64::from(!is_taken)])
        };
        ensure!(!self.claim.branches.iter().any(takes_another_branch), "the rewrite lies in another branch");
        Ok(run)
    }

    /// Fails if the old side refuses the trial, or the evaluator cannot run it.
    fn try_out(&mut self, trial: &Trial, is_essential: bool) -> Result<Option<Counterexample>> {
        self.steps += STEPS_PER_INFERENCE * self.claim.steps.len() as u64;
        let sketch = self.sketch(trial)?;
        let is_computed = self.left_to_compute(&sketch);
        let computed = sketch.facts.iter().zip(&is_computed).filter(|&(_, &is_computed)| is_computed);
        let elements = computed.filter_map(|(fact, _)| fact.element_count()?.as_usize()).fold(0, usize::saturating_add);
        if elements > if is_essential { MAX_ELEMENTS } else { MAX_LATER_ELEMENTS } {
            // Inference accepts some operands that a run refuses, so the old side may fail wherever the new one does.
            let found = if sketch.failure.is_none() { self.judge(&sketch, &[]) } else { None };
            return found.map(Some).ok_or_else(|| Error::Limit("its tensors are too large to compute".into()));
        }

        let allowance = BASE_STEPS + STEPS_PER_ELEMENT * elements as u64;
        let (run, steps) = work::within(allowance, || self.runner(trial, &is_computed).run());
        self.steps += steps;
        let run = run?;
        self.compared += usize::from(
            self.claim
                .pairs
                .iter()
                .all(|pair| [pair.before, pair.after].iter().all(|&id| run.facts[id].constant().is_some())),
        );
        let Some(found) = self.judge(&run, &[]) else { return Ok(None) };
        if self.heals_overflow(&run) || self.quantizes_nan(&run) {
            return Ok(None);
        }
        if self.proposal.contract.is_exact || !self.allows_noise {
            return Ok(Some(found));
        }

        let (is_shared, mut noise) = (self.claim.shared(), vec![Vec::new(); self.claim.pairs.len()]);
        for seed in 0..JITTERED_RUNS {
            let runner = Runner { jitter: Some((seed, &is_shared)), ..self.runner(trial, &is_computed) };
            let (jittered, steps) = work::within(allowance, || runner.run());
            self.steps += steps;
            let Ok(jittered) = jittered else { continue };
            for (pair, noise) in self.claim.pairs.iter().zip(&mut noise) {
                [pair.before, pair.after]
                    .into_iter()
                    .for_each(|side| add_noise(noise, &run.facts[side], &jittered.facts[side]));
            }
        }
        Ok(self.judge(&run, &noise))
    }

    /// Whether a product or a sum of the old side overflows where the new side gives only numbers. The old results
    /// may then be finite and still mean nothing, as when NaN is replaced by 0.
    fn heals_overflow(&self, run: &Run) -> bool {
        let is_finite = |term: usize| run.facts[term].constant().map(|x| !x.dtype().is_float() || x.is_finite());
        let overflows = |step: &Step| {
            self.claim
                .call(step)
                .is_some_and(|call| call.op.has(Trait::Bilinear) || matches!(call.op.name, "Add" | "Mul"))
                && step.inputs.iter().flatten().all(|&input| is_finite(input) == Some(true))
                && step.outputs.iter().any(|&output| is_finite(output) == Some(false))
        };
        !self.proposal.contract.is_exact
            && self.claim.pairs.iter().all(|pair| is_finite(pair.after) == Some(true))
            && self.claim.steps.iter().filter(|step| !step.is_new).any(overflows)
    }

    /// Whether the old side quantizes NaN, whose result ONNX leaves open.
    fn quantizes_nan(&self, run: &Run) -> bool {
        let is_quantizer = |step: &&Step| self.claim.call(step).is_some_and(|call| call.op.has(Trait::Quantizes));
        let quantizers = self.claim.steps.iter().filter(|step| !step.is_new).filter(is_quantizer);
        let operands = quantizers.filter_map(|step| run.facts[(*step.inputs.first()?)?].constant()?.to_f64s().ok());
        !self.proposal.contract.is_exact && operands.flatten().any(f64::is_nan)
    }

    /// The terms that the pairs depend on, short of those that shapes alone have settled.
    fn left_to_compute(&self, sketch: &Run) -> Vec<bool> {
        let mut marks = vec![false; sketch.facts.len()];
        let mark = |marks: &mut [bool], term: usize| marks[term] |= sketch.facts[term].constant().is_none();
        self.claim.pairs.iter().flat_map(|pair| [pair.before, pair.after]).for_each(|term| mark(&mut marks, term));
        for step in self.claim.steps.iter().rev() {
            if step.outputs.iter().any(|&output| marks[output]) {
                step.inputs.iter().flatten().for_each(|&input| mark(&mut marks, input));
            }
        }
        marks
    }

    fn judge(&self, run: &Run, noise: &[Vec<f64>]) -> Option<Counterexample> {
        let claim = self.claim;
        let differs = |(position, pair): (usize, &Pair)| {
            let leeway = self.leeway(pair, noise.get(position).map_or(&[], Vec::as_slice));
            let how = difference(&run.facts[pair.before], &run.facts[pair.after], leeway)?;
            Some(format!("`{}`{how}", claim.model[pair.value].name))
        };
        let difference = match &run.failure {
            Some(_) if self.may_refuse(&run.sizes) => return None,
            Some((step, error)) => format!("the new {} fails ({error})", claim.steps[*step].action.op),
            None => claim.pairs.iter().enumerate().find_map(differs)?,
        };
        let operand = |(term, fact): (&Term, &Fact)| match term.source {
            Source::Operand(value) => Some((value, fact.clone())),
            _ => None,
        };
        let operands = claim.terms.iter().zip(&run.facts).filter_map(operand).collect();
        let results = claim.pairs.iter().map(|pair| (pair.value, run.facts[pair.before].clone())).collect();
        Some(Counterexample { difference, sizes: run.sizes.clone(), operands, results })
    }

    fn leeway<'n>(&self, pair: &Pair, noise: &'n [f64]) -> Leeway<'n> {
        let producer = self.claim.producer(pair.before).and_then(|(step, _)| self.claim.call(step));
        let is_float = self.claim.fact(pair.before).dtype.is_none_or(|dtype| dtype.is_float());
        match producer {
            _ if self.proposal.contract.is_exact => Leeway::None,
            Some(call) if call.op.has(Trait::Quantizes) && !is_float => Leeway::Step,
            _ => Leeway::Rounding { noise },
        }
    }

    /// Whether the contract lets the new side fail: it is fused or an alternative, and the caller passed an empty input.
    fn may_refuse(&self, sizes: &Sizes) -> bool {
        let mut calls = self.claim.steps.iter().filter(|step| step.is_new).filter_map(|step| self.claim.call(step));
        let is_fused =
            calls.any(|call| !call.op.standard || call.op.has(Trait::Uncommon) || call.op.has(Trait::Normalizes));
        let is_empty_input = |(symbol, &size): (&Symbol, &i64)| {
            size == 0 && self.proposal.facts.comes_from_input_shapes(&Dim::from(symbol.clone()))
        };
        let contract = self.proposal.contract;
        contract.may_refuse_empty && (is_fused || contract.is_alternative) && sizes.iter().any(is_empty_input)
    }
}
