//! The summary of `quantize`.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use super::table::{Table, write_list};
use super::{byte_size, counted, magnitude, operator_list, write_line};
use crate::ir::Model;
use crate::quantize::{BudgetSearch, Latency, QuantizationLoss, QuantizeOptions, Quantized, QuantizedForm};
use crate::quantize::{RangeMethod, RuntimeLayers, Scheme, SkippedLayer};
use crate::runtimes::Engine;

/// The text lists this many of the outputs, and of the layers that lose most. JSON has them all.
const LISTED: usize = 10;

#[derive(Serialize)]
pub(crate) struct QuantizationReport {
    /// Absent if nothing was written.
    pub output: Option<String>,
    /// Whether the model was left as it is, because it was quantized before.
    pub was_quantized: bool,
    #[serde(skip)]
    pub is_rejected: bool,
    pub scheme: Option<Scheme>,
    pub form: QuantizedForm,
    method: RangeMethod,
    /// Absent if nothing had to be run.
    pub engine: Option<Engine>,
    pub calibration_runs: usize,
    pub cached_runs: usize,
    quantized_layers: usize,
    precisions: IndexMap<&'static str, usize>,
    skipped_layers: Vec<SkippedLayer>,
    pub runtime_layers: Option<RuntimeLayers>,
    pub budget: Option<BudgetSearch>,
    weight_bytes_before: usize,
    weight_bytes_after: usize,
    pub latency: Option<Latency>,
    pub measured_on_calibration: bool,
    pub loss: Option<QuantizationLoss>,
}

/// What a limit on the loss did to a conversion to float16.
#[derive(Serialize)]
pub(crate) struct HalfBudgetReport {
    #[serde(flatten)]
    pub search: BudgetSearch,
    pub engine: Engine,
    pub weight_bytes_before: usize,
    /// This and the latency are absent if the limit cannot be kept.
    pub weight_bytes_after: Option<usize>,
    pub latency: Option<Latency>,
}

impl fmt::Display for HalfBudgetReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_budget(f, &self.search)?;
        let (Some(latency), Some(after)) = (&self.latency, self.weight_bytes_after) else { return Ok(()) };
        write_latency(f, latency, self.engine)?;
        let [before, after] = [self.weight_bytes_before, after].map(|bytes| byte_size(bytes as u64));
        writeln!(f, "The weights went from {before} to {after}")
    }
}

impl fmt::Display for QuantizationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.was_quantized {
            writeln!(f, "The model is quantized already")?;
            return self.output.iter().try_for_each(|path| write_line!(f, "Wrote {path}, unchanged"));
        }
        self.write_samples(f)?;
        if let Some(search) = self.budget.as_ref().filter(|search| !search.is_met) {
            write_budget(f, search)?;
            return writeln!(f, "Nothing was written.");
        }
        self.write_layers(f)?;
        self.loss.iter().try_for_each(|loss| self.write_loss(f, loss))?;
        writeln!(f)?;
        self.budget.iter().try_for_each(|search| write_budget(f, search))?;
        match &self.loss {
            Some(loss) => writeln!(f, "The loss is {} ({})", magnitude(loss.overall), loss.measure)?,
            None => writeln!(f, "The loss and the time were not measured; give inputs with --evaluate")?,
        }
        self.latency.iter().zip(self.engine).try_for_each(|(latency, engine)| write_latency(f, latency, engine))?;
        let [before, after] = [self.weight_bytes_before, self.weight_bytes_after].map(|bytes| byte_size(bytes as u64));
        match &self.output {
            Some(path) => write_line!(f, "Wrote {path}; the weights went from {before} to {after}"),
            None if self.is_rejected => {
                writeln!(f, "Nothing was written, because the error is as large as the output.")
            }
            None => writeln!(f, "The weights went from {before} to {after}"),
        }
    }
}

fn write_latency(f: &mut fmt::Formatter<'_>, latency: &Latency, engine: Engine) -> fmt::Result {
    let Latency { before_ms, after_ms, per_token } = latency;
    let (run, share) = (if *per_token { "One token" } else { "A run" }, after_ms / before_ms);
    writeln!(f, "{run} on {engine} went from {before_ms:.3} ms to {after_ms:.3} ms, or {share:.2} of the time")
}

fn write_budget(f: &mut fmt::Formatter<'_>, search: &BudgetSearch) -> fmt::Result {
    let (limit, loss) = (search.max_loss, magnitude(search.loss));
    let tried =
        format!("{} on {} of inputs", counted(search.trials, "mix", "mixes"), counted(search.runs, "set", "sets"));
    if !search.is_met {
        return writeln!(
            f,
            "Only float32 keeps the {} within {limit}; the least of {tried} was {loss}",
            search.measure
        );
    }
    writeln!(f, "The limit of {limit} holds at {loss}, after trying {tried}")?;
    let mut raised = Table::new(["layer", "raised to", "loss by itself"]);
    for layer in search.raised.iter().take(LISTED) {
        raised.row([layer.layer.clone(), layer.precision.clone(), magnitude(layer.loss_alone)]);
    }
    match search.raised.len() {
        0 => Ok(()),
        count => writeln!(
            f,
            "It needs more precision in {}, of which these lose most\n{raised}",
            counted(count, "layer", "layers")
        ),
    }
}

impl QuantizationReport {
    /// The report on a model to which nothing has been done yet.
    pub fn new(model: &Model, options: &QuantizeOptions) -> QuantizationReport {
        QuantizationReport {
            output: None,
            was_quantized: false,
            is_rejected: false,
            scheme: None,
            form: options.form,
            method: options.method,
            engine: None,
            calibration_runs: 0,
            cached_runs: 0,
            quantized_layers: 0,
            precisions: IndexMap::new(),
            skipped_layers: Vec::new(),
            runtime_layers: None,
            budget: None,
            weight_bytes_before: model.weight_bytes(),
            weight_bytes_after: model.weight_bytes(),
            latency: None,
            measured_on_calibration: false,
            loss: None,
        }
    }

    pub fn describe(&mut self, result: &Quantized) {
        (self.quantized_layers, self.precisions) = (result.layer_count(), result.precisions());
        (self.skipped_layers, self.weight_bytes_after) = (result.skipped.clone(), result.model.weight_bytes());
    }

    fn write_samples(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sets = counted(self.calibration_runs, "set", "sets");
        let method = match self.method {
            _ if self.calibration_runs == 0 => return writeln!(f, "Used no inputs; with --calibration less is lost"),
            _ if self.scheme != Some(Scheme::Static) => String::new(),
            RangeMethod::MinMax => " by min-max".into(),
            RangeMethod::Percentile(percent) => format!(" by percentile {percent}"),
            RangeMethod::Entropy => " by entropy".into(),
            RangeMethod::Mse => " by least squared error".into(),
        };
        let cached = if self.cached_runs > 0 { format!(", {} from the cache", self.cached_runs) } else { "".into() };
        writeln!(f, "Calibrated{method} on {sets} of inputs{cached}")
    }

    fn write_layers(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers = counted(self.quantized_layers + self.skipped_layers.len(), "layer", "layers");
        let form = if self.form == QuantizedForm::TensorRt { ", in TensorRT's form" } else { "" };
        let precisions: Vec<_> = self.precisions.iter().map(|(name, count)| format!("{count} to {name}")).collect();
        writeln!(f, "Quantized {} of {layers}{form}: {}", self.quantized_layers, precisions.join(", "))?;
        let mut by_reason = IndexMap::<&str, Vec<String>>::new();
        for skipped in &self.skipped_layers {
            by_reason.entry(&skipped.reason).or_default().push(skipped.layer.clone());
        }
        for (reason, layers) in by_reason {
            write_line!(f, "Left as it was, because {reason}:")?;
            write_list(f, " ", &layers)?;
        }
        let found = self.runtime_layers.iter().flat_map(|of| [(&of.integer, "integers"), (&of.float, "float32")]);
        for (counts, precision) in found {
            let layers = counted(counts.values().sum(), "layer", "layers");
            let colon = if counts.is_empty() { "" } else { ": " };
            write_line!(f, "ONNX Runtime runs {layers} in {precision}{colon}{}", operator_list(counts).join(", "))?;
        }
        Ok(())
    }

    fn write_loss(&self, f: &mut fmt::Formatter<'_>, loss: &QuantizationLoss) -> fmt::Result {
        let mut outputs = Table::new(["output", "peak error", "rms error", "top-1 agreement"]);
        for output in loss.outputs.iter().take(LISTED) {
            let [peak, rms] = [output.peak_error, output.rms_error].map(|error| error.map_or("-".into(), magnitude));
            let agreement = match (output.same_choices, output.choices) {
                (_, 0) => "-".into(),
                (same, all) => format!("{:.1}% ({same} of {all})", 100.0 * same as f64 / all as f64),
            };
            outputs.row([output.name.clone(), peak, rms, agreement]);
        }
        let inputs = match self.measured_on_calibration {
            true => "the calibration inputs, which flatters; give others with --evaluate".into(),
            false => format!("{} of inputs", counted(loss.runs, "set", "sets")),
        };
        let part = if loss.outputs.len() > LISTED { format!(" of the first {LISTED} outputs") } else { String::new() };
        writeln!(f, "\nError{part} on {inputs}\n{outputs}")?;
        let mut layers = Table::new(["layer", "operator", "rms error"]);
        for layer in loss.layers.iter().take(LISTED) {
            layers.row([layer.layer.clone(), layer.operator.clone(), magnitude(layer.rms_error)]);
        }
        write!(f, "The layers that lose most by themselves; --exclude keeps one in float32\n{layers}")
    }
}
