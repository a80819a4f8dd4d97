//! Running both sides of a claim once.
//!
//! A run need not compute everything. Terms without elements go through inference, which on known sizes gives their
//! shapes and all that depends on shapes only. That finds out cheaply whether the old side takes some sizes, and it is
//! the only way to try sizes in the billions.

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::trial::{Palette, Sizes, Trial};
use crate::dim::{Dim, MAX_SIZE};
use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::infer;
use crate::ir::ValueId;
use crate::ops::{Content, Fact, Jump, Trait};
use crate::prove::claim::{Claim, Source, Step};
use crate::tensor::{DType, Tensor};

/// By how many roundings a jittered float may move.
const JITTER: f64 = 8.0;

/// Larger tensors, such as tables of embeddings, take too long to jitter.
const MAX_JITTERED: usize = 1 << 22;

pub(super) struct Run {
    /// What each term came to.
    pub facts: Vec<Fact>,
    pub sizes: Sizes,
    /// The first new step that refused its operands, and why.
    pub failure: Option<(usize, Error)>,
}

pub(super) struct Runner<'a> {
    pub claim: &'a Claim<'a>,
    pub palette: &'a Palette,
    pub trial: &'a Trial,
    /// The terms whose elements are computed.
    pub is_computed: &'a [bool],
    /// A seed, and the terms that are left alone, if the operands of each step that rounds should be moved a little.
    pub jitter: Option<(u64, &'a [bool])>,
}

impl Runner<'_> {
    /// Fails with [`Error::Invalid`] if the old side does not take the trial.
    pub fn run(&self) -> Result<Run> {
        let mut run = Run { facts: Vec::new(), sizes: Sizes::new(), failure: None };
        for (id, term) in self.claim.terms.iter().enumerate() {
            match term.source {
                Source::Constant(_) => run.facts.push(term.fact.clone()),
                Source::Operand(value) => {
                    run.facts.push(self.operand(value, &term.fact, self.is_computed[id], &mut run.sizes)?)
                }
                Source::Step(step, 0) => self.step(step, &mut run)?,
                Source::Step(..) => {}
            }
        }
        Ok(run)
    }

    fn operand(&self, value: ValueId, declared: &Fact, is_computed: bool, sizes: &mut Sizes) -> Result<Fact> {
        let mut number = |dim: &Dim| {
            for symbol in dim.symbols() {
                sizes.entry(symbol.clone()).or_insert_with(|| self.trial.sizes.get(&symbol).copied().unwrap_or(1));
            }
            dim.evaluate(&|symbol| sizes.get(symbol).copied()).ok_or_else(|| invalid!("{dim} has no value"))
        };
        let mut size = |dim: &Dim| usize::try_from(number(dim)?).map_err(|_| invalid!("{dim} is negative"));
        let shape: Vec<usize> = match &declared.shape {
            Some(shape) => shape.iter().map(&mut size).collect::<Result<_>>()?,
            None => self.trial.open_shape.clone(),
        };
        if !matches!(declared.content, Content::Unknown | Content::Symbolic(_)) {
            return Err(unsupported!("`{}` is not a tensor", self.claim.model[value].name));
        }
        // A rule that does not know a type must be right for any.
        let dtype = declared.dtype.unwrap_or(DType::F32);
        let fact = Fact::new(Some(dtype), Some(shape.iter().map(|&size| size.into()).collect()));
        check_size(&fact)?;
        let elements = declared.elements().filter(|elements| elements.iter().any(Option::is_some));
        if let Some(elements) = elements {
            let numbers = elements.iter().map(|element| Ok(Some(element.as_ref().map_or(Ok(1), &mut number)?.into())));
            return Ok(fact.with_elements(numbers.collect::<Result<Vec<_>>>()?));
        }
        if !is_computed {
            return Ok(fact);
        }
        self.trial.tensor(self.palette, value, dtype, &shape).map(Fact::from)
    }

    fn step(&self, position: usize, run: &mut Run) -> Result<()> {
        crate::support::interrupt::check()?;
        let (claim, step) = (self.claim, &self.claim.steps[position]);
        let mut inputs: Vec<Option<Fact>> =
            step.inputs.iter().map(|input| input.map(|id| run.facts[id].clone())).collect();
        let outcome = if run.failure.is_some() {
            Ok(Vec::new())
        } else if step.outputs.iter().any(|&output| self.is_computed[output]) {
            self.jitter(position, step, &mut inputs)?;
            claim.evaluate(step, &inputs).map(|results| results.into_iter().map(Fact::from).collect())
        } else {
            let call = claim.call_on(&step.action, inputs.iter().map(Option::as_ref).collect(), step.outputs.len());
            call.map_or(Ok(Vec::new()), |call| infer::infer_call(&call))
                .or_else(|error| if is_refusal(&error) { Err(error) } else { Ok(Vec::new()) })
        };
        let mut results = match outcome {
            Err(error) if step.is_new && is_refusal(&error) => {
                run.failure = Some((position, error));
                Vec::new()
            }
            outcome => outcome?,
        };
        results.resize_with(step.outputs.len(), Fact::default);
        for (&output, result) in step.outputs.iter().zip(&results).filter(|_| !step.is_new) {
            check_size(result)?;
            self.hold_against(claim.fact(output), result, &mut run.sizes)?;
        }
        run.facts.extend(results);
        Ok(())
    }

    /// What inference knows holds in every run of the whole model that succeeds, so a run that breaks it is none of those.
    fn hold_against(&self, known: &Fact, result: &Fact, sizes: &mut Sizes) -> Result<()> {
        let shapes = known.shape.iter().flatten().zip(result.shape.iter().flatten());
        for (known, found) in shapes.filter_map(|(known, found)| Some((known, found.as_int()?))) {
            if let Some(symbol) = known.as_symbol() {
                sizes.entry(symbol.clone()).or_insert(found);
            }
            let expected = known.evaluate(&|symbol| sizes.get(symbol).copied());
            let is_too_small =
                known.as_int().is_none() && found < MAX_SIZE && self.claim.limits().is_at_least(known, found + 1);
            ensure!(expected.is_none_or(|expected| expected == found) && !is_too_small, "{known} cannot be {found}");
        }
        Ok(())
    }

    fn jitter(&self, position: usize, step: &Step, inputs: &mut [Option<Fact>]) -> Result<()> {
        let Some((seed, _)) = self.jitter.filter(|(_, is_spared)| !is_spared[step.outputs[0]]) else { return Ok(()) };
        let Some(call) = self.claim.call(step) else { return Ok(()) };
        // A Cast to a narrower float rounds too. A rewrite may drop that rounding, but not bring it in.
        let result = self.claim.fact(step.outputs[0]).dtype.filter(|_| call.op.has(Trait::Converts) && !step.is_new);
        let narrowed = result.and_then(DType::significand_bits);
        if call.op.has(Trait::Exact) && narrowed.is_none() {
            return Ok(());
        }
        let mut random = Pcg64Mcg::seed_from_u64(seed << 32 | position as u64);
        for (slot, input) in inputs.iter_mut().enumerate() {
            // An exponent or the scale of a Resize is a parameter, and no rounded number.
            let is_parameter = call.jump(slot) == Some(Jump::Step) || (call.op.name, slot) == ("Pow", 1);
            let Some(tensor) =
                input.as_ref().and_then(Fact::constant).filter(|tensor| !is_parameter && tensor.len() <= MAX_JITTERED)
            else {
                continue;
            };
            let Some(bits) = tensor.dtype().significand_bits() else { continue };
            let reach = JITTER * 2f64.powi(-bits.min(narrowed.unwrap_or(bits)));
            let moved: Vec<f64> =
                tensor.to_f64s()?.into_iter().map(|x| x * (1.0 + random.random_range(-reach..reach))).collect();
            *input = Some(Tensor::from_f64s(tensor.dtype(), tensor.shape(), &moved)?.into());
        }
        Ok(())
    }
}

/// Whether an operator has refused its operands, as opposed to lacking an evaluator for them or the time.
pub(super) fn is_refusal(error: &Error) -> bool {
    matches!(error.root(), Error::Invalid(_))
}

fn check_size(fact: &Fact) -> Result<()> {
    let sizes = fact.shape.iter().flatten().filter_map(Dim::as_int);
    ensure!(sizes.fold(1i64, |count, size| count.saturating_mul(size.max(1))) <= MAX_SIZE, "{fact} fits in no memory");
    Ok(())
}
