//! `optimize --fp16 --max-loss`: finding the nodes that must stay in float32.

use super::Host;
use crate::app::report::HalfBudgetReport;
use crate::check::VerifyOptions;
use crate::convert::{self, HalfOptions};
use crate::error::{Error, Result};
use crate::inputs::Samples;
use crate::ir::Model;
use crate::passes;
use crate::quantize::{Budget, half_within, latency};
use crate::runtimes::Engine;

/// Adds those nodes to `half`, if the limit can be kept. The inputs and the engine are those of `comparing`.
pub(super) fn keep_within(
    model: &Model,
    passes: &passes::Options,
    half: &mut HalfOptions,
    max_loss: f64,
    comparing: VerifyOptions,
    host: &dyn Host,
) -> Result<HalfBudgetReport> {
    if comparing.given.is_empty() {
        return Err(Error::Usage("--max-loss needs real inputs to measure on; give them with --inputs".into()));
    }
    let mut samples = Samples::default();
    comparing.given.into_iter().for_each(|inputs| samples.add(inputs));
    let engine = comparing.engine.unwrap_or_else(|| Engine::Ort.require().map_or(Engine::Native, |()| Engine::Ort));
    let mut budget = Budget::new(max_loss, samples, engine);
    budget.session.threads = comparing.threads;

    let (within, search) = half_within(model, passes, half, &budget, host.progress())?;
    let weight_bytes_before = model.weight_bytes();
    let mut report = HalfBudgetReport { search, engine, latency: None, weight_bytes_before, weight_bytes_after: None };
    let Some(within) = within else { return Ok(report) };
    *half = within;
    let mut converted = model.clone();
    convert::optimize_to_half(&mut converted, &passes::Options { prove: false, ..passes.clone() }, half)?;
    let models = [model, &convert::with_interface_of(model, &converted)?];
    report.latency = Some(latency(models, &budget.samples, engine, &budget.session)?);
    report.weight_bytes_after = Some(converted.weight_bytes());
    Ok(report)
}
