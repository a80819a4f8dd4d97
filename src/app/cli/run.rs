//! `graphwright run`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::args::{InputArgs, PassArgs};
use super::provider::ProviderArgs;
use super::{Console, Status};
use crate::app::jobs;
use crate::app::report::RunReport;
use crate::error::{Context, Error, Result};
use crate::exec::{self, Decoder, Plan, SlowOperator};
use crate::files::protect_models;
use crate::inputs;
use crate::ir::Model;
use crate::passes::Level;
use crate::runtimes::{Engine, SessionOptions, Tensors, TimedRuns};

#[derive(Args)]
pub(super) struct Run {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Write the outputs to this .npz file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Generate this many tokens with a language model, greedily, from the prompt in --inputs
    #[arg(long, value_name = "N", requires = "inputs", conflicts_with = "repeat")]
    decode: Option<NonZeroUsize>,
    /// Run this many times on one prepared plan, and report the first run apart
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// native, ort or tract
    #[arg(long, default_value = "native")]
    engine: Engine,
    /// Threads for each run
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How far to optimize first [default: all; basic for tract, which lacks some of the later operators]
    #[arg(long)]
    level: Option<Level>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    provider: ProviderArgs,
}

impl Run {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let provider = self.provider.options(&[self.engine])?;
        if self.decode.is_some() && self.engine != Engine::Native {
            return Err(Error::Usage(format!("--decode needs the native engine, not {}", self.engine)));
        }
        self.engine.require()?;
        let mut model = console.load(&self.model)?;
        self.output.iter().try_for_each(|path| protect_models(&model, path))?;
        let place = || self.model.display();
        let inputs = match &self.inputs.file {
            Some(path) if self.decode.is_some() => inputs::read_some_inputs(&model, path)?,
            Some(path) => inputs::read_inputs(&model, path)?,
            None => {
                let mut options = self.inputs.generated();
                if let Some(provider) = &provider {
                    inputs::prefer_usual_shapes(&mut options, &model, provider).context(place)?;
                }
                inputs::generate_inputs(&model, &options).context(place)?
            }
        };
        if let Some(provider) = &provider {
            provider.check(&model, std::slice::from_ref(&inputs)).context(place)?;
        }
        let level = self.level.unwrap_or(if self.engine == Engine::Tract { Level::Basic } else { Level::All });
        let passes = self.engine.suit(self.passes.options(level));
        let passes = provider.as_ref().map(|options| options.provider).unwrap_or_default().suit(passes, &model);
        jobs::suit_engine(&mut model, self.engine, &passes, console).context(place)?;
        let threads = self.threads.map(NonZeroUsize::get);
        let (runs, placement) = match self.decode {
            Some(count) => (decode(&model, &inputs, count, threads).context(place)?, None),
            None => {
                let options = SessionOptions { threads, provider, ..SessionOptions::default() };
                let mut session = self.engine.load(&model, &options).context(place)?;
                (session.time_each(&inputs, self.repeat).context(place)?, session.placement().cloned())
            }
        };
        if let Some(path) = &self.output {
            crate::npz::write(path, &runs.outputs)?;
        }
        console.report(&RunReport::new(self.engine, runs, self.decode.is_some(), placement))?;
        Ok(Status::Yes)
    }
}

/// The first run is the prompt, which gives the first token.
fn decode(model: &Model, prompt: &Tensors, count: NonZeroUsize, threads: Option<usize>) -> Result<TimedRuns> {
    let mut decoder = Decoder::new(Plan::new(model, &exec::Options::default().with_threads(threads.unwrap_or(1)))?)?;
    let (mut columns, mut later, mut timings) = (Vec::new(), Vec::new(), Vec::new());
    for token in 0..count.get() {
        let start = Instant::now();
        let next = |decoder: &mut Decoder| {
            if token == 0 { decoder.start(prompt).and_then(|_| decoder.generate(1)) } else { decoder.generate(1) }
        };
        let column;
        (column, timings) =
            if token + 1 == count.get() { decoder.profile(next)? } else { (next(&mut decoder)?, timings) };
        later.push(start.elapsed());
        columns.push(column);
    }
    let tokens = crate::ops::concatenate(&columns.iter().collect::<Vec<_>>(), 1)?;
    let (first, slow_operators) = (later.remove(0), SlowOperator::among(&timings));
    Ok(TimedRuns { outputs: Tensors::from([("tokens".to_owned(), tokens)]), first, later, slow_operators })
}
