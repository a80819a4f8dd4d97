//! A runtime as its users deploy it, with its own optimizer on.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::command::TimerCommand;
use super::{Engine, Provider, ProviderOptions, Session, SessionOptions, Tensors};
use crate::error::{Error, Result};
use crate::ir::Model;
use crate::passes::Level;
use crate::support::stopwatch::Stopwatch;
use crate::target::Target;

/// Something that loads models so that they can be timed. Implement it to tune for a runtime of your own.
pub trait Runtime: Send + Sync {
    /// The name in reports.
    fn name(&self) -> String;

    /// Prepares a model as it would be prepared in production. Several sessions are open at a time.
    fn open(&self, model: &Model) -> Result<Box<dyn Session>>;
}

struct Embedded {
    engine: Engine,
    options: SessionOptions,
}

impl Runtime for Embedded {
    fn name(&self) -> String {
        match &self.options.provider {
            Some(options) => format!("{} with {}", self.engine, options.provider),
            None => self.engine.to_string(),
        }
    }

    fn open(&self, model: &Model) -> Result<Box<dyn Session>> {
        let session = self.engine.load(model, &self.options)?;
        let runs_here = self.engine != Engine::Ort && self.options.counts_processor_time;
        Ok(if runs_here { Box::new(OnThisThread(session)) } else { session })
    }
}

struct OnThisThread(Box<dyn Session>);

impl Session for OnThisThread {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        self.0.run(inputs)
    }

    fn time(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<(Tensors, Duration)> {
        let stopwatch = Stopwatch::start(true);
        Ok((self.0.repeat(inputs, times)?, stopwatch.elapsed()))
    }
}

/// The runtime of a target, on this many threads. OpenVINO and OpenCV are reached through the interpreter `python`.
/// Target `any` is timed in ONNX Runtime on the CPU.
///
/// # Errors
/// If the runtime is not installed, or is one that only a [`TimerCommand`] can reach.
pub fn runtime_of(target: Target, threads: usize, python: &OsStr) -> Result<Box<dyn Runtime>> {
    let (engine, provider) = match target {
        Target::Any | Target::OrtCpu => (Engine::Ort, None),
        Target::OrtCuda => (Engine::Ort, Some(Provider::Cuda)),
        Target::TensorRt => (Engine::Ort, Some(Provider::TensorRt)),
        Target::Tract => (Engine::Tract, None),
        Target::Native => (Engine::Native, None),
        Target::OpenVino | Target::OpenCv => return Ok(Box::new(TimerCommand::shipped(target, threads, python))),
        Target::OrtWeb | Target::CoreMl => {
            return Err(Error::Usage(format!(
                "{target} cannot be timed directly; give a program that does with --timer"
            )));
        }
    };
    engine.require()?;
    let provider = provider.map(|provider| ProviderOptions { provider, ..ProviderOptions::default() });
    let counts_processor_time = threads == 1 && provider.is_none();
    let options = SessionOptions { threads: Some(threads), engine_level: Level::All, provider, counts_processor_time };
    Ok(Box::new(Embedded { engine, options }))
}
