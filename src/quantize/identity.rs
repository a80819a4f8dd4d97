//! Which model a calibration belongs to, and which of its ranges outlast a change of the passes.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::ir::{Model, ValueId};
use crate::onnx::fingerprint;
use crate::rewrite::Record;

/// A model before and after the passes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    model_sha256: String,
    optimized_sha256: String,
    /// The tensors that only the optimized model has. Other passes may give such a name to another tensor.
    made_by_passes: BTreeSet<String>,
}

impl Identity {
    /// `converted` is `given` at the opset that the passes started from.
    pub(super) fn of(given: &Model, converted: &Model, optimized: &Model, record: &Record) -> Identity {
        let names: FxHashSet<&str> = given.values(given.main()).map(|value| given[value].name.as_str()).collect();
        let named = converted.values(converted.main()).map(|value| (converted[value].name.as_str(), value));
        let mut bearers: FxHashMap<&str, ValueId> = named.filter(|(name, _)| names.contains(name)).collect();
        let heirs: FxHashMap<ValueId, ValueId> =
            record.rewrites.iter().flat_map(|rewrite| rewrite.replaced.iter().copied()).collect();
        let mut keeps_its_meaning = |value: ValueId| {
            let bearer = bearers.remove(optimized[value].name.as_str());
            std::iter::successors(bearer, |old| heirs.get(old).copied()).take(heirs.len() + 1).any(|heir| heir == value)
        };
        let computed = optimized.values(optimized.main()).filter(|&value| optimized[value].producer().is_some());
        let made = computed.filter(|&value| !keeps_its_meaning(value)).map(|value| optimized[value].name.clone());
        Identity {
            model_sha256: fingerprint(given),
            optimized_sha256: fingerprint(optimized),
            made_by_passes: made.collect(),
        }
    }

    /// Fails unless both began as one model.
    pub(super) fn check_model(&self, current: &Identity) -> Result<()> {
        let (theirs, ours) = (&self.model_sha256, &current.model_sha256);
        if theirs == ours {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "the calibration is stale: it was made for another model \
             (content {theirs:.12}, not {ours:.12}); calibrate again"
        )))
    }

    /// Whether a name stands for the same tensor in both, given that they began as one model.
    pub(super) fn agrees_on(&self, other: &Identity, tensor: &str) -> bool {
        self.optimized_sha256 == other.optimized_sha256
            || !(self.made_by_passes.contains(tensor) || other.made_by_passes.contains(tensor))
    }
}
