//! Preparing the contenders, timing them in turns, and comparing their times.

use std::num::NonZeroUsize;
use std::time::Duration;

use super::{BenchOptions, BenchRow, StepTime, Summary};
use crate::error::{Context, Result};
use crate::exec;
use crate::inputs::batch_of;
use crate::ir::Model;
use crate::ir::census::Census;
use crate::passes::{self, Level};
use crate::runtimes::memory::check_largest_tensor;
use crate::runtimes::{Engine, Session, SessionOptions, Tensors};

pub(super) struct Contest<'a> {
    models: &'a [(String, Model)],
    /// For each model, its inputs at each batch size.
    feeds: &'a [Vec<Tensors>],
    options: &'a BenchOptions,
    contenders: Vec<Contender>,
    entries: Vec<Entry>,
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
    slow_operators: Vec<exec::SlowOperator>,
}

impl<'a> Contest<'a> {
    /// Loads every contender, and warms it up at each batch size.
    pub fn prepare(
        models: &'a [(String, Model)],
        feeds: &'a [Vec<Tensors>],
        options: &'a BenchOptions,
    ) -> Result<Self> {
        let (mut contenders, mut entries) = (load_contenders(models, options)?, Vec::new());
        for (index, contender) in contenders.iter_mut().enumerate() {
            for (feed, inputs) in feeds[contender.model].iter().enumerate() {
                let repeats = warm_up(&mut *contender.session, inputs, options.round_time)
                    .context(|| format!("{} at level {}", models[contender.model].0, contender.level))?;
                let slow_operators = match contender.engine {
                    Engine::Native => {
                        contender.session.time_each(inputs, NonZeroUsize::MIN.saturating_add(1))?.slow_operators
                    }
                    _ => Vec::new(),
                };
                entries.push(Entry { contender: index, feed, repeats, seconds: Vec::new(), slow_operators });
            }
        }
        Ok(Contest { models, feeds, options, contenders, entries })
    }

    /// Measures each entry once in each round.
    pub fn run(&mut self, mut progress: impl FnMut(usize, usize)) -> Result<()> {
        let (count, total) = (self.entries.len(), self.entries.len() * self.options.rounds.get());
        for done in 0..total {
            let entry = &mut self.entries[done % count];
            let contender = &mut self.contenders[entry.contender];
            let inputs = &self.feeds[contender.model][entry.feed];
            // The contender before has evicted this one's weights and, at another batch size, its buffers.
            contender.session.run(inputs)?;
            entry.seconds.push(time(&mut *contender.session, inputs, entry.repeats)?);
            progress(done + 1, total);
        }
        Ok(())
    }

    pub fn rows(&self) -> Result<Vec<BenchRow>> {
        self.entries.iter().map(|entry| self.row(entry)).collect()
    }

    fn row(&self, entry: &Entry) -> Result<BenchRow> {
        let Contender { model, level, engine, ref graph, ref session } = self.contenders[entry.contender];
        let (options, inputs) = (self.options, &self.feeds[model][entry.feed]);
        let (time, batch) = (Summary::of(entry.seconds.clone()), batch_of(inputs));
        let against = |model, level| Some(time.over(Summary::of(self.rival(entry, model, level)?.seconds.clone())));
        let is_profiled = options.profile && engine == Engine::Native && options.levels.contains(&level);
        Ok(BenchRow {
            model: self.models[model].0.clone(),
            level,
            engine,
            threads: if engine == Engine::Tract { 1 } else { options.threads.get() },
            batch,
            nodes: Census::of(graph).nodes,
            time,
            throughput: batch as f64 / time.median_seconds,
            against_disable: against(model, Level::Disable),
            against_first_model: against(0, level).filter(|_| batch_of(&self.feeds[0][entry.feed]) == batch),
            profile: if is_profiled { profile(graph, level, inputs, options)? } else { Vec::new() },
            slow_operators: entry.slow_operators.clone(),
            placement: session.placement().cloned(),
        })
    }

    /// The entry of this model and level that shares an entry's engine and feed, unless that is the entry itself.
    fn rival(&self, entry: &Entry, model: usize, level: Level) -> Option<&Entry> {
        let wanted = (model, level, self.contenders[entry.contender].engine, entry.feed);
        let is_wanted = |other: &&Entry| {
            let Contender { model, level, engine, .. } = self.contenders[other.contender];
            (model, level, engine, other.feed) == wanted
        };
        self.entries.iter().find(is_wanted).filter(|rival| rival.contender != entry.contender)
    }
}

fn load_contenders(models: &[(String, Model)], options: &BenchOptions) -> Result<Vec<Contender>> {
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
    check_largest_tensor(graph)?;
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
    Ok(session.time(inputs, repeats)?.1.as_secs_f64() / repeats.get() as f64)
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
