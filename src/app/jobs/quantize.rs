//! Quantizing from start to finish: calibration, conversion, measuring the loss, and writing.

use std::path::PathBuf;

use super::{Host, Origin, Outcome, save, tell_of_gaps};
use crate::app::report::QuantizationReport;
use crate::check;
use crate::error::Result;
use crate::files::protect_models;
use crate::inputs::Samples;
use crate::ir::Model;
use crate::ir::census::Census;
use crate::passes;
use crate::quantize::{QuantizeOptions, Quantizer};
use crate::runtimes::{Engine, SessionOptions};
use crate::target::portability_to;

/// The job of `quantize`.
pub struct Quantize {
    /// What to quantize, and how.
    pub options: QuantizeOptions,
    /// The passes that run first.
    pub passes: passes::Options,
    /// Typical inputs.
    pub calibration: Samples,
    /// The inputs to measure the loss on. Without any, the calibration's are used.
    pub evaluation: Samples,
    /// A saved calibration to start from.
    pub cache: Option<PathBuf>,
    /// Where to save the calibration.
    pub save_cache: Option<PathBuf>,
    /// Where to write a TensorRT calibration table, and for which version.
    pub tensorrt_table: Option<(PathBuf, u32)>,
    /// The engine. By default it is ONNX Runtime if that is found, else the native one.
    pub engine: Option<Engine>,
    /// Threads for each run.
    pub threads: Option<usize>,
    /// Where to write the result.
    pub output: Option<PathBuf>,
}

impl Quantize {
    /// The percentage of values that the percentile method keeps in range, unless the user gives another.
    pub const DEFAULT_PERCENTILE: f64 = 99.999;

    /// Does the job.
    pub fn run(self, model: Model, origin: Origin, host: &dyn Host) -> Result<Outcome> {
        let Quantize { options, passes, .. } = &self;
        let engine = self.engine.unwrap_or_else(|| Engine::Ort.require().map_or(Engine::Native, |()| Engine::Ort));
        engine.require()?;
        let session = SessionOptions { threads: self.threads, ..SessionOptions::default() };

        let table = self.tensorrt_table.iter().map(|(path, _)| path);
        self.save_cache.iter().chain(table).try_for_each(|path| protect_models(&model, path))?;
        let weight_bytes_before = Census::of(&model).weight_bytes;
        let quantizer = origin.blame(Quantizer::new(model, passes))?;
        if let Some(change) = quantizer.opset_change() {
            change.warnings.iter().for_each(|warning| host.tell("warning", warning));
            host.tell("hint", &format!("opset {} became {}, for scales per channel", change.from, change.to));
        }
        quantizer.check(options)?;
        let mut calibration = match &self.cache {
            Some(path) => quantizer.load_calibration(path)?,
            None => quantizer.new_calibration(),
        };
        let cached_runs = calibration.runs();
        if !self.calibration.is_empty() {
            check::calibrate(&quantizer, &mut calibration, &self.calibration, engine, &session, host.progress())?;
        }
        self.save_cache.iter().try_for_each(|path| calibration.save(path))?;

        let quantized = origin.blame(quantizer.quantize(&calibration, options))?;
        let trials = if self.evaluation.is_empty() { &self.calibration } else { &self.evaluation };
        let has_inputs = !trials.is_empty();
        let measure = || check::quantization_loss(&quantizer, &quantized, trials, engine, &session, host.progress());
        let loss = has_inputs.then(measure).transpose()?;
        if let Some((path, version)) = &self.tensorrt_table {
            calibration.save_tensorrt_table(path, options.method, *version)?;
            if let Some(name) = calibration.names_with_colons().next() {
                let fault = format!("ONNX Runtime cuts a name such as `{name}` at its colon");
                host.tell(
                    "warning",
                    &format!("the table is for TensorRT itself: {fault}, and needs `--form tensorrt`"),
                );
            }
        }
        tell_of_gaps(&portability_to(&quantized.model, passes.target), host);
        if let Some(output) = &self.output {
            save(&quantized.model, output, host)?;
        }
        let report = QuantizationReport {
            output: self.output.as_ref().map(|path| path.display().to_string()),
            form: options.form,
            method: options.method,
            engine: has_inputs.then_some(engine),
            calibration_runs: calibration.runs(),
            cached_runs,
            quantized_layers: quantized.layer_count(),
            weight_bytes_before,
            weight_bytes_after: Census::of(&quantized.model).weight_bytes,
            skipped_layers: quantized.skipped,
            measured_on_calibration: has_inputs && self.evaluation.is_empty(),
            loss,
        };
        Ok(Outcome { model: quantized.model, verdict: None, report: Box::new(report) })
    }
}
