//! Results as text for people and as JSON for programs.

mod bench;
mod diff;
mod explain;
mod golden;
mod inspection;
mod levels;
mod optimization;
mod page;
mod passes;
mod placement;
mod portability;
mod quantization;
mod run;
mod table;
mod verification;
mod words;

use std::fmt::Display;

use serde::Serialize;

pub(crate) use bench::BenchReport;
pub(crate) use diff::DiffReport;
pub(crate) use explain::{Explanation, Question, Run};
pub(crate) use golden::GoldenReport;
pub(crate) use inspection::InspectionReport;
pub(crate) use levels::LevelsReport;
pub(crate) use optimization::OptimizationReport;
pub(crate) use page::{Format, Page, PageReport, WrittenFile};
pub(crate) use passes::{PassesReport, with_catalogue};
pub(crate) use portability::RepairReport;
pub(crate) use quantization::QuantizationReport;
pub(crate) use run::RunReport;

use crate::check::OpCounts;
use crate::error::{Result, invalid};

/// Rises when a field of the JSON output is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

/// Renders a report in either form. In JSON, a number that is not finite is `null`.
pub(crate) fn render(report: &(impl Display + Serialize), json: bool) -> Result<String> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u32,
        #[serde(flatten)]
        report: &'a T,
    }
    if !json {
        return Ok(report.to_string());
    }
    let text = serde_json::to_string_pretty(&Versioned { version: JSON_VERSION, report });
    Ok(text.map_err(|error| invalid!("the report cannot be written as JSON: {error}"))? + "\n")
}

/// Lists operators, the most frequent first, as in `Add x2, Relu`.
fn operator_list(counts: &OpCounts) -> Vec<String> {
    let mut sorted: Vec<_> = counts.iter().collect();
    sorted.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    sorted
        .into_iter()
        .map(|(name, &count)| if count == 1 { name.clone() } else { format!("{name} x{count}") })
        .collect()
}

fn byte_size(bytes: u64) -> String {
    const UNITS: [&str; 4] = ["B", "KiB", "MiB", "GiB"];
    match (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1) {
        0 => format!("{bytes} B"),
        unit => format!("{:.1} {}", bytes as f64 / f64::from(1 << (10 * unit)), UNITS[unit]),
    }
}

/// A difference or tolerance, to two digits.
fn magnitude(value: f64) -> String {
    if value == 0.0 { "0".into() } else { format!("{value:.1e}") }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
