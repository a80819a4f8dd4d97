//! Timing models, levels, engines and batch sizes on equal terms.
//!
//! Every contender is prepared and warmed up first. Rounds then take the contenders in turn, so that a machine
//! that speeds up or slows down affects them all alike.

mod summary;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use serde::Serialize;

pub use self::summary::{Ratio, Summary};
use super::inputs::{batch_of, prefer_usual_shapes, set_batch};
use super::{
    Census, Engine, InputOptions, Placement, ProviderOptions, Session, SessionOptions, Tensors, generate_inputs,
};
use crate::error::{Context, Error, Result};
use crate::exec;
use crate::ir::Model;
use crate::passes::{self, Level};

/// What [`bench()`] times. Each model runs at every level, on every engine and at every batch size.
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

/// A prepared model. One session serves all its batch sizes, as it would in use.
struct Contender {
    model: usize,
    level: Level,
    engine: Engine,
    graph: Model,
    session: Box<dyn Session>,
}

/// A contender at one batch size.
struct Entry {
    contender: usize,
    feed: usize,
    repeats: NonZeroUsize,
    seconds: Vec<f64>,
}

/// Times labelled models. `progress` is told how many measurements are done, and of how many.
pub fn bench(
    models: &[(String, Model)],
    options: &BenchOptions,
    mut progress: impl FnMut(usize, usize),
) -> Result<Vec<BenchRow>> {
    check_options(options)?;
    let feeds: Vec<Vec<Tensors>> =
        models.iter().map(|(label, model)| feeds_for(model, options).context(|| label)).collect::<Result<_>>()?;
    if let Some(provider) = &options.provider {
        for ((label, model), feeds) in models.iter().zip(&feeds) {
            provider.check(model, feeds).context(|| label)?;
        }
    }
    let mut contenders = prepare(models, options)?;
    let mut entries = Vec::new();
    for (index, contender) in contenders.iter_mut().enumerate() {
        for (feed, inputs) in feeds[contender.model].iter().enumerate() {
            let repeats = warm_up(&mut *contender.session, inputs, options.round_time)
                .context(|| format!("{} at level {}", models[contender.model].0, contender.level))?;
            entries.push(Entry { contender: index, feed, repeats, seconds: Vec::new() });
        }
    }
    let (count, total) = (entries.len(), entries.len() * options.rounds.get());
    for done in 0..total {
        let entry = &mut entries[done % count];
        let contender = &mut contenders[entry.contender];
        let inputs = &feeds[contender.model][entry.feed];
        // The contender before has evicted this one's weights and, at another batch size, its buffers.
        contender.session.run(inputs)?;
        entry.seconds.push(time(&mut *contender.session, inputs, entry.repeats)?);
        progress(done + 1, total);
    }

    let summary = |entry: &Entry| Summary::of(entry.seconds.clone());
    let row = |entry: &Entry| {
        let Contender { model, level, engine, ref graph, .. } = contenders[entry.contender];
        let (inputs, time) = (&feeds[model][entry.feed], summary(entry));
        let against = |model, level| {
            let is_it = |other: &Contender| (other.model, other.level, other.engine) == (model, level, engine);
            let other = entries.iter().find(|other| other.feed == entry.feed && is_it(&contenders[other.contender]))?;
            (other.contender != entry.contender).then(|| time.over(summary(other)))
        };
        let batch = batch_of(inputs);
        let is_profiled = options.profile && engine == Engine::Native && options.levels.contains(&level);
        Ok(BenchRow {
            model: models[model].0.clone(),
            level,
            engine,
            threads: if engine == Engine::Tract { 1 } else { options.threads.get() },
            batch,
            nodes: Census::of(graph).nodes,
            time,
            throughput: batch as f64 / time.median_seconds,
            against_disable: against(model, Level::Disable),
            against_first_model: against(0, level).filter(|_| batch_of(&feeds[0][entry.feed]) == batch),
            profile: if is_profiled { profile(graph, level, inputs, options)? } else { Vec::new() },
            placement: contenders[entry.contender].session.placement().cloned(),
        })
    };
    entries.iter().map(row).collect()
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

fn prepare(models: &[(String, Model)], options: &BenchOptions) -> Result<Vec<Contender>> {
    let levels = Level::ALL.into_iter().filter(|level| *level == Level::Disable || options.levels.contains(level));
    let mut contenders = Vec::new();
    for (model, (label, original)) in models.iter().enumerate() {
        for (&engine, level) in options.engines.iter().flat_map(|engine| levels.clone().map(move |l| (engine, l))) {
            let place = || format!("{label} at level {level}");
            let mut graph = original.clone();
            let mut settings = SessionOptions { threads: Some(options.threads.get()), ..SessionOptions::default() };
            settings.provider = options.provider.clone().filter(|_| engine == Engine::Ort);
            if options.engine_optimizes && engine != Engine::Native {
                settings.engine_level = level;
            } else {
                let passes = passes::Options { level, ..options.passes.clone() };
                let provider = settings.provider.as_ref().map(|options| options.provider).unwrap_or_default();
                passes::optimize(&mut graph, &provider.suit(engine.suit(passes), original)).context(place)?;
            }
            let session: Box<dyn Session> = match engine {
                Engine::Native => Box::new(native_plan(&graph, level, options).context(place)?),
                _ => engine.load(&graph, &settings).context(place)?,
            };
            contenders.push(Contender { model, level, engine, graph, session });
        }
    }
    Ok(contenders)
}

/// The engine's own fusions belong to the fusing levels. Below them they would hide what the passes buy.
fn native_plan(graph: &Model, level: Level, options: &BenchOptions) -> Result<exec::Plan> {
    exec::Plan::new(
        graph,
        &exec::Options::default().with_threads(options.threads.get()).with_fuse(level >= Level::Extended),
    )
}

/// Runs for about `duration`, and returns how many runs fill it.
fn warm_up(session: &mut dyn Session, inputs: &Tensors, duration: Duration) -> Result<NonZeroUsize> {
    session.run(inputs)?;
    let mut repeats = NonZeroUsize::MIN;
    loop {
        let fitting = (duration.as_secs_f64() / time(session, inputs, repeats)?.max(1e-9)) as usize;
        if fitting <= 2 * repeats.get() {
            return Ok(NonZeroUsize::new(fitting).unwrap_or(NonZeroUsize::MIN));
        }
        repeats = repeats.saturating_add(fitting / 2);
    }
}

/// Seconds per run.
fn time(session: &mut dyn Session, inputs: &Tensors, repeats: NonZeroUsize) -> Result<f64> {
    let start = Instant::now();
    session.repeat(inputs, repeats)?;
    Ok(start.elapsed().as_secs_f64() / repeats.get() as f64)
}

fn profile(graph: &Model, level: Level, inputs: &Tensors, options: &BenchOptions) -> Result<Vec<StepTime>> {
    let plan = native_plan(graph, level, options)?;
    let mut session = plan.session();
    inputs.iter().try_for_each(|(name, tensor)| session.set_input(name, tensor))?;
    session.run()?;
    let runs: Vec<Vec<exec::Timing>> = (0..options.rounds.get()).map(|_| session.profile()).collect::<Result<_>>()?;
    let step = |(index, first): (usize, &exec::Timing)| {
        let seconds = runs.iter().filter_map(|run| Some(run.get(index)?.time.as_secs_f64())).collect();
        let (node, op) = (first.label.clone(), first.op.clone());
        StepTime { node, op, kernel: first.kernel, seconds: Summary::of(seconds).median_seconds, flops: first.flops }
    };
    Ok(runs[0].iter().enumerate().map(step).collect())
}
