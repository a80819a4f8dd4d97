//! The tables of `bench`.

use std::fmt;

use serde::Serialize;

use super::run::write_slow_operators;
use super::table::Table;
use crate::bench::{BenchOptions, BenchRow, Ratio, StepTime};

/// A profile lists this many of the slowest steps. JSON has them all.
const SLOWEST: usize = 20;

#[derive(Serialize)]
pub(crate) struct BenchReport {
    rounds: usize,
    engine_optimizes: bool,
    rows: Vec<BenchRow>,
}

impl BenchReport {
    pub(crate) fn new(rows: Vec<BenchRow>, options: &BenchOptions) -> BenchReport {
        BenchReport { rounds: options.rounds.get(), engine_optimizes: options.engine_optimizes, rows }
    }
}

fn ratio(ratio: Option<Ratio>) -> String {
    match ratio {
        Some(Ratio { ratio, within_noise: true, .. }) => format!("x{ratio:.2} (within noise)"),
        Some(Ratio { ratio, .. }) => format!("x{ratio:.2}"),
        None => "-".into(),
    }
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.*}", if seconds < 1e-4 { 4 } else { 3 }, seconds * 1e3)
}

impl fmt::Display for BenchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = ["engine", "level", "threads", "batch", "nodes", "ms", "spread %", "per second", "to disable"];
        for rows in self.rows.chunk_by(|a, b| a.model == b.model) {
            let compares = rows.iter().any(|row| row.against_first_model.is_some());
            let mut table = Table::new(headings.into_iter().chain(compares.then_some("to first model")));
            for row in rows {
                let mut cells = vec![
                    row.engine.name().to_owned(),
                    row.level.to_string(),
                    row.threads.to_string(),
                    row.batch.to_string(),
                    row.nodes.to_string(),
                    milliseconds(row.time.median_seconds),
                    format!("{:.1}", 100.0 * row.time.spread),
                    format!("{:.1}", row.throughput),
                    ratio(row.against_disable),
                ];
                cells.extend(compares.then(|| ratio(row.against_first_model)));
                table.row(cells);
            }
            writeln!(f, "{}\n{table}", rows[0].model)?;
            // The rows of one session differ only in their batch size.
            for rows in rows.chunk_by(|a, b| (a.engine, a.level) == (b.engine, b.level)) {
                if let Some(placement) = &rows[0].placement {
                    writeln!(f, "At level {}:\n{placement}", rows[0].level)?;
                }
                if let Some(row) = rows.iter().rfind(|row| !row.slow_operators.is_empty()) {
                    writeln!(f, "At level {}, batch {}:", row.level, row.batch)?;
                    write_slow_operators(f, &row.slow_operators)?;
                }
            }
        }
        let optimizer = if self.engine_optimizes { "; ort and tract optimized the model themselves" } else { "" };
        writeln!(f, "Medians of {} interleaved rounds{optimizer}. A ratio below 1 is faster.", self.rounds)?;
        self.rows.iter().filter(|row| !row.profile.is_empty()).try_for_each(|row| write_profile(f, row))
    }
}

fn write_profile(f: &mut fmt::Formatter<'_>, row: &BenchRow) -> fmt::Result {
    let total: f64 = row.profile.iter().map(|step| step.seconds).sum();
    let mut steps: Vec<&StepTime> = row.profile.iter().collect();
    steps.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut table = Table::new(["node", "operators", "kernel", "ms", "%", "GFLOP/s"]);
    let mut add = |labels: [&str; 3], steps: &[&StepTime]| {
        let seconds: f64 = steps.iter().map(|step| step.seconds).sum();
        let flops: u64 = steps.iter().map(|step| step.flops).sum();
        let rate = if flops == 0 { "-".into() } else { format!("{:.1}", flops as f64 / seconds / 1e9) };
        let figures = [milliseconds(seconds), format!("{:.1}", 100.0 * seconds / total), rate];
        table.row([labels.map(str::to_owned), figures].concat());
    };
    let (slowest, rest) = steps.split_at(steps.len().min(SLOWEST));
    slowest.iter().for_each(|&step| add([&step.node, &step.op, step.kernel], &[step]));
    if !rest.is_empty() {
        add([&format!("{} more", rest.len()), "", ""], rest);
    }
    add(["in all", "", ""], &steps);
    write!(f, "\n{} at level {}, batch {}\n{table}", row.model, row.level, row.batch)
}
