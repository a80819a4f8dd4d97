//! One interface to the engines that can execute a model.

mod child;
pub(crate) mod command;
pub(crate) mod memory;
pub(crate) mod ort;
mod provider;
pub(crate) mod runtime;
#[cfg(feature = "tract")]
mod tract;
#[cfg(feature = "tract")]
mod tract_fused;

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde::Serialize;

pub use self::ort::ort_dump;
pub use self::provider::{Bounds, BuildPrecision, PlacedNode, Placement, Provider, ProviderOptions, ShapeProfile};

use crate::error::{Error, Result};
use crate::exec;
use crate::ir::Model;
use crate::passes::{self, Level};
use crate::target;
use crate::tensor::Tensor;

/// A model's inputs or outputs, by name.
pub type Tensors = IndexMap<String, Tensor>;

/// Something that executes models.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// This crate's own engine. It shares its operators with constant folding, so it is the weakest judge.
    Native,
    /// ONNX Runtime, loaded at run time into a worker process. It computes on the CPU unless a [`Provider`] is chosen.
    Ort,
    /// tract, in a build with the `tract` feature.
    Tract,
}

/// How an engine prepares a model.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionOptions {
    /// Threads for one run, or `None` for the engine's default. tract always uses one.
    pub threads: Option<usize>,
    /// How far ONNX Runtime or tract may optimize the model itself. The default runs it as it is written.
    pub engine_level: Level,
    /// Where ONNX Runtime is to compute; no other engine takes one. Choosing one records the [`Placement`].
    pub provider: Option<ProviderOptions>,
    /// Has ONNX Runtime's worker report the processor time of its thread, for a session that uses no other.
    pub(crate) counts_processor_time: bool,
}

impl Default for SessionOptions {
    fn default() -> SessionOptions {
        SessionOptions { threads: None, engine_level: Level::Disable, provider: None, counts_processor_time: false }
    }
}

/// What [`Session::time_each`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TimedRuns {
    /// The outputs of the last run.
    pub outputs: Tensors,
    /// The first run, which may also plan and pack weights, and finds the caches cold.
    pub first: Duration,
    /// Each of the others.
    pub later: Vec<Duration>,
    /// What the native engine spent much of the last run on, for want of a kernel.
    pub slow_operators: Vec<exec::SlowOperator>,
}

/// A model that an engine has prepared.
pub trait Session: Send {
    /// Computes every output. A sequence `y` comes as `y.length`, `y[0]`, `y[1]` and so on, and the maps of a ZipMap as
    /// the matrix `y` and its column labels `y.keys`.
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors>;

    /// Runs several times on the same inputs, and returns the last outputs.
    fn repeat(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<Tensors> {
        (1..times.get()).try_for_each(|_| self.run(inputs).map(drop))?;
        self.run(inputs)
    }

    /// As [`Session::repeat`], and also tells how long the engine took for all runs.
    fn time(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<(Tensors, Duration)> {
        let start = Instant::now();
        Ok((self.repeat(inputs, times)?, start.elapsed()))
    }

    /// Runs several times on the same inputs, and times each run.
    fn time_each(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<TimedRuns> {
        let (mut outputs, first) = self.time(inputs, NonZeroUsize::MIN)?;
        let mut later = Vec::new();
        for _ in 1..times.get() {
            let time;
            (outputs, time) = self.time(inputs, NonZeroUsize::MIN)?;
            later.push(time);
        }
        Ok(TimedRuns { outputs, first, later, slow_operators: Vec::new() })
    }

    /// Which provider ran which nodes in the first run, if a provider was chosen.
    fn placement(&self) -> Option<&Placement> {
        None
    }
}

impl Engine {
    /// Every engine, the most trusted judge first.
    pub const ALL: [Engine; 3] = [Engine::Ort, Engine::Tract, Engine::Native];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Engine::Native => "native",
            Engine::Ort => "ort",
            Engine::Tract => "tract",
        }
    }

    /// The options with which to optimize a model that this engine is to run. What level `all` adds is a layout for
    /// ONNX Runtime's kernels; the other engines choose their own.
    pub(crate) fn suit(self, options: passes::Options) -> passes::Options {
        let level = if self == Engine::Ort { options.level } else { options.level.min(Level::Extended) };
        passes::Options { level, ..options }
    }

    /// Fails, with a line on how to get the engine, unless it can be used.
    pub fn require(self) -> Result<()> {
        match self {
            Engine::Native => Ok(()),
            Engine::Ort => ort::require(),
            Engine::Tract if cfg!(feature = "tract") => Ok(()),
            Engine::Tract => Err(no_tract()),
        }
    }

    /// Prepares a model for any number of runs.
    pub fn load(self, model: &Model, options: &SessionOptions) -> Result<Box<dyn Session>> {
        if options.provider.is_some() && self != Engine::Ort {
            return Err(Error::Usage(format!("only ONNX Runtime has providers, not {self}")));
        }
        crate::support::interrupt::check()?;
        let model = &*with_unicode_names(self.settle_block_size(model)?);
        memory::check_largest_tensor(model)?;
        match self {
            Engine::Native => {
                let mut native = exec::Options::default();
                native.threads = options.threads.unwrap_or(native.threads);
                Ok(Box::new(exec::Plan::new(model, &native)?))
            }
            Engine::Ort => Ok(Box::new(ort::OrtSession::new(model, options)?)),
            #[cfg(feature = "tract")]
            Engine::Tract => Ok(Box::new(tract::TractSession::new(model, options)?)),
            #[cfg(not(feature = "tract"))]
            Engine::Tract => Err(no_tract()),
        }
    }

    /// ONNX Runtime reads every blocked model in its own CPU's block size, and would silently get another one wrong.
    fn settle_block_size(self, model: &Model) -> Result<Cow<'_, Model>> {
        let Some(size) = target::block_size(model, None)? else { return Ok(Cow::Borrowed(model)) };
        if self == Engine::Ort && !size.suits_this_cpu() {
            let advice = "use another engine, or `portable --fix`";
            return Err(refusal(self, format!("the model has {size}, which needs {}; {advice}", size.cpu())));
        }
        let mut recorded = model.clone();
        target::record_block_size(&mut recorded, size)?;
        Ok(Cow::Owned(recorded))
    }
}

/// ONNX Runtime's bindings and tract take only UTF-8, so they get each name as it is in memory.
fn with_unicode_names(mut model: Cow<'_, Model>) -> Cow<'_, Model> {
    if model.header.has_raw_names {
        model.to_mut().header.has_raw_names = false;
    }
    model
}

fn no_tract() -> Error {
    Error::Engine("this build has no tract; build it with `--features tract`".into())
}

impl Session for exec::Plan {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        exec::Plan::run(self, inputs)
    }

    fn repeat(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<Tensors> {
        let mut session = self.session();
        inputs.iter().try_for_each(|(name, tensor)| session.set_input(name, tensor))?;
        (0..times.get()).try_for_each(|_| session.run())?;
        session.outputs()
    }

    fn time_each(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<TimedRuns> {
        let (mut session, mut later, mut timings) = (self.session(), Vec::new(), Vec::new());
        inputs.iter().try_for_each(|(name, tensor)| session.set_input(name, tensor))?;
        for left in (0..times.get()).rev() {
            let start = Instant::now();
            if left == 0 {
                timings = session.profile()?
            } else {
                session.run()?
            }
            later.push(start.elapsed());
        }
        let (first, slow_operators) = (later.remove(0), exec::SlowOperator::among(&timings));
        Ok(TimedRuns { outputs: session.outputs()?, first, later, slow_operators })
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Engine::Native => "the native engine",
            Engine::Ort => "ONNX Runtime",
            Engine::Tract => "tract",
        })
    }
}

impl FromStr for Engine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Engine> {
        match name.to_ascii_lowercase().as_str() {
            "native" => Ok(Engine::Native),
            "ort" | "onnxruntime" => Ok(Engine::Ort),
            "tract" => Ok(Engine::Tract),
            _ => Err(Error::Usage(format!("unknown engine `{name}`; choose native, ort or tract"))),
        }
    }
}

/// Reports another engine's failure on one line.
fn refusal(engine: Engine, cause: impl fmt::Display) -> Error {
    let cause = format!("{cause:#}");
    Error::Engine(format!("{engine}: {}", cause.split_whitespace().collect::<Vec<_>>().join(" ")))
}
