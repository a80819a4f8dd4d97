//! Timing models, levels, engines and batch sizes on equal terms.
//!
//! Every contender is prepared and warmed up first. Rounds then take the contenders in turn, so that a machine
//! that speeds up or slows down affects them all alike.

mod contest;
mod cost;
mod summary;

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::Serialize;

use self::contest::Contest;
pub use self::cost::Cost;
pub use self::summary::{Ratio, Summary};
use super::inputs::{prefer_usual_shapes, set_batch};
use crate::error::{Context, Error, Result};
use crate::exec;
use crate::inputs::{InputOptions, generate_inputs};
use crate::ir::Model;
use crate::passes::{self, Level};
use crate::runtimes::{Engine, Placement, ProviderOptions, Tensors};

/// What a benchmark times. Each model runs at every level, on every engine and at every batch size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BenchOptions {
    /// The levels to optimize to. `disable` is always timed too, as the baseline.
    pub levels: Vec<Level>,
    /// The engines. Each runs the optimized graph as it is written, unless `engine_optimizes` is set.
    pub engines: Vec<Engine>,
    /// Hands ONNX Runtime and tract the original model, and has them optimize it at the level themselves.
    pub engine_optimizes: bool,
    /// Where ONNX Runtime computes.
    pub provider: Option<ProviderOptions>,
    /// Sizes for the first axis of the inputs. If empty, the inputs are taken as they are.
    pub batches: Vec<usize>,
    /// Threads for each run.
    pub threads: NonZeroUsize,
    /// How many times each contender is measured.
    pub rounds: NonZeroUsize,
    /// How long one measurement runs, and the warm-up too. Each is at least one run.
    pub round_time: Duration,
    /// Whether to time each node as well, on the native engine.
    pub profile: bool,
    /// Inputs to use in place of generated ones.
    pub given: Option<Tensors>,
    /// How inputs are generated.
    pub generated: InputOptions,
    /// The passes to run; the level in here is ignored.
    pub passes: passes::Options,
}

impl Default for BenchOptions {
    fn default() -> BenchOptions {
        BenchOptions {
            levels: vec![Level::All],
            engines: vec![Engine::Native],
            engine_optimizes: false,
            provider: None,
            batches: Vec::new(),
            threads: NonZeroUsize::MIN,
            rounds: NonZeroUsize::MIN.saturating_add(8),
            round_time: Duration::from_millis(100),
            profile: false,
            given: None,
            generated: InputOptions::default(),
            passes: passes::Options::default(),
        }
    }
}

/// The times of one model at one level, on one engine, at one batch size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BenchRow {
    /// The model's label.
    pub model: String,
    /// The level.
    pub level: Level,
    /// The engine.
    pub engine: Engine,
    /// The threads of each run.
    pub threads: usize,
    /// The size of the first input's first axis.
    pub batch: usize,
    /// The nodes of the graph that the engine was given.
    pub nodes: usize,
    /// Seconds per run.
    #[serde(flatten)]
    pub time: Summary,
    /// Batch entries per second.
    pub throughput: f64,
    /// The time over that of the same row at level `disable`.
    pub against_disable: Option<Ratio>,
    /// The time over that of the same row for the first model.
    pub against_first_model: Option<Ratio>,
    /// Where the time goes, if that was asked for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<StepTime>,
    /// What the native engine spent over a tenth of the time on, for want of a kernel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slow_operators: Vec<exec::SlowOperator>,
    /// Which provider ran which nodes, if a provider was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
}

/// The time of one step of the native engine, which may cover several nodes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepTime {
    /// The first node that it covers.
    pub node: String,
    /// The operators that it covers.
    pub op: String,
    /// The kernel that ran.
    pub kernel: &'static str,
    /// The median, in seconds.
    pub seconds: f64,
    /// Its floating-point operations.
    pub flops: u64,
}

/// Times labelled models. `progress` is told how many measurements are done, and of how many.
pub fn bench(
    models: &[(String, Model)],
    options: &BenchOptions,
    progress: impl FnMut(usize, usize),
) -> Result<Vec<BenchRow>> {
    check_options(options)?;
    let feeds: Vec<Vec<Tensors>> =
        models.iter().map(|(label, model)| feeds_for(model, options).context(|| label)).collect::<Result<_>>()?;
    if let Some(provider) = &options.provider {
        for ((label, model), feeds) in models.iter().zip(&feeds) {
            provider.check(model, feeds).context(|| label)?;
        }
    }
    let mut contest = Contest::prepare(models, &feeds, options)?;
    contest.run(progress)?;
    contest.rows()
}

fn check_options(options: &BenchOptions) -> Result<()> {
    options.engines.iter().try_for_each(|engine| engine.require())?;
    let mistake = if options.given.is_some() && !options.batches.is_empty() {
        "given inputs have a batch size of their own"
    } else if options.profile && !options.engines.contains(&Engine::Native) {
        "only the native engine can be profiled"
    } else {
        return Ok(());
    };
    Err(Error::Usage(mistake.into()))
}

fn feeds_for(model: &Model, options: &BenchOptions) -> Result<Vec<Tensors>> {
    if let Some(given) = &options.given {
        exec::check_feed(model, given)?;
        return Ok(vec![given.clone()]);
    }
    let mut generated = options.generated.clone();
    options.provider.iter().try_for_each(|provider| prefer_usual_shapes(&mut generated, model, provider))?;
    if options.batches.is_empty() {
        return Ok(vec![generate_inputs(model, &generated)?]);
    }
    let at_batch = |&batch: &usize| {
        let mut generated = generated.clone();
        set_batch(&mut generated, model, batch)?;
        generate_inputs(model, &generated)
    };
    options.batches.iter().map(at_batch).collect()
}
