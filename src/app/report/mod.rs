//! Results as text for people and as JSON for programs.

mod bench;
mod diff;
mod explain;
mod golden;
mod inspection;
mod levels;
mod merge;
mod optimization;
mod page;
mod passes;
mod placement;
mod plan;
mod portability;
mod proof;
mod quantization;
mod run;
mod table;
mod tuning;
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
pub(crate) use merge::MergeReport;
pub(crate) use optimization::OptimizationReport;
pub(crate) use page::{Format, Page, PageReport, WrittenFile};
pub(crate) use passes::{PassesReport, with_catalogue};
pub(crate) use portability::RepairReport;
pub(crate) use quantization::{HalfBudgetReport, QuantizationReport};
pub(crate) use run::RunReport;

use self::table::write_line;
use self::words::{byte_size, counted, magnitude, operator_list};
use crate::error::{Result, invalid};
use crate::support::printable;

/// Rises when a field of the JSON output is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

/// Renders a report in either form. In JSON, a number that is not finite is `null`.
///
/// Nothing in the result acts on a terminal. Only a report can tell its own line breaks from those in a name, so it
/// writes names in a table, in a list, or with `write_line!`.
pub(crate) fn render(report: &(impl Display + Serialize), json: bool) -> Result<String> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        version: u32,
        #[serde(flatten)]
        report: &'a T,
    }
    if !json {
        return Ok(printable::lines(&report.to_string()));
    }
    let text = serde_json::to_string_pretty(&Versioned { version: JSON_VERSION, report });
    Ok(printable::json(&text.map_err(|error| invalid!("the report cannot be written as JSON: {error}"))?) + "\n")
}
