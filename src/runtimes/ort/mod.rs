//! Running a model in ONNX Runtime, and reading back what its optimizer makes of one.
//!
//! ONNX Runtime crashes on some valid inputs, and reads its telemetry switch from the environment. So it lives in
//! [worker] processes. Only [server], [providers] and [values] call it.

mod launch;
mod library;
mod profile;
mod protocol;
mod providers;
mod server;
mod values;
mod worker;

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::time::Duration;

use tempfile::TempDir;

pub use self::launch::{offer_this_program, serve_if_worker, use_worker_command};
pub use self::library::use_python_package;
pub(crate) use self::profile::{ProfiledRun, profile_runs};
use self::protocol::{Load, Packet, Ran, Request};
use self::worker::Worker;
pub(super) use self::worker::require;
pub use self::worker::{end_idle_workers, host_ort_in_process};
use super::provider::{Host, InputBounds};
use super::{Engine, Placement, Provider, ProviderOptions, Session, SessionOptions, Tensors, refusal};
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::passes::Level;

/// Models with more bytes of weights go through a file. That spares a copy, and past 2 GiB nothing else works.
const IN_MEMORY_LIMIT: usize = 256 << 20;

pub(super) struct OrtSession {
    /// Kept for loading it again, after a crash or an interruption has ended the worker.
    model: Model,
    load: Load,
    /// The worker that holds the model.
    worker: Option<Worker>,
    /// ONNX Runtime maps external data, so the files must outlive the session.
    files: Option<TempDir>,
    watch: Option<Watch>,
}

/// Holds a session to its profile, and learns from its first run where the nodes went.
struct Watch {
    provider: Provider,
    bounds: InputBounds,
    profile_folder: TempDir,
    placement: Option<Placement>,
}

fn refused(cause: impl std::fmt::Display) -> Error {
    refusal(Engine::Ort, cause.to_string())
}

fn scratch_folder() -> Result<TempDir> {
    TempDir::with_prefix("graphwright-").context(|| "a temporary folder for ONNX Runtime")
}

impl OrtSession {
    pub(super) fn new(model: &Model, options: &SessionOptions) -> Result<OrtSession> {
        let &SessionOptions { threads, engine_level: level, counts_processor_time, .. } = options;
        let load = Load { threads, level, counts_processor_time, ..Load::default() };
        OrtSession::open(model, load, options.provider.as_ref())
    }

    fn open(model: &Model, mut load: Load, provider: Option<&ProviderOptions>) -> Result<OrtSession> {
        let watch = provider.map(|options| Watch::attach(&mut load, model, options)).transpose()?;
        let files = (model.weight_bytes() > IN_MEMORY_LIMIT).then(scratch_folder).transpose()?;
        if let Some(folder) = &files {
            let path = folder.path().join("model.onnx");
            crate::save(model, &path)?;
            load.file = Some(path.into());
        }
        let mut session = OrtSession { model: model.clone(), load, worker: None, files, watch };
        session.worker()?;
        Ok(session)
    }

    /// A worker that has loaded the model.
    fn worker(&mut self) -> Result<&mut Worker> {
        if let Some(worker) = self.worker.take().and_then(Worker::if_usable) {
            return Ok(self.worker.insert(worker));
        }
        let content = self.files.is_none().then(|| crate::onnx::encode(&self.model)).transpose()?;
        let packet = Packet::new(Request::Load(self.load.clone()), content.into_iter().map(Into::into).collect());
        let mut worker = Worker::take()?;
        match worker.ask::<()>(packet) {
            Ok(_) => Ok(self.worker.insert(worker)),
            Err(error) => {
                self.let_go(worker);
                Err(error)
            }
        }
    }

    /// Only ending a worker gives back all that a GPU or a large model took.
    fn let_go(&self, worker: Worker) {
        if self.load.providers.is_empty() && self.files.is_none() {
            worker.give_back();
        }
    }
}

impl Drop for OrtSession {
    fn drop(&mut self) {
        self.worker.take().into_iter().for_each(|worker| self.let_go(worker));
    }
}

impl Session for OrtSession {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        self.repeat(inputs, NonZeroUsize::MIN)
    }

    fn repeat(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<Tensors> {
        Ok(self.time(inputs, times)?.0)
    }

    fn time(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<(Tensors, Duration)> {
        self.watch.iter().try_for_each(|watch| watch.bounds.admit(inputs))?;
        let (inputs, blobs) = protocol::pack(inputs);
        let reply = self.worker()?.ask::<Ran>(Packet::new(Request::Run { inputs, times }, blobs))?;
        let Ran { outputs, time, profile } = reply.head;
        if let Some(watch) = self.watch.as_mut().filter(|watch| watch.placement.is_none()) {
            watch.placement = Some(watch.read_profile(&profile.unwrap_or_default())?);
            self.load.profile = None;
        }
        Ok((protocol::unpack(outputs, reply.blobs)?, time))
    }

    fn placement(&self) -> Option<&Placement> {
        self.watch.as_ref()?.placement.as_ref()
    }
}

impl Watch {
    /// Adds the providers and their settings to a request.
    fn attach(load: &mut Load, model: &Model, options: &ProviderOptions) -> Result<Watch> {
        options.check(model, &[])?;
        let with_device = |&provider: &Provider| (provider, protocol::owned(options.device_settings()));
        load.providers = options.chain().iter().map(with_device).collect();
        if options.provider == Provider::TensorRt {
            let host = || Ok(Worker::take()?.ask::<Host>(Request::Describe(load.providers.clone()).into())?.head);
            load.providers[0].1 = protocol::owned(options.tensorrt_settings(model, host)?);
        }
        let (bounds, profile_folder) = (options.profile.resolve(model)?, scratch_folder()?);
        load.profile = Some(profile_folder.path().join("profile").into());
        Ok(Watch { provider: options.provider, bounds, profile_folder, placement: None })
    }

    fn read_profile(&self, name: &str) -> Result<Placement> {
        let profile = std::fs::read(self.profile_folder.path().join(name)).context(|| "ONNX Runtime's profile")?;
        Placement::read(&String::from_utf8_lossy(&profile), self.provider)
    }
}

/// The model as ONNX Runtime's own optimizer leaves it at a level, on this CPU.
pub fn ort_dump(model: &Model, level: Level) -> Result<Model> {
    let folder = scratch_folder()?;
    let path = folder.path().join("dump.onnx");
    let load = Load { threads: Some(1), level, dump: Some(path.clone().into()), ..Load::default() };
    drop(OrtSession::open(&super::with_unicode_names(Cow::Borrowed(model)), load, None)?);
    crate::load(&path).context(|| "ONNX Runtime's dump")
}
