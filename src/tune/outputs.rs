//! Holding each candidate to the original's outputs, in the runtime that is tuned for.

use crate::check::Difference;
use crate::check::verify::tolerance::Precision;
use crate::error::{Error, Result};
use crate::ir::Model;
use crate::runtimes::Tensors;

/// Tuning sees few inputs, so it keeps this share of the usual tolerance in hand for the others.
const MARGIN: f64 = 0.5;

pub(super) struct Reference {
    original: Vec<Tensors>,
    precision: Precision,
    /// For each set of inputs and each output, the difference that is allowed.
    limits: Vec<Vec<f64>>,
}

impl Reference {
    /// Where the runtime's own rounding already sets the untuned model apart, a candidate may be twice as far.
    pub fn new(
        model: &Model,
        original: Vec<Tensors>,
        untuned: &[Tensors],
        tolerance: Option<f64>,
    ) -> Result<Reference> {
        let mut reference = Reference { original, precision: Precision::of(model), limits: Vec::new() };
        for (wanted, found) in reference.original.iter().zip(untuned) {
            if wanted.is_empty() {
                return Err(Error::Engine("the runtime gave no outputs, so the outputs cannot be checked".into()));
            }
            let mut limits = Vec::new();
            for (name, want) in wanted {
                let (usual, size) =
                    (reference.precision.tolerance(want.dtype()), reference.difference(wanted, found, name).size);
                let limit = tolerance.filter(|_| want.dtype().is_float()).unwrap_or(MARGIN * usual.limit);
                if size > limit.max(usual.ceiling()) {
                    return Err(Error::Engine(format!(
                        "output `{name}` differs by {size:.1e} between the model and its untuned form, so the \
                         outputs cannot be checked; give inputs on which they are the same in every run"
                    )));
                }
                limits.push(limit.max(2.0 * size));
            }
            reference.limits.push(limits);
        }
        Ok(reference)
    }

    fn difference(&self, wanted: &Tensors, found: &Tensors, name: &str) -> Difference {
        match found.get(name) {
            Some(got) => Difference::between(&wanted[name], got, self.precision == Precision::Quantized),
            None => Difference::total("it is missing".into()),
        }
    }

    /// What is wrong with a candidate's outputs, if anything.
    pub fn fault(&self, outputs: &[Tensors]) -> Option<String> {
        self.original.iter().zip(outputs).zip(&self.limits).find_map(|((wanted, found), limits)| {
            wanted.keys().zip(limits).find_map(|(name, &limit)| {
                let size = self.difference(wanted, found, name).size;
                (size > limit).then(|| format!("output `{name}` is off by {size:.1e}, beyond {limit:.1e}"))
            })
        })
    }
}
