//! `graphwright quantize`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::args::PassArgs;
use super::{Console, Status};
use crate::app::jobs::{self, Origin, QuantizeFlags};
use crate::error::{Error, Result};
use crate::inputs::Samples;
use crate::passes::Level;
use crate::quantize::{QuantizedForm, RangeMethod, Scheme};
use crate::runtimes::Engine;

#[derive(Args)]
pub(super) struct Quantize {
    /// The float32 model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT")]
    pub(super) output: PathBuf,
    /// Typical inputs: .npz, .npy or .pb files, test data sets, or folders of them; static quantization needs
    /// them, and the other schemes lose less with them
    #[arg(long, value_name = "PATH", num_args = 1..)]
    calibration: Vec<PathBuf>,
    /// How layers are quantized [default: what suits the model and the target]
    #[arg(long, value_enum)]
    scheme: Option<SchemeName>,
    /// The bits of a weight: 8, or 4 with the scheme `weights` [default: 8]
    #[arg(long, value_name = "N")]
    bits: Option<u32>,
    /// How many weights share a scale in the scheme `weights` [default: 32 at 4 bits, 64 at 8]
    #[arg(long, value_name = "N")]
    group_size: Option<usize>,
    /// Give layers more precision until the loss on other inputs than the calibration's is at most this, or exit with 1
    #[arg(long, value_name = "X")]
    max_loss: Option<f64>,
    /// How the range of an activation is chosen in static quantization [default: mse]
    #[arg(long, value_enum)]
    method: Option<Method>,
    /// The percentage of values that `--method percentile` keeps in range [default: 99.999]
    #[arg(long, value_name = "P")]
    percentile: Option<f64>,
    /// Where QuantizeLinear and DequantizeLinear go [default: tensorrt for that target, else compact]
    #[arg(long, value_enum)]
    form: Option<Form>,
    /// Leave this layer in float32, given by its name or operator; `*` stands for any text; may be repeated
    #[arg(long, value_name = "LAYER")]
    exclude: Vec<String>,
    /// Inputs to measure the loss on [default: some of the calibration's]
    #[arg(long, value_name = "PATH", num_args = 1..)]
    evaluate: Vec<PathBuf>,
    /// Start from this saved calibration, which must be this model's
    #[arg(long, value_name = "FILE")]
    cache: Option<PathBuf>,
    /// Save the calibration, for use with any method
    #[arg(long, value_name = "FILE")]
    pub(super) save_cache: Option<PathBuf>,
    /// Write the ranges as a TensorRT calibration table, for the float model that `optimize` writes
    #[arg(long, value_name = "FILE")]
    pub(super) tensorrt_table: Option<PathBuf>,
    /// The version in the table's first line; 8600 is TensorRT 8.6.0
    #[arg(long, value_name = "N", default_value_t = 8600, requires = "tensorrt_table")]
    tensorrt_version: u32,
    /// native, ort or tract [default: ort if it is found and the target is not native, else native]
    #[arg(long)]
    engine: Option<Engine>,
    /// Threads for each run
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    passes: PassArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchemeName {
    /// int8 with calibrated scales, for convolutional networks
    Static,
    /// int8 with scales that each run finds, for transformers and LSTMs
    Dynamic,
    /// Weights in blocks of 4 or 8 bits, for decoders
    Weights,
}

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// The largest magnitude seen
    #[value(alias = "minmax")]
    MinMax,
    /// The magnitude that nearly all values stay within
    Percentile,
    /// The range that changes the distribution least
    Entropy,
    /// The range with the least squared error
    Mse,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    /// Weights are stored as int8
    Compact,
    /// The conservative form that TensorRT accepts; weights stay float32 in the file
    Tensorrt,
}

impl Quantize {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let job = jobs::Quantize {
            flags: self.flags()?,
            passes: self.passes.options(Level::Basic),
            calibration: Samples::find(&self.calibration)?,
            evaluation: Samples::find(&self.evaluate)?,
            max_loss: self.max_loss,
            cache: self.cache,
            save_cache: self.save_cache,
            tensorrt_table: self.tensorrt_table.map(|path| (path, self.tensorrt_version)),
            engine: self.engine,
            threads: self.threads.map(NonZeroUsize::get),
            output: Some(self.output),
        };
        console.conclude(job.run(console.load(&self.model)?, Origin(Some(&self.model)), console)?)
    }

    fn flags(&self) -> Result<QuantizeFlags> {
        let method = match (self.method.unwrap_or(Method::Mse), self.percentile) {
            (Method::Percentile, percent) => {
                RangeMethod::Percentile(percent.unwrap_or(jobs::Quantize::DEFAULT_PERCENTILE))
            }
            (_, Some(_)) => return Err(Error::Usage("--percentile needs --method percentile".into())),
            (Method::MinMax, None) => RangeMethod::MinMax,
            (Method::Entropy, None) => RangeMethod::Entropy,
            (Method::Mse, None) => RangeMethod::Mse,
        };
        let scheme = self.scheme.map(|scheme| match scheme {
            SchemeName::Static => Scheme::Static,
            SchemeName::Dynamic => Scheme::Dynamic,
            SchemeName::Weights => Scheme::Weights,
        });
        let form = self.form.map(|form| match form {
            Form::Compact => QuantizedForm::Compact,
            Form::Tensorrt => QuantizedForm::TensorRt,
        });
        let (bits, group_size, exclude) = (self.bits, self.group_size, self.exclude.clone());
        Ok(QuantizeFlags { scheme, bits, group_size, method: self.method.map(|_| method), form, exclude })
    }
}
