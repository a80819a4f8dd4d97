//! Holding the exact passes to their promise: they keep every bit of every result, NaN payloads aside.

use indexmap::IndexSet;

use super::Case;
use super::judge::optimize;
use crate::check::verify::sampling::Sample;
use crate::check::{Baseline, Difference, VerifyOptions};
use crate::error::Result;
use crate::inputs::{InputOptions, Sizes};
use crate::passes;
use crate::runtimes::{Engine, Tensors};
use crate::tensor::Tensor;

/// Generated inputs lack these, and they are where a rewrite that holds in real arithmetic changes a result.
const SPECIAL_VALUES: [&[f64]; 2] = [&[-0.0, 0.0], &[f64::INFINITY, f64::NAN, f64::NEG_INFINITY]];

/// Runs only the exact ones among the case's passes, and tells of the first bit that they change under the oracle.
pub(super) fn check(case: &Case, options: &passes::Options, oracle: Engine) -> Result<Option<String>> {
    let original = case.converted()?;
    let (optimized, record) = optimize(&original, &passes::Options { exact_only: true, ..options.clone() })?;
    let fired: IndexSet<&str> = record.rewrites.iter().map(|rewrite| rewrite.pass.as_str()).collect();
    if fired.is_empty() {
        return Ok(None);
    }

    let options = VerifyOptions { engine: Some(oracle), ..case.verify_options() };
    let baseline = Baseline::new(&original, &options)?;
    let special = special_samples(&baseline)?;
    let mut session = baseline.load(&optimized)?;
    let varies = |name: &String| baseline.samples.iter().any(|sample| sample.varying.contains(name));
    for sample in baseline.samples.iter().chain(&special) {
        let found = session.run(&sample.inputs)?;
        for (name, want) in sample.outputs.iter().filter(|(name, _)| !varies(name)) {
            if let Some(change) = found.get(name).map_or(Some("it is gone".into()), |got| changed_bit(want, got)) {
                return Ok(Some(format!("bits under {oracle}: the exact passes {fired:?} change `{name}`: {change}")));
            }
        }
    }
    Ok(None)
}

/// The original's answers with special values among its inputs. Where it refuses those, it has no answer to keep.
fn special_samples(baseline: &Baseline<'_>) -> Result<Vec<Sample>> {
    let Some(first) = baseline.samples.first() else { return Ok(Vec::new()) };
    let mut session = baseline.load(&baseline.model)?;
    let mut samples = Vec::new();
    for values in SPECIAL_VALUES {
        let inputs = sprinkled(&first.inputs, values, &baseline.options.generated)?;
        samples.extend(Sample::run(&mut *session, (Sizes::new(), inputs)));
    }
    Ok(samples)
}

/// Puts the values in every third element of the floating-point inputs that the case leaves free.
fn sprinkled(inputs: &Tensors, special: &[f64], stated: &InputOptions) -> Result<Tensors> {
    let is_free = |name: &String| !stated.values.contains_key(name) && !stated.ranges.contains_key(name);
    let mut inputs = inputs.clone();
    for (_, tensor) in inputs.iter_mut().filter(|(name, tensor)| tensor.dtype().is_float() && is_free(name)) {
        let mut values = tensor.to_f64s()?;
        values.iter_mut().step_by(3).zip(special.iter().cycle()).for_each(|(value, special)| *value = *special);
        *tensor = Tensor::from_f64s(tensor.dtype(), tensor.shape(), &values)?;
    }
    Ok(inputs)
}

fn changed_bit(want: &Tensor, got: &Tensor) -> Option<String> {
    let difference = Difference::between(want, got, false);
    if difference.size > 0.0 {
        return Some(difference.detail);
    }
    // What is left are the floats that are equal as numbers.
    let (wanted, found) = (want.to_f64s().ok()?, got.to_f64s().ok()?);
    let at = wanted.iter().zip(&found).position(|(a, b)| a.to_bits() != b.to_bits() && !a.is_nan())?;
    Some(format!("{:?} became {:?} in element {at}", wanted[at], found[at]))
}
