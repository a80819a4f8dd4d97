//! The worker's side: answering requests by calling ONNX Runtime.

use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use ort::environment::Environment;
use ort::session::Session;
use ort::session::builder::{GraphOptimizationLevel, SessionBuilder};
use serde_json::{Value, json};

use super::protocol::{self, Load, Packet, Ran, Request, VERSION};
use super::{providers, refused, values};
use crate::error::{Context, Error, Result};
use crate::passes::Level;
use crate::runtimes::Tensors;
use crate::runtimes::child::TELEMETRY_SWITCH;
use crate::runtimes::provider::Host;
use crate::support::stopwatch::Stopwatch;
use crate::tensor::flatten_containers;

/// The process's one environment, or why there is none.
static ENVIRONMENT: OnceLock<Result<Environment, String>> = OnceLock::new();

/// Holds one model at a time.
#[derive(Default)]
pub(super) struct Server {
    session: Option<Session>,
    is_profiling: bool,
    counts_processor_time: bool,
}

impl Server {
    pub fn answer(&mut self, Packet { head, blobs }: Packet<Request>) -> Result<Packet<Value>> {
        match head {
            Request::Start { version, .. } if version != VERSION => {
                return Err(Error::Engine(format!("the worker is graphwright {VERSION}, not {version}")));
            }
            Request::Start { library, .. } => {
                ENVIRONMENT.get_or_init(|| start(&library));
                environment()?;
            }
            Request::Describe(providers) => {
                // This loads the providers' libraries, whose versions then show.
                providers::register(providers, &mut SessionBuilder::new(environment()?).map_err(refused)?)?;
                return Ok(json!(Host::detect(ort::info())).into());
            }
            Request::Load(load) => {
                self.is_profiling = load.profile.is_some();
                self.counts_processor_time = load.counts_processor_time;
                self.session = Some(open(load, blobs.first())?);
            }
            Request::Run { inputs, times } => return self.run(&protocol::unpack(inputs, blobs)?, times),
            Request::Close => self.session = None,
        }
        Ok(Value::Null.into())
    }

    fn run(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<Packet<Value>> {
        let session = self.session.as_mut().ok_or_else(|| refused("no model is loaded"))?;
        let convert = |(name, tensor)| Ok((name, values::to_ort(tensor).context(|| format!("input `{name}`"))?));
        let inputs: Vec<(&String, _)> = inputs.iter().map(convert).collect::<Result<_>>()?;
        let feed = || inputs.iter().map(|(name, value)| (name.as_str(), value)).collect::<Vec<_>>();

        let start = Stopwatch::start(self.counts_processor_time);
        (1..times.get()).try_for_each(|_| session.run(feed()).map(drop)).map_err(refused)?;
        let results = session.run(feed()).map_err(refused)?;
        let time = start.elapsed();

        let mut outputs = Tensors::new();
        for (name, value) in results {
            let value = values::from_value(value).context(|| format!("output `{name}`"))?;
            outputs.extend(flatten_containers([(name.to_owned(), value)]));
        }
        // Profiling ends here, so later runs are timed without it.
        let profile = std::mem::take(&mut self.is_profiling).then(|| session.end_profiling());
        let (outputs, blobs) = protocol::pack(&outputs);
        Ok(Packet::new(json!(Ran { outputs, time, profile: profile.transpose().map_err(refused)? }), blobs))
    }
}

fn start(library: &OsStr) -> Result<Environment, String> {
    if std::env::var_os(TELEMETRY_SWITCH).is_none_or(|value| value != "1") {
        return Err(format!("{TELEMETRY_SWITCH} is not 1"));
    }
    let builder = ort::init_from(library).map_err(|error| error.to_string())?;
    // Every failure also comes back as an error, so the log would only repeat it.
    let silent = Arc::new(|_, _: &str, _: &str, _: &str, _: &str| {});
    builder
        .with_name("graphwright")
        .with_telemetry(false)
        .with_logger(silent)
        .build()
        .map_err(|error| error.to_string())
}

fn environment() -> Result<&'static Environment> {
    let started = ENVIRONMENT.get().ok_or_else(|| refused("it has not been started"))?;
    started.as_ref().map_err(|reason| Error::Engine(reason.clone()))
}

fn open(load: Load, content: Option<&Bytes>) -> Result<Session> {
    let level = match load.level {
        Level::Disable => GraphOptimizationLevel::Disable,
        Level::Basic => GraphOptimizationLevel::Level1,
        Level::Extended => GraphOptimizationLevel::Level2,
        // `Level3` stops after the layout passes.
        Level::All => GraphOptimizationLevel::All,
    };
    let mut builder = SessionBuilder::new(environment()?).map_err(refused)?;
    builder = builder.with_optimization_level(level).map_err(refused)?;
    builder = builder.with_log_level(ort::logging::LogLevel::Fatal).map_err(refused)?;
    builder = builder.with_intra_threads(load.threads.unwrap_or(0)).map_err(refused)?;
    providers::register(load.providers, &mut builder)?;
    if let Some(profile) = load.profile {
        builder = builder.with_profiling(profile).map_err(refused)?;
    }
    if let Some(dump) = load.dump {
        builder = builder.with_optimized_model_path(dump).map_err(refused)?;
        if load.file.is_some() {
            const DATA_FILE: &str = "session.optimized_model_external_initializers_file_name";
            builder = builder.with_config_entry(DATA_FILE, "dump.data").map_err(refused)?;
        }
    }
    match load.file {
        Some(path) => builder.commit_from_file(path).map_err(refused),
        None => builder.commit_from_memory(content.map_or(&[], |content| content)).map_err(refused),
    }
}
