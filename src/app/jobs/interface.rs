//! Changes to a model's inputs, outputs and labels.

use super::Comparing;
use crate::check::BatchCheck;
use crate::error::{Context, Result};
use crate::infer::{self, Facts};
use crate::ir::Model;
use crate::{check, convert};

/// The changes to make before optimizing.
#[derive(Default)]
pub struct Interface {
    /// Sizes to fix, by the name or denotation of their axes.
    pub dims: Vec<(String, usize)>,
    /// Shapes to fix, by input.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The name under which to free a fixed batch.
    pub dynamic_batch: Option<String>,
    /// Values that become inputs.
    pub from: Vec<String>,
    /// Values that become the only outputs.
    pub to: Vec<String>,
    /// Whether to remove doc strings and stack traces.
    pub strip: bool,
    /// Entries of the metadata to set or, without a value, to remove, in this order.
    pub metadata: Vec<(String, Option<String>)>,
    /// Denotations by `PORT` or `PORT@AXIS`. An empty one is removed.
    pub denotations: Vec<(String, String)>,
}

impl Interface {
    /// Makes the changes, and returns what the check of a dynamic batch has found.
    pub(super) fn apply(&self, model: &mut Model, comparing: Comparing) -> Result<BatchCheck> {
        if !(self.from.is_empty() && self.to.is_empty()) {
            convert::cut(model, &self.from, &self.to)?;
        }
        if self.strip {
            convert::strip(model);
        }
        self.metadata.iter().try_for_each(|(key, value)| convert::set_metadata(model, key, value.as_deref()))?;
        for (place, text) in &self.denotations {
            let on_axis = place.rsplit_once('@').and_then(|(port, axis)| Some((port, Some(axis.parse().ok()?))));
            let (port, axis) = on_axis.unwrap_or((place, None));
            convert::set_denotation(model, port, axis, Some(text.as_str()).filter(|text| !text.is_empty()))?;
        }
        if !(self.dims.is_empty() && self.shapes.is_empty()) {
            self.fix_sizes(model)?;
        }

        let Some(name) = &self.dynamic_batch else { return Ok(BatchCheck::Holds(Vec::new())) };
        let fixed = model.clone();
        convert::free_batch(model, name)?;
        check::verify_batch(&fixed, model, name, &comparing(&fixed)?).context(|| "the batch cannot be made dynamic")
    }

    fn fix_sizes(&self, model: &mut Model) -> Result<()> {
        let open = Facts::of(model);
        self.dims.iter().try_for_each(|(name, size)| convert::fix_dim(model, name, *size))?;
        self.shapes.iter().try_for_each(|(input, shape)| convert::fix_shape(model, input, shape))?;
        let fixed = Facts::of(model);
        infer::check_branches_still_load(model, &open, &fixed)?;
        infer::declare_fixed_outputs(model, &fixed);
        Ok(())
    }
}
