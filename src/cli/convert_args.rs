//! The flags of `optimize` that change a model on request.

use clap::Args;

use super::args::{named, parse_dim, parse_shape};
use crate::check::{self, VerifyOptions};
use crate::convert::{self, HalfOptions};
use crate::error::{Context, Result};
use crate::ir::Model;

/// Changes to the inputs, outputs and labels.
#[derive(Args)]
#[command(next_help_heading = "Interface")]
pub(super) struct InterfaceArgs {
    /// Fix the axes of this name or denotation; may be repeated
    #[arg(long, value_name = "NAME=N", value_parser = parse_dim)]
    dim: Vec<(String, usize)>,
    /// Fix the shape of an input, as in image=1x3x224x224; may be repeated
    #[arg(long, value_name = "INPUT=AxB", value_parser = parse_shape)]
    shape: Vec<(String, Vec<usize>)>,
    /// Free a fixed batch under this name, and check the result at other sizes
    #[arg(long, value_name = "NAME")]
    dynamic_batch: Option<String>,
    /// Make this value an input, and drop what led to it; may be repeated
    #[arg(long, value_name = "VALUE")]
    from: Vec<String>,
    /// Make this value an output, in place of the model's own; may be repeated
    #[arg(long, value_name = "VALUE")]
    to: Vec<String>,
    /// Remove doc strings and exporters' stack traces
    #[arg(long)]
    strip: bool,
    /// Set an entry of the model's metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_entry)]
    metadata: Vec<(String, String)>,
    /// Remove an entry of the model's metadata; may be repeated
    #[arg(long, value_name = "KEY")]
    remove_metadata: Vec<String>,
    /// Set a denotation, as in image=IMAGE or image@0=DATA_BATCH; nothing after `=` removes it; may be repeated
    #[arg(long, value_name = "PORT[@AXIS]=TEXT", value_parser = parse_denotation)]
    denote: Vec<(String, String)>,
}

impl InterfaceArgs {
    /// Makes the changes. `checking` says how to compare answers, should the batch be freed.
    pub(super) fn apply(
        &self,
        model: &mut Model,
        checking: impl FnOnce(&Model) -> Result<VerifyOptions>,
    ) -> Result<Vec<usize>> {
        if !(self.from.is_empty() && self.to.is_empty()) {
            convert::cut(model, &self.from, &self.to)?;
        }
        if self.strip {
            convert::strip(model);
        }
        self.remove_metadata.iter().try_for_each(|key| convert::set_metadata(model, key, None))?;
        self.metadata.iter().try_for_each(|(key, value)| convert::set_metadata(model, key, Some(value)))?;
        for (place, text) in &self.denote {
            let on_axis = place.rsplit_once('@').and_then(|(port, axis)| Some((port, Some(axis.parse().ok()?))));
            let (port, axis) = on_axis.unwrap_or((place, None));
            convert::set_denotation(model, port, axis, Some(text.as_str()).filter(|text| !text.is_empty()))?;
        }
        self.dim.iter().try_for_each(|(name, size)| convert::fix_dim(model, name, *size))?;
        self.shape.iter().try_for_each(|(input, shape)| convert::fix_shape(model, input, shape))?;

        let Some(name) = &self.dynamic_batch else { return Ok(Vec::new()) };
        let fixed = model.clone();
        convert::free_batch(model, name)?;
        check::verify_batch(&fixed, model, name, &checking(&fixed)?).context(|| "the batch cannot be freed")
    }
}

/// The conversion to float16.
#[derive(Args)]
#[command(next_help_heading = "Precision")]
pub(super) struct HalfArgs {
    /// Convert to float16, and report the error; inputs and outputs stay float32
    #[arg(long)]
    fp16: bool,
    /// Make the inputs and outputs float16 too
    #[arg(long, requires = "fp16")]
    fp16_interface: bool,
    /// Leave this node in float32, given by its name or an output's; `*` stands for any text; may be repeated
    #[arg(long, value_name = "NODE", requires = "fp16")]
    keep_fp32: Vec<String>,
}

impl HalfArgs {
    pub(super) fn options(self) -> Option<HalfOptions> {
        self.fp16.then_some(HalfOptions { interface: self.fp16_interface, keep: self.keep_fp32 })
    }
}

/// Splits at the first `=`, since a value may hold one.
fn parse_entry(text: &str) -> Result<(String, String), &'static str> {
    let entry = text.split_once('=').filter(|(key, _)| !key.is_empty());
    entry.map(|(key, value)| (key.into(), value.into())).ok_or("expected a key and a value, as in model_license=MIT")
}

fn parse_denotation(text: &str) -> Result<(String, String), &'static str> {
    named(text, |text| Some(text.into()))
        .ok_or("expected an input or output and a denotation, as in image@0=DATA_BATCH")
}
