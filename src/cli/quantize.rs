//! `graphwright quantize`

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::args::PassArgs;
use super::optimize::to_opset;
use super::{Console, Status};
use crate::check::{self, Census, Engine, SampleFiles, SessionOptions};
use crate::convert::{QuantizeOptions, QuantizedForm, Quantizer, RangeMethod};
use crate::error::{Context, Error, Result};
use crate::passes::Level;
use crate::report::QuantizationReport;

const DEFAULT_PERCENTILE: f64 = 99.999;

#[derive(Args)]
pub(super) struct Quantize {
    /// The float32 model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write the result
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Typical inputs: .npz files with an array for each input, or folders of them
    #[arg(long, value_name = "PATH", num_args = 1.., required_unless_present = "cache")]
    calibration: Vec<PathBuf>,
    /// How the range of an activation is chosen
    #[arg(long, value_enum, default_value = "min-max")]
    method: Method,
    /// The percentage of values that `--method percentile` keeps in range [default: 99.999]
    #[arg(long, value_name = "P")]
    percentile: Option<f64>,
    /// Where QuantizeLinear and DequantizeLinear go
    #[arg(long, value_enum, default_value = "compact")]
    form: Form,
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
    save_cache: Option<PathBuf>,
    /// Write the ranges as a TensorRT calibration table, for the float model that `optimize` writes
    #[arg(long, value_name = "FILE")]
    tensorrt_table: Option<PathBuf>,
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
        let options = self.options()?;
        let samples = SampleFiles::find(&self.calibration)?;
        let trials = if self.evaluate.is_empty() { samples.clone() } else { SampleFiles::find(&self.evaluate)? };
        let engine = self.engine.unwrap_or_else(|| Engine::Ort.require().map_or(Engine::Native, |()| Engine::Ort));
        engine.require()?;
        let session = SessionOptions { threads: self.threads.map(NonZeroUsize::get), ..SessionOptions::default() };

        let place = || self.model.display();
        let mut model = console.load(&self.model)?;
        let weight_bytes_before = Census::of(&model).weight_bytes;
        let passes = self.passes.options(Level::Basic);
        if model.opset() < Quantizer::LEAST_OPSET {
            let change = to_opset(&mut model, Quantizer::LEAST_OPSET, &passes, console).context(place)?;
            console.tell("hint", format!("opset {} became {}, for scales per channel", change.from, change.to));
        }
        let quantizer = Quantizer::new(model, &passes).context(place)?;
        quantizer.check(&options)?;
        let mut calibration = match &self.cache {
            Some(path) => quantizer.load_calibration(path)?,
            None => quantizer.new_calibration(),
        };
        let cached_runs = calibration.runs();
        if !self.calibration.is_empty() {
            check::calibrate(&quantizer, &mut calibration, &samples, engine, &session, console.progress())?;
        }
        self.save_cache.iter().try_for_each(|path| calibration.save(path))?;

        let quantized = quantizer.quantize(&calibration, &options).context(place)?;
        let has_inputs = !(self.calibration.is_empty() && self.evaluate.is_empty());
        let measure =
            || check::quantization_loss(&quantizer, &quantized, &trials, engine, &session, console.progress());
        let loss = has_inputs.then(measure).transpose()?;
        if let Some(path) = &self.tensorrt_table {
            calibration.save_tensorrt_table(path, options.method, self.tensorrt_version)?;
        }
        let saved = crate::save(&quantized.model, &self.output)?;
        saved.warnings.iter().for_each(|warning| console.tell("warning", warning));
        console.report(&QuantizationReport {
            output: self.output,
            form: options.form,
            method: options.method,
            engine: has_inputs.then_some(engine),
            calibration_runs: calibration.runs(),
            cached_runs,
            quantized_layers: quantized.layer_count(),
            weight_bytes_before,
            weight_bytes_after: Census::of(&quantized.model).weight_bytes,
            skipped_layers: quantized.skipped,
            measured_on_calibration: has_inputs && self.evaluate.is_empty(),
            loss,
        })?;
        Ok(Status::Yes)
    }

    fn options(&self) -> Result<QuantizeOptions> {
        let method = match (self.method, self.percentile) {
            (Method::Percentile, percent) => RangeMethod::Percentile(percent.unwrap_or(DEFAULT_PERCENTILE)),
            (_, Some(_)) => return Err(Error::Usage("--percentile needs --method percentile".into())),
            (Method::MinMax, None) => RangeMethod::MinMax,
            (Method::Entropy, None) => RangeMethod::Entropy,
        };
        let form = match self.form {
            Form::Compact => QuantizedForm::Compact,
            Form::Tensorrt => QuantizedForm::TensorRt,
        };
        Ok(QuantizeOptions { method, form, exclude: self.exclude.clone() })
    }
}
