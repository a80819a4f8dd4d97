//! Quantizing from start to finish: calibration, conversion, keeping a budget, measuring the result, and writing.

use std::path::PathBuf;

use super::{Host, Origin, Outcome, save, tell_of_gaps};
use crate::app::report::QuantizationReport;
use crate::check::Verdict;
use crate::error::{Error, Result};
use crate::files::protect_models;
use crate::inputs::Samples;
use crate::ir::Model;
use crate::passes::{self, Level};
use crate::quantize::{self, Budget, Calibration, QuantizeOptions, Quantized, QuantizedForm, Quantizer};
use crate::quantize::{LossMeasure, RangeMethod, Scheme};
use crate::runtimes::{Engine, SessionOptions};
use crate::target::{Target, portability_to};

/// Without inputs for evaluation, the loss is measured on at most this many of the calibration's.
const MEASURED_SAMPLES: usize = 16;

/// A loss that no user should learn of only in production.
const ALARMING_LOSS: f64 = 0.25;

/// What the user has said about the quantization. A method or a form, even the default one, chooses the static scheme.
#[expect(missing_docs, reason = "the fields are those of `QuantizeOptions`")]
pub struct QuantizeFlags {
    pub scheme: Option<Scheme>,
    pub bits: Option<u32>,
    pub group_size: Option<usize>,
    pub method: Option<RangeMethod>,
    pub form: Option<QuantizedForm>,
    pub exclude: Vec<String>,
}

/// The job of `quantize`.
pub struct Quantize {
    /// What to quantize, and how.
    pub flags: QuantizeFlags,
    /// The passes that run first.
    pub passes: passes::Options,
    /// Typical inputs.
    pub calibration: Samples,
    /// The inputs to measure the loss on. Without any, some of the calibration's are used.
    pub evaluation: Samples,
    /// The most that may be lost.
    pub max_loss: Option<f64>,
    /// A saved calibration to start from.
    pub cache: Option<PathBuf>,
    /// Where to save the calibration.
    pub save_cache: Option<PathBuf>,
    /// Where to write a TensorRT calibration table, and for which version.
    pub tensorrt_table: Option<(PathBuf, u32)>,
    /// The engine. By default it is ONNX Runtime if that is found, unless the target is the native one.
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
    pub fn run(mut self, model: Model, origin: Origin, host: &dyn Host) -> Result<Outcome> {
        let (options, engine) = (self.options()?, self.engine()?);
        let table = self.tensorrt_table.iter().map(|(path, _)| path);
        self.save_cache.iter().chain(table).try_for_each(|path| protect_models(&model, path))?;
        let mut report = QuantizationReport::new(&model, &options);
        self.max_loss.into_iter().try_for_each(Budget::check_limit)?;
        if quantize::is_quantized(&model) {
            if self.save_cache.is_some() || self.tensorrt_table.is_some() {
                let refusal = Error::Usage("the model is quantized already, so it has no ranges to save".into());
                return origin.blame(Err(refusal));
            }
            host.tell("warning", &"the model is quantized already, and is left as it is");
            report.was_quantized = true;
            return self.conclude(model, report, host);
        }

        let quantizer = origin.blame(Quantizer::new(model, &self.passes))?;
        if let Some(change) = quantizer.opset_change() {
            change.warnings.iter().for_each(|warning| host.tell("warning", warning));
            host.tell("hint", &format!("opset {} became {}, for scales per channel", change.from, change.to));
        }
        let scheme = quantizer.scheme(&options, self.cache.is_some() || !self.calibration.is_empty())?;
        [&self.calibration, &self.evaluation].into_iter().try_for_each(|samples| samples.check(quantizer.model()))?;
        let budget = self.budget(engine)?;

        let mut calibration = match &self.cache {
            Some(path) => quantizer.load_calibration(path)?,
            None => quantizer.new_calibration(),
        };
        (report.scheme, report.cached_runs) = (Some(scheme), calibration.runs());
        report.calibration_runs = calibration.runs() + self.calibration.len();
        let (samples, session) = (&self.calibration, &self.session(Level::Disable));
        if scheme == Scheme::Static && !samples.is_empty() {
            quantize::calibrate(&quantizer, &mut calibration, samples, engine, session, host.progress())?;
        }
        let quantized = quantizer.quantize_with(&calibration, &options, samples, session, host.progress());
        let mut quantized = match origin.blame(quantized) {
            Ok(quantized) => quantized,
            // The samples have had their run, and other options can use it.
            Err(error) => return self.save_cache.iter().try_for_each(|path| calibration.save(path)).and(Err(error)),
        };
        if let Some(budget) = &budget {
            let (within, search) = quantize::quantize_within(&quantized, budget, host.progress())?;
            report.budget = Some(search);
            let Some(within) = within else { return Ok(rejected(quantized, report)) };
            quantized = within;
        }

        self.measure(&quantizer, &quantized, engine, &mut report, host)?;
        report.describe(&quantized);
        if options.bits == Some(4) && budget.is_none() && !quantized.has_four_bits() {
            let reason = "only matrix products can, and one that is tied to a table needs a target such as ort-cpu";
            host.tell("warning", &format!("no weight has 4 bits: {reason}"));
        }
        if let (Some(loss), None) = (&report.loss, self.max_loss) {
            if loss.overall > ALARMING_LOSS {
                let advice = "--max-loss finds the layers that need more precision";
                host.tell("warning", &format!("the {} is {:.2}; {advice}", loss.measure, loss.overall));
            }
            if loss.overall.is_infinite() || (loss.measure == LossMeasure::RmsError && loss.overall >= 1.0) {
                return Ok(rejected(quantized, report));
            }
        }
        self.save_ranges(&calibration, options.method, host)?;
        tell_of_gaps(&portability_to(&quantized.model, self.passes.target), host);
        self.conclude(quantized.model, report, host)
    }

    fn options(&self) -> Result<QuantizeOptions> {
        let QuantizeFlags { scheme, bits, group_size, method, form, ref exclude } = self.flags;
        let has_ranges = self.cache.is_some() || self.save_cache.is_some() || self.tensorrt_table.is_some();
        let is_static = has_ranges || method.is_some() || form.is_some();
        let needs_blocks = bits == Some(4) || group_size.is_some();
        if is_static && (needs_blocks || scheme.is_some_and(|scheme| scheme != Scheme::Static)) {
            return Err(Error::Usage("a range method, a form, a cache and a table are for static quantization".into()));
        }
        let scheme = scheme.or(is_static.then_some(Scheme::Static));
        let suits_tensorrt =
            self.passes.target == Target::TensorRt && !needs_blocks && matches!(scheme, None | Some(Scheme::Static));
        let form = form.unwrap_or(if suits_tensorrt { QuantizedForm::TensorRt } else { QuantizedForm::Compact });
        Ok(QuantizeOptions {
            scheme,
            bits,
            group_size,
            method: method.unwrap_or_default(),
            form,
            exclude: exclude.clone(),
        })
    }

    fn engine(&self) -> Result<Engine> {
        let prefers_ort = || self.passes.target != Target::Native && Engine::Ort.require().is_ok();
        let engine = self.engine.unwrap_or_else(|| if prefers_ort() { Engine::Ort } else { Engine::Native });
        engine.require().map(|()| engine)
    }

    fn session(&self, engine_level: Level) -> SessionOptions {
        SessionOptions { threads: self.threads, engine_level, ..SessionOptions::default() }
    }

    /// Without inputs for evaluation, a quarter of the calibration's are held out for it.
    fn budget(&mut self, engine: Engine) -> Result<Option<Budget>> {
        let Some(max_loss) = self.max_loss else { return Ok(None) };
        if self.calibration.overlaps(&self.evaluation) {
            let fault = "--evaluate and --calibration share some; without --evaluate, a quarter are held out";
            return Err(Error::Usage(format!("--max-loss needs inputs that calibration does not use, but {fault}")));
        }
        if self.evaluation.is_empty() {
            if self.calibration.len() < 2 {
                let advice = "give them with --evaluate, or give --calibration two sets or more";
                return Err(Error::Usage(format!("--max-loss needs inputs that calibration does not use; {advice}")));
            }
            self.evaluation = self.calibration.take_out((self.calibration.len() / 4).clamp(1, 2 * MEASURED_SAMPLES));
        }
        let budget = Budget { max_loss, samples: self.evaluation.clone(), engine, session: self.session(Level::All) };
        budget.check().map(|()| Some(budget))
    }

    /// Runs the result as it will be run in use, with the engine's own optimizations.
    fn measure(
        &self,
        quantizer: &Quantizer,
        quantized: &Quantized,
        engine: Engine,
        report: &mut QuantizationReport,
        host: &dyn Host,
    ) -> Result<()> {
        let is_for_ort =
            matches!(self.passes.target, Target::Any | Target::OrtCpu) && report.form == QuantizedForm::Compact;
        if is_for_ort && engine == Engine::Ort {
            match quantize::runtime_layers(&quantized.model) {
                // The original may need an operator from the user's own library.
                Err(error) if quantize::runtime_layers(quantizer.model()).is_err() => {
                    host.tell("warning", &format!("the layers that run in integers were not counted: {error}"));
                }
                layers => report.runtime_layers = Some(layers?),
            }
        }
        let samples =
            if self.evaluation.is_empty() { &self.calibration.spread(MEASURED_SAMPLES) } else { &self.evaluation };
        if samples.is_empty() {
            return Ok(());
        }
        let session = &self.session(Level::All);
        let loss = quantize::quantization_loss(quantizer, quantized, samples, engine, session, host.progress())?;
        report.latency = Some(quantize::latency([quantizer.model(), &quantized.model], samples, engine, session)?);
        report.measured_on_calibration = self.calibration.overlaps(samples);
        (report.engine, report.loss) = (Some(engine), Some(loss));
        Ok(())
    }

    fn save_ranges(&self, calibration: &Calibration, method: RangeMethod, host: &dyn Host) -> Result<()> {
        self.save_cache.iter().try_for_each(|path| calibration.save(path))?;
        let Some((path, version)) = &self.tensorrt_table else { return Ok(()) };
        calibration.save_tensorrt_table(path, method, *version)?;
        if let Some(name) = calibration.names_with_colons().next() {
            let fault = format!("ONNX Runtime cuts a name such as `{name}` at its colon");
            host.tell("warning", &format!("the table is for TensorRT itself: {fault}, and needs `--form tensorrt`"));
        }
        Ok(())
    }

    fn conclude(&self, model: Model, mut report: QuantizationReport, host: &dyn Host) -> Result<Outcome> {
        if let Some(output) = &self.output {
            save(&model, output, host)?;
            report.output = Some(output.display().to_string());
        }
        Ok(Outcome { model, verdict: None, report: Box::new(report) })
    }
}

/// The end of a run whose result loses more than is allowed, or more than it keeps. Nothing is written.
fn rejected(quantized: Quantized, mut report: QuantizationReport) -> Outcome {
    report.is_rejected = true;
    Outcome { model: quantized.model, verdict: Some(Verdict::Different), report: Box::new(report) }
}
