//! Checking a model with a dynamic batch against the fixed-batch original.

use super::tolerance::Precision;
use crate::check::{Baseline, Difference, Verification, VerifyOptions};
use crate::error::{Context, Error, Result};
use crate::inputs::generate_inputs;
use crate::ir::Model;
use crate::runtimes::{SessionOptions, Tensors};
use crate::tensor::Tensor;

/// What checking a dynamic batch has found.
#[derive(Debug)]
pub enum BatchCheck {
    /// It gives the original's outputs at these sizes.
    Holds(Vec<usize>),
    /// It gives other outputs, or none, at some size.
    Fails(Verification),
}

/// Runs `freed` at batch sizes other than the original's, and `fixed` on the same entries, as many at a time as it
/// takes. `name` is the freed dimension.
pub fn verify_batch(fixed: &Model, freed: &Model, name: &str, options: &VerifyOptions) -> Result<BatchCheck> {
    let engine = Baseline::new(fixed, &VerifyOptions { quick: true, ..options.clone() })?.engine();
    let settings = SessionOptions { threads: options.threads, ..SessionOptions::default() };
    let (mut reference, mut candidate) = (engine.load(fixed, &settings)?, engine.load(freed, &settings)?);
    let (template, precision) = (generate_inputs(fixed, &options.generated)?, Precision::of(fixed));
    let inputs_at = |batch: usize| {
        let mut generated = options.generated.clone();
        generated.dims.insert(name.to_owned(), batch);
        generate_inputs(freed, &generated)
    };
    let original = original_size(&template, &inputs_at(0)?)?;
    let sizes = if original == 1 { vec![2, 3] } else { vec![1, original + 1] };

    for &batch in &sizes {
        let (inputs, place) = (inputs_at(batch)?, || format!("at batch size {batch}"));
        let fails = |fault: String| {
            let advice = "the graph mixes the entries of a batch, or holds its size in a constant; \
                          export the model with a dynamic batch, or leave out --dynamic-batch";
            let fault = format!("the batch cannot be made dynamic: {}: {fault}", place());
            Ok(BatchCheck::Fails(Verification::of_fault(engine, fault, advice.into())))
        };
        let outputs = match candidate.run(&inputs) {
            Err(error) if matches!(error.root(), Error::Engine(_) | Error::Invalid(_)) => {
                return fails(error.to_string());
            }
            outputs => outputs.context(place)?,
        };
        for first in (0..batch).step_by(original) {
            // The last entry fills up a group that falls short.
            let entries: Vec<usize> = (first..first + original).map(|entry| entry.min(batch - 1)).collect();
            let select = |name: &String, like: &Tensor, among: &Tensors| take(&among[name], like, batch, &entries);
            let group = template.iter().map(|(name, like)| Ok((name.clone(), select(name, like, &inputs)?)));
            for (output, want) in reference.run(&group.collect::<Result<_>>()?)? {
                let difference = Difference::between(&want, &select(&output, &want, &outputs)?, false);
                if difference.size > options.tolerance.unwrap_or(precision.tolerance(want.dtype()).limit) {
                    return fails(format!("output `{output}` differs from the original's: {}", difference.detail));
                }
            }
        }
    }
    Ok(BatchCheck::Holds(sizes))
}

/// The size in `fixed` of the axis that is empty in `freed`.
fn original_size(fixed: &Tensors, freed: &Tensors) -> Result<usize> {
    let mut axes = fixed.values().zip(freed.values()).flat_map(|(a, b)| a.shape().iter().zip(b.shape()));
    axes.find(|(a, b)| a != b).map(|(&size, _)| size).ok_or_else(|| Error::Usage("no input has a dynamic batch".into()))
}

/// Some entries of a batch, along the first axis on which the tensor is unlike the fixed model's.
fn take(tensor: &Tensor, like: &Tensor, batch: usize, entries: &[usize]) -> Result<Tensor> {
    let unlike = tensor.shape().iter().zip(like.shape()).position(|(a, b)| a != b);
    let Some(axis) = unlike.filter(|&axis| tensor.shape()[axis].is_multiple_of(batch) && !tensor.is_empty()) else {
        return Ok(tensor.clone());
    };
    let mut shape = tensor.shape().to_vec();
    shape[axis] = shape[axis] / batch * entries.len();
    let runs = batch * shape[..axis].iter().product::<usize>();
    match tensor.strings() {
        Some(strings) => Tensor::from_strings(&shape, pick(strings, strings.len() / runs, batch, entries)),
        None => {
            let bytes = pick(tensor.bytes(), tensor.byte_len().div_ceil(runs), batch, entries);
            Tensor::from_bytes(tensor.dtype(), &shape, bytes.into())
        }
    }
}

fn pick<T: Clone>(items: &[T], run: usize, batch: usize, entries: &[usize]) -> Vec<T> {
    let groups = items.chunks_exact(run * batch);
    groups.flat_map(|group| entries.iter().flat_map(move |entry| &group[entry * run..][..run])).cloned().collect()
}
