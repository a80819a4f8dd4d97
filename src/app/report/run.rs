//! The summary of `run`.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::counted;
use super::table::Table;
use super::words::spelled_numbers;
use crate::runtimes::{Engine, Placement, Tensors};
use crate::tensor::Tensor;

/// How many of an output's first elements are shown.
const SHOWN: usize = 6;

#[derive(Serialize)]
pub(crate) struct RunReport {
    engine: Engine,
    runs: usize,
    mean_seconds: f64,
    outputs: Vec<Output>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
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
    pub(crate) fn new(engine: Engine, runs: usize, time: Duration, outputs: &Tensors) -> RunReport {
        let output = |(name, tensor): (&String, &Tensor)| Output {
            name: name.clone(),
            dtype: tensor.dtype().to_string(),
            shape: tensor.shape().to_vec(),
            type_name: tensor.type_name(),
            first: first_elements(tensor).unwrap_or_default(),
        };
        let mean_seconds = time.as_secs_f64() / runs as f64;
        RunReport { engine, runs, mean_seconds, outputs: outputs.iter().map(output).collect(), placement: None }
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
        let (runs, milliseconds) = (counted(self.runs, "run", "runs"), self.mean_seconds * 1e3);
        writeln!(f, "{table}\n{runs} on {}, {milliseconds:.3} ms each", self.engine)?;
        self.placement.iter().try_for_each(|placement| placement.fmt(f))
    }
}
