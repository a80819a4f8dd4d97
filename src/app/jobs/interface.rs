//! Changes to a model's inputs, outputs and labels.

use super::{Comparing, Host};
use crate::check::BatchCheck;
use crate::convert::ImageInput;
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::tensor::DType;
use crate::text::print_type;
use crate::{check, convert};

/// The changes to make before optimizing. They all go by the names and layouts that the model has before them.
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
    /// Values that become further outputs.
    pub expose: Vec<String>,
    /// Inputs that take raw images.
    pub images: Vec<(String, ImageInput)>,
    /// The old and the new names of inputs and outputs.
    pub rename: Vec<(String, String)>,
    /// Whether to remove doc strings and stack traces.
    pub strip: bool,
    /// Entries of the metadata to set or, without a value, to remove, in this order.
    pub metadata: Vec<(String, Option<String>)>,
    /// Denotations by `PORT` or `PORT@AXIS`. An empty one is removed.
    pub denotations: Vec<(String, String)>,
}

impl Interface {
    /// Makes the changes, and returns what the check of a dynamic batch has found.
    pub(super) fn apply(&self, model: &mut Model, comparing: Comparing, host: &dyn Host) -> Result<BatchCheck> {
        if self.to.is_empty() && !self.expose.is_empty() {
            convert::expose(model, &self.expose)?;
        }
        if !(self.from.is_empty() && self.to.is_empty()) {
            let outputs = if self.to.is_empty() { Vec::new() } else { [&self.to[..], &self.expose[..]].concat() };
            convert::cut(model, &self.from, &outputs)?;
        }
        self.warn_of_unknown_ranks(model, host);
        if self.strip {
            convert::strip(model);
        }
        self.metadata.iter().try_for_each(|(key, value)| convert::set_metadata(model, key, value.as_deref()))?;
        for (place, text) in &self.denotations {
            let on_axis = place.rsplit_once('@').and_then(|(port, axis)| Some((port, Some(axis.parse().ok()?))));
            let (port, axis) = on_axis.unwrap_or((place, None));
            convert::set_denotation(model, port, axis, Some(text.as_str()).filter(|text| !text.is_empty()))?;
        }
        convert::fix_sizes(model, &self.dims, &self.shapes)?;
        self.take_images(model, host)?;
        if !self.rename.is_empty() {
            convert::rename(model, &self.rename)?;
            if !model.header.notes.opaque().is_empty() {
                host.tell("warning", &"the model's training and device information still has the old names");
            }
        }

        // This comes last, since its check reads the inputs that the user gives for the result.
        let Some(name) = &self.dynamic_batch else { return Ok(BatchCheck::Holds(Vec::new())) };
        let fixed = model.clone();
        convert::free_batch(model, name)?;
        check::verify_batch(&fixed, model, name, &comparing(&fixed)?).context(|| "the batch cannot be made dynamic")
    }

    fn warn_of_unknown_ranks(&self, model: &Model, host: &dyn Host) {
        for port in model[model.main()].inputs().iter().chain(model[model.main()].outputs()) {
            let name = &model[port.value()].name;
            let is_new = [&self.from, &self.to, &self.expose].iter().any(|names| names.contains(name));
            if is_new && port.info.tensor().is_some_and(|tensor| tensor.shape.is_none()) {
                host.tell(
                    "warning",
                    &format!("the rank of `{name}` is unknown; runtimes accept that, but ONNX's checker does not"),
                );
            }
        }
    }

    fn take_images(&self, model: &mut Model, host: &dyn Host) -> Result<()> {
        for (position, (input, image)) in self.images.iter().enumerate() {
            if self.images[..position].iter().any(|(earlier, _)| earlier == input) {
                return Err(Error::Usage(format!("--image-input names `{input}` twice")));
            }
            convert::take_image(model, input, image)?;
            let mut ports = model[model.main()].inputs().iter();
            if let Some(port) = ports.find(|port| model[port.value()].name == *input) {
                host.tell("hint", &format!("the input `{input}` now takes {}", print_type(model, &port.info)));
            }
            let are_fractions = !image.std.is_empty() && image.std.iter().all(|deviation| deviation.abs() < 1.0);
            if are_fractions && image.dtype == Some(DType::U8) {
                let advice = "multiply those of a model that was trained on values from 0 to 1 by 255";
                host.tell("warning", &format!("--mean and --std are in the units of the uint8 image; {advice}"));
            }
        }
        Ok(())
    }
}
