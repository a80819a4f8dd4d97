//! The summary of `quantize`.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;

use super::table::{Table, write_list};
use super::{byte_size, counted, magnitude, write_line};
use crate::quantize::QuantizationLoss;
use crate::quantize::{QuantizedForm, RangeMethod, SkippedLayer};
use crate::runtimes::Engine;

/// The text lists this many of the layers that lose most. JSON has them all.
const WORST: usize = 10;

#[derive(Serialize)]
pub(crate) struct QuantizationReport {
    pub output: Option<String>,
    pub form: QuantizedForm,
    pub method: RangeMethod,
    /// Absent if nothing had to be run.
    pub engine: Option<Engine>,
    pub calibration_runs: usize,
    pub cached_runs: usize,
    pub quantized_layers: usize,
    pub skipped_layers: Vec<SkippedLayer>,
    pub weight_bytes_before: usize,
    pub weight_bytes_after: usize,
    pub measured_on_calibration: bool,
    pub loss: Option<QuantizationLoss>,
}

impl fmt::Display for QuantizationReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let method = match self.method {
            RangeMethod::MinMax => "min-max".into(),
            RangeMethod::Percentile(percent) => format!("percentile {percent}"),
            RangeMethod::Entropy => "entropy".into(),
        };
        let cached = if self.cached_runs > 0 { format!(", {} from the cache", self.cached_runs) } else { "".into() };
        writeln!(f, "Calibrated by {method} on {} of inputs{cached}", counted(self.calibration_runs, "set", "sets"))?;
        self.engine.iter().try_for_each(|engine| writeln!(f, "Ran on {engine}"))?;
        let layers = counted(self.quantized_layers + self.skipped_layers.len(), "layer", "layers");
        let form = if self.form == QuantizedForm::TensorRt { ", in TensorRT's form" } else { "" };
        writeln!(f, "Quantized {} of {layers}{form}", self.quantized_layers)?;
        let mut by_reason = IndexMap::<&str, Vec<String>>::new();
        for skipped in &self.skipped_layers {
            by_reason.entry(&skipped.reason).or_default().push(skipped.layer.clone());
        }
        for (reason, layers) in by_reason {
            write_line!(f, "Left as it was, because {reason}:")?;
            write_list(f, " ", &layers)?;
        }
        match &self.loss {
            Some(loss) => self.write_loss(f, loss)?,
            None => writeln!(f, "The error was not measured; give inputs with --evaluate")?,
        }
        let [before, after] = [self.weight_bytes_before, self.weight_bytes_after].map(|bytes| byte_size(bytes as u64));
        match &self.output {
            Some(path) => writeln!(f, "\nWrote {path}; the weights went from {before} to {after}"),
            None => writeln!(f, "\nThe weights went from {before} to {after}"),
        }
    }
}

impl QuantizationReport {
    fn write_loss(&self, f: &mut fmt::Formatter<'_>, loss: &QuantizationLoss) -> fmt::Result {
        let mut outputs = Table::new(["output", "peak error", "rms error", "top-1 agreement"]);
        for output in &loss.outputs {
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
        writeln!(f, "\nError on {inputs}\n{outputs}")?;
        let mut layers = Table::new(["layer", "operator", "rms error"]);
        for layer in loss.layers.iter().take(WORST) {
            layers.row([layer.layer.clone(), layer.operator.clone(), magnitude(layer.rms_error)]);
        }
        write!(f, "The layers that lose most by themselves; --exclude keeps one in float32\n{layers}")
    }
}
