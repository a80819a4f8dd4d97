//! The flags of `optimize` that change a model on request.

use clap::Args;

use super::args::{named, parse_dim, parse_shape};
use crate::app::jobs::Interface;
use crate::convert::{HalfOptions, ImageInput};
use crate::error::Error;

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
    /// Make a fixed batch dynamic under this name, and verify the result at other sizes
    #[arg(long, value_name = "NAME")]
    dynamic_batch: Option<String>,
    /// Make this value an input, and drop what led to it; may be repeated
    #[arg(long, value_name = "VALUE")]
    from: Vec<String>,
    /// Make this value an output, in place of the model's own; may be repeated
    #[arg(long, value_name = "VALUE")]
    to: Vec<String>,
    /// Make this value an output, after the others; may be repeated
    #[arg(long, value_name = "VALUE")]
    expose: Vec<String>,
    /// Rename an input or an output; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_names)]
    rename: Vec<(String, String)>,
    /// Take raw images, as in image=uint8,nhwc: uint8, uint16 or float32; nhwc or nchw; rgb or bgr; may be repeated
    #[arg(long, value_name = "INPUT=FORMAT", value_parser = parse_image)]
    image_input: Vec<(String, ImageInput)>,
    /// What to subtract from a raw image, in its own units: one number, or one for each channel in the model's order
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', allow_hyphen_values = true, requires = "image_input")]
    mean: Vec<f64>,
    /// What to divide it by then, given in the same way
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', allow_hyphen_values = true, requires = "image_input")]
    std: Vec<f64>,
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
    #[arg(long, value_name = "NAME[@AXIS]=TEXT", value_parser = parse_denotation)]
    denote: Vec<(String, String)>,
}

impl From<InterfaceArgs> for Interface {
    fn from(flags: InterfaceArgs) -> Interface {
        let removed = flags.remove_metadata.into_iter().map(|key| (key, None));
        let normalized =
            |(input, image)| (input, ImageInput { mean: flags.mean.clone(), std: flags.std.clone(), ..image });
        Interface {
            dims: flags.dim,
            shapes: flags.shape,
            dynamic_batch: flags.dynamic_batch,
            from: flags.from,
            to: flags.to,
            expose: flags.expose,
            images: flags.image_input.into_iter().map(normalized).collect(),
            rename: flags.rename,
            strip: flags.strip,
            metadata: removed.chain(flags.metadata.into_iter().map(|(key, value)| (key, Some(value)))).collect(),
            denotations: flags.denote,
        }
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
    /// Leave nodes in float32 until the loss on --inputs is at most this, or exit with 1
    #[arg(long, value_name = "X", requires = "fp16")]
    pub(super) max_loss: Option<f64>,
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

pub(super) fn parse_names(text: &str) -> Result<(String, String), &'static str> {
    let names = named(text, |second| Some(second.to_owned()));
    names.filter(|(first, second)| !first.is_empty() && !second.is_empty()).ok_or("expected two names joined by `=`")
}

fn parse_image(text: &str) -> Result<(String, ImageInput), Error> {
    let usage = || Error::Usage("expected an input and a format, as in image=uint8,nhwc".into());
    let (input, format) = text.rsplit_once('=').ok_or_else(usage)?;
    Ok((input.to_owned(), format.parse()?))
}
