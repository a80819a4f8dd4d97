//! `graphwright quantize`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::args::PassArgs;
use super::{Console, Status};
use crate::app::jobs::{self, Origin};
use crate::error::{Error, Result};
use crate::inputs::Samples;
use crate::passes::Level;
use crate::quantize::{QuantizeOptions, QuantizedForm, RangeMethod};
use crate::runtimes::Engine;
use crate::target::Target;

#[derive(Args)]
pub(super) struct Quantize {
    /// The float32 model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT")]
    pub(super) output: PathBuf,
    /// Typical inputs: .npz, .npy or .pb files, test data sets, or folders of them
    #[arg(long, value_name = "PATH", num_args = 1.., required_unless_present = "cache")]
    calibration: Vec<PathBuf>,
    /// How the range of an activation is chosen
    #[arg(long, value_enum, default_value = "min-max")]
    method: Method,
    /// The percentage of values that `--method percentile` keeps in range [default: 99.999]
    #[arg(long, value_name = "P")]
    percentile: Option<f64>,
    /// Where QuantizeLinear and DequantizeLinear go [default: tensorrt for that target, else compact]
    #[arg(long, value_enum)]
    form: Option<Form>,
    /// Leave this layer in float32, given by its name or operator; `*` stands for any text; may be repeated
    #[arg(long, value_name = "LAYER")]
    exclude: Vec<String>,
    /// Inputs to measure the error on [default: the calibration's]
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
    /// native, ort or tract [default: ort if it is found, else native]
    #[arg(long)]
    engine: Option<Engine>,
    /// Threads for each run
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    passes: PassArgs,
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
            options: self.options()?,
            passes: self.passes.options(Level::Basic),
            calibration: Samples::find(&self.calibration)?,
            evaluation: Samples::find(&self.evaluate)?,
            cache: self.cache,
            save_cache: self.save_cache,
            tensorrt_table: self.tensorrt_table.map(|path| (path, self.tensorrt_version)),
            engine: self.engine,
            threads: self.threads.map(NonZeroUsize::get),
            output: Some(self.output),
        };
        console.conclude(job.run(console.load(&self.model)?, Origin(Some(&self.model)), console)?)
    }

    fn options(&self) -> Result<QuantizeOptions> {
        let method = match (self.method, self.percentile) {
            (Method::Percentile, percent) => {
                RangeMethod::Percentile(percent.unwrap_or(jobs::Quantize::DEFAULT_PERCENTILE))
            }
            (_, Some(_)) => return Err(Error::Usage("--percentile needs --method percentile".into())),
            (Method::MinMax, None) => RangeMethod::MinMax,
            (Method::Entropy, None) => RangeMethod::Entropy,
        };
        let form = match self.form {
            Some(Form::Tensorrt) => QuantizedForm::TensorRt,
            None if self.passes.target == Target::TensorRt => QuantizedForm::TensorRt,
            Some(Form::Compact) | None => QuantizedForm::Compact,
        };
        Ok(QuantizeOptions { method, form, exclude: self.exclude.clone() })
    }
}
