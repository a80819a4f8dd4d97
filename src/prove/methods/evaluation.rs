//! A second evaluation: terms that depend on constants only have one value each, so one run covers every case.
//!
//! ```text
//! Mul([2, 3], 4)   =>   [8, 12]
//! ```
//!
//! Both sides are computed from the stored constants, whatever inference has said of them. Where the bits must hold in
//! every runtime, each step must be one whose result IEEE 754 fixes: a quotient is, and a logarithm is not.

use crate::ops::{Fact, work};
use crate::prove::claim::{Claim, Pair, Source};
use crate::prove::precision::{all_alike, is_same_number, least_positive, relative_error};
use crate::prove::proposal::Demand;
use crate::tensor::Tensor;

/// The work that an evaluation may take: a base, and so much for each byte of its constants.
const BASE_STEPS: u64 = 1 << 29;
const STEPS_PER_BYTE: u64 = 64;

pub(super) fn proves(claim: &Claim, pair: &Pair, demand: Demand) -> bool {
    let is_needed = claim.upstream([pair.before, pair.after]);
    let (mut values, mut allowance) = (Vec::new(), BASE_STEPS);
    for (term, &is_needed) in claim.terms.iter().zip(&is_needed) {
        values.push(match &term.source {
            Source::Operand(_) if is_needed => return false,
            Source::Constant(tensor) if is_needed => Some(tensor.clone()),
            _ => None,
        });
    }
    allowance += values.iter().flatten().map(|tensor| STEPS_PER_BYTE * tensor.byte_len() as u64).sum::<u64>();
    work::within(allowance, || compute(claim, &is_needed, &mut values, demand));

    let (Some(before), Some(after)) = (&values[pair.before], &values[pair.after]) else { return false };
    let (relative, absolute) = (relative_error(before.dtype()), least_positive(before.dtype()));
    let is_close = |a: f64, b: f64| a.is_finite() && (a - b).abs() <= relative * a.abs() + absolute;
    all_alike(before, after, &|a, b| is_same_number(a, b) || (demand == Demand::Reals && is_close(a, b)))
}

/// Fills in the needed values, up to the first step that cannot be computed.
fn compute(claim: &Claim, is_needed: &[bool], values: &mut [Option<Tensor>], demand: Demand) -> Option<()> {
    for step in claim.steps.iter().filter(|step| step.outputs.iter().any(|&output| is_needed[output])) {
        let fact = |input: &Option<usize>| input.map_or(Some(None), |id| Some(Some(Fact::from(values[id].clone()?))));
        let inputs: Vec<Option<Fact>> = step.inputs.iter().map(fact).collect::<Option<_>>()?;
        let results = claim.evaluate(step, &inputs).ok()?;
        if demand == Demand::BitsEverywhere {
            let call = claim.call_on(&step.action, inputs.iter().map(Option::as_ref).collect(), step.outputs.len())?;
            call.is_reproducible(&results).then_some(())?;
        }
        step.outputs.iter().zip(results).for_each(|(&output, result)| values[output] = Some(result));
    }
    Some(())
}
