//! The caller's side of a worker: asking it, noticing its end, and keeping idle ones for the next session.

use std::io::{BufReader, BufWriter};
use std::process::{Child, ChildStdin, ChildStdout, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::library::Library;
use super::protocol::{Failure, Packet, Request, VERSION};
use super::server::Server;
use super::{launch, refused};
use crate::error::{Error, Result};

/// Starting a worker costs as much as dozens of small sessions, so this many wait for another.
const MOST_IDLE: usize = 16;

static IDLE: Mutex<Vec<Process>> = Mutex::new(Vec::new());
static IS_IN_PROCESS: AtomicBool = AtomicBool::new(false);

fn idle() -> MutexGuard<'static, Vec<Process>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Loads ONNX Runtime into this process from now on, where its crashes end the process. That is for a program that
/// is a worker itself. `ORT_DISABLE_TELEMETRY` must be 1.
pub fn host_ort_in_process() {
    IS_IN_PROCESS.store(true, Ordering::Relaxed);
}

/// Ends the workers that no session uses, and waits for them. Otherwise they end just after this process.
pub fn end_idle_workers() {
    idle().clear();
}

/// Fails, with a line on how to get ONNX Runtime, unless it can be used.
pub(in crate::runtimes) fn require() -> Result<()> {
    static IS_USABLE: OnceLock<()> = OnceLock::new();
    if IS_USABLE.get().is_none() {
        Worker::take()?.give_back();
        IS_USABLE.get_or_init(|| ());
    }
    Ok(())
}

/// Something that hosts ONNX Runtime, for one session at a time.
pub(super) enum Worker {
    Apart(Process),
    Here(Server),
}

pub(super) struct Process {
    child: Child,
    requests: BufWriter<ChildStdin>,
    replies: BufReader<ChildStdout>,
    /// The process that started it. One that was forked from that must leave it alone.
    owner: u32,
}

impl Worker {
    /// An idle worker, or else a new one.
    pub fn take() -> Result<Worker> {
        static REFUSAL: OnceLock<String> = OnceLock::new();
        if let Some(worker) = std::iter::from_fn(|| idle().pop()).map(Worker::Apart).find_map(Worker::if_usable) {
            return Ok(worker);
        }
        if let Some(refusal) = REFUSAL.get() {
            return Err(Error::Engine(refusal.clone()));
        }
        let (library, is_here) = (Library::find(), IS_IN_PROCESS.load(Ordering::Relaxed));
        let mut worker = if is_here { Worker::Here(Server::default()) } else { Worker::Apart(Process::start()?) };
        match worker.ask::<()>(Request::Start { version: VERSION.into(), library: library.path.clone() }.into()) {
            Ok(_) => Ok(worker),
            Err(Error::Engine(cause)) => Err(Error::Engine(REFUSAL.get_or_init(|| library.refusal(&cause)).clone())),
            Err(Error::Crashed(cause)) => Err(Error::Engine(cause)),
            Err(error) => Err(error),
        }
    }

    /// The worker, unless it has ended or is another process's.
    pub fn if_usable(mut self) -> Option<Worker> {
        let Worker::Apart(process) = &mut self else { return Some(self) };
        (process.is_ours() && matches!(process.child.try_wait(), Ok(None))).then_some(self)
    }

    /// Has the worker drop its model, and keeps it for another session.
    pub fn give_back(self) {
        if let Some(Worker::Apart(mut process)) = self.if_usable()
            && process.ask(&Request::Close.into()).is_ok()
            && idle().len() < MOST_IDLE
        {
            idle().push(process);
        }
    }

    /// Makes a request, whose reply is a `T`.
    pub fn ask<T: DeserializeOwned>(&mut self, request: Packet<Request>) -> Result<Packet<T>> {
        let reply = match self {
            Worker::Apart(process) => process.ask(&request)?,
            Worker::Here(server) => server.answer(request)?,
        };
        Ok(Packet::new(serde_json::from_value(reply.head).map_err(refused)?, reply.blobs))
    }
}

impl Process {
    fn start() -> Result<Process> {
        let mut child = launch::spawn()?;
        let (requests, replies) = child.stdin.take().zip(child.stdout.take()).expect("a worker's streams are piped");
        let (requests, replies) = (BufWriter::new(requests), BufReader::new(replies));
        Ok(Process { child, requests, replies, owner: std::process::id() })
    }

    fn is_ours(&self) -> bool {
        self.owner == std::process::id()
    }

    fn ask(&mut self, request: &Packet<Request>) -> Result<Packet<Value>> {
        let exchange = || {
            request.write(&mut self.requests)?;
            Ok(Packet::<Result<Value, Failure>>::read(&mut self.replies)?)
        };
        match crate::support::interrupt::foreign(exchange, || drop(self.child.kill())) {
            Ok(reply) => Ok(Packet::new(reply.head?, reply.blobs)),
            Err(Error::Io(cause)) if cause.kind() != std::io::ErrorKind::OutOfMemory => {
                let status = self.end().map_or(cause.to_string(), describe);
                Err(Error::Crashed(match request.head {
                    Request::Run { .. } => format!("ONNX Runtime crashed while running the model ({status})"),
                    Request::Load(_) => format!("ONNX Runtime crashed while loading the model ({status})"),
                    _ => format!("the worker process for ONNX Runtime ended unexpectedly ({status})"),
                }))
            }
            Err(error) => {
                // The exchange may have been cut short, so the two ends are out of step.
                self.end();
                Err(error)
            }
        }
    }

    /// Ends the process, unless it has ended by itself, and tells how it ended.
    fn end(&mut self) -> Option<ExitStatus> {
        self.child.kill().and_then(|()| self.child.wait()).ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_ours() {
            self.end();
        }
    }
}

fn describe(status: ExitStatus) -> String {
    #[cfg(unix)]
    match std::os::unix::process::ExitStatusExt::signal(&status) {
        Some(8) => return "SIGFPE, as from an integer division that overflows or is by zero".into(),
        Some(9) => return "SIGKILL, as when memory runs out".into(),
        _ => {}
    }
    status.to_string()
}
