//! The summary of `run`.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::counted;
use super::table::{Table, write_list};
use super::words::spelled_numbers;
use crate::bench::Summary;
use crate::exec::SlowOperator;
use crate::runtimes::{Engine, Placement, TimedRuns};
use crate::tensor::Tensor;

/// How many of an output's first elements are shown.
const SHOWN: usize = 6;

#[derive(Serialize)]
pub(crate) struct RunReport {
    engine: Engine,
    runs: usize,
    /// The first run, which for a decoder is the prompt.
    first_seconds: f64,
    /// These two are of the other runs, if there are any.
    median_seconds: f64,
    mean_seconds: f64,
    slow_operators: Vec<SlowOperator>,
    #[serde(skip)]
    decodes: bool,
    outputs: Vec<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    placement: Option<Placement>,
}

#[derive(Serialize)]
struct Output {
    name: String,
    dtype: String,
    shape: Vec<usize>,
    #[serde(skip)]
    type_name: String,
    /// The first few elements, as text.
    first: Vec<String>,
}

impl RunReport {
    pub(crate) fn new(engine: Engine, runs: TimedRuns, decodes: bool, placement: Option<Placement>) -> RunReport {
        let output = |(name, tensor): (&String, &Tensor)| Output {
            name: name.clone(),
            dtype: tensor.dtype().to_string(),
            shape: tensor.shape().to_vec(),
            type_name: tensor.type_name(),
            first: first_elements(tensor).unwrap_or_default(),
        };
        let TimedRuns { outputs, first, later, slow_operators } = runs;
        let warm: Vec<f64> =
            later.iter().chain(later.is_empty().then_some(&first)).map(Duration::as_secs_f64).collect();
        RunReport {
            engine,
            runs: 1 + later.len(),
            first_seconds: first.as_secs_f64(),
            mean_seconds: (first + later.iter().sum::<Duration>()).as_secs_f64() / (1 + later.len()) as f64,
            median_seconds: Summary::of(warm).median_seconds,
            slow_operators,
            decodes,
            outputs: outputs.iter().map(output).collect(),
            placement,
        }
    }
}

fn first_elements(tensor: &Tensor) -> Option<Vec<String>> {
    let count = tensor.len().min(SHOWN);
    if let Some(strings) = tensor.strings() {
        return Some(strings[..count].iter().map(|string| format!("{:?}", String::from_utf8_lossy(string))).collect());
    }
    let bytes = tensor.bytes().slice(..count * tensor.dtype().size()?);
    spelled_numbers(&Tensor::from_bytes(tensor.dtype(), &[count], bytes).ok()?)
}

impl fmt::Display for RunReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new(["output", "type", "elements"]);
        for Output { name, shape, first, type_name, .. } in &self.outputs {
            let more = if shape.iter().product::<usize>() > first.len() { " ..." } else { "" };
            table.row([name.clone(), type_name.clone(), first.join(" ") + more]);
        }
        let (first, median) = (self.first_seconds * 1e3, self.median_seconds * 1e3);
        let runs = if self.decodes { counted(self.runs, "token", "tokens") } else { counted(self.runs, "run", "runs") };
        write!(f, "{table}\n{runs} on {}, {first:.3} ms", self.engine)?;
        match (self.runs, self.decodes) {
            (1, _) => writeln!(f)?,
            (_, true) => writeln!(f, " for the prompt and the first, then a median of {median:.3} ms")?,
            (_, false) => writeln!(f, " for the first, then a median of {median:.3} ms")?,
        }
        write_slow_operators(f, &self.slow_operators)?;
        self.placement.iter().try_for_each(|placement| placement.fmt(f))
    }
}

/// Names what the native engine has no kernel for, if that took much of the time.
pub(super) fn write_slow_operators(f: &mut fmt::Formatter<'_>, slow: &[SlowOperator]) -> fmt::Result {
    let shares: Vec<_> =
        slow.iter().map(|SlowOperator { op, share }| format!("{op} ({:.0}% of the time)", 100.0 * share)).collect();
    if shares.is_empty() { Ok(()) } else { write_list(f, "On the slow reference evaluator:", &shares) }
}
