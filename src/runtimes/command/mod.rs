//! Timing a model in any runtime, through a program that speaks a small protocol. `timer.py` is one such program.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::num::NonZeroUsize;
use std::process::Child;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::runtime::Runtime;
use super::{Session, Tensors};
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::npz;
use crate::runtimes::child::piped_command;
use crate::support::interrupt;
use crate::target::Target;

const SHIPPED: &str = include_str!("timer.py");

const PROTOCOL_VERSION: u32 = 1;

/// What starts a reply. Runtimes print to standard output too, and their lines are passed over.
const REPLY: &str = "seconds ";

/// How long one reply may take, loading the model included.
const PATIENCE: Duration = Duration::from_secs(600);

/// A program that times models. It is started once for each model, with the model's path as its last argument.
///
/// Each line on its standard input is a JSON object with `version`, `inputs`, `outputs` and `runs`. It runs the model
/// that many times on the arrays in the .npz file `inputs`, saves the last outputs to the .npz file `outputs`, and
/// prints `seconds` and the time that the runs took together.
#[derive(Clone, Debug)]
pub struct TimerCommand {
    name: String,
    program: OsString,
    arguments: Vec<OsString>,
}

impl TimerCommand {
    /// The program and its first arguments. No shell reads them.
    pub fn new(program: impl Into<OsString>, arguments: impl IntoIterator<Item = impl Into<OsString>>) -> TimerCommand {
        let program: OsString = program.into();
        let name = format!("the timer `{}`", program.display());
        TimerCommand { name, program, arguments: arguments.into_iter().map(Into::into).collect() }
    }

    pub(super) fn shipped(target: Target, threads: usize, python: &OsStr) -> TimerCommand {
        let arguments = ["-c", SHIPPED, target.name(), &threads.to_string()];
        TimerCommand { name: target.to_string(), ..TimerCommand::new(python, arguments) }
    }
}

impl Runtime for TimerCommand {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn open(&self, model: &Model) -> Result<Box<dyn Session>> {
        let folder = TempDir::with_prefix("graphwright-").context(|| "a temporary folder for the timer")?;
        let path = folder.path().join("model.onnx");
        crate::save(model, &path)?;
        let mut command = piped_command(&self.program);
        command.args(&self.arguments).arg(path).stderr(File::create(folder.path().join("errors"))?);
        let mut child = command.spawn().map_err(|cause| {
            Error::Engine(format!("`{}` did not start ({cause}), and {} needs it", self.program.display(), self.name))
        })?;

        let ((sender, replies), output) = (channel(), child.stdout.take());
        let timer = Timer { name: self.name.clone(), child, replies, folder };
        std::thread::Builder::new().spawn(move || {
            for line in output.into_iter().flat_map(|output| BufReader::new(output).split(b'\n').map_while(Result::ok))
            {
                if let Some(reply) = String::from_utf8_lossy(&line).strip_prefix(REPLY) {
                    let _ = sender.send(reply.trim().to_owned());
                }
            }
        })?;
        Ok(Box::new(timer))
    }
}

struct Timer {
    name: String,
    child: Child,
    replies: Receiver<String>,
    folder: TempDir,
}

impl Timer {
    fn failure(&self, what: &str) -> Error {
        Error::Engine(format!("{}: {what}", self.name))
    }

    fn reply(&self) -> Result<String> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            interrupt::check()?;
            match self.replies.recv_timeout(Duration::from_millis(50)) {
                Ok(reply) => return Ok(reply),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let errors = std::fs::read(self.folder.path().join("errors"))?;
                    let errors = String::from_utf8_lossy(&errors);
                    let last = errors.lines().rfind(|line| !line.trim().is_empty());
                    return Err(self.failure(last.unwrap_or("it ended without printing `seconds` and a time")));
                }
            }
        }
        Err(self.failure(&format!("it gave no time within {} seconds", PATIENCE.as_secs())))
    }
}

impl Session for Timer {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        Ok(self.time(inputs, NonZeroUsize::MIN)?.0)
    }

    fn time(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<(Tensors, Duration)> {
        let [given, answers] = ["inputs.npz", "outputs.npz"].map(|name| self.folder.path().join(name));
        npz::write(&given, inputs)?;
        let request = serde_json::json!({
            "version": PROTOCOL_VERSION,
            "inputs": given.to_string_lossy(),
            "outputs": answers.to_string_lossy(),
            "runs": times,
        });
        // If the program has ended, waiting for its reply tells why.
        let _ = self.child.stdin.as_mut().map(|requests| writeln!(requests, "{request}"));
        let reply = self.reply()?;
        let time = reply.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let time = time.ok_or_else(|| self.failure(&format!("`{reply}` is not a number of seconds")))?;
        // The file is read whole and removed, so that neither side sees the other's next write.
        let content = std::fs::read(&answers).map_err(|_| self.failure("it did not save its outputs"))?;
        std::fs::remove_file(&answers)?;
        Ok((npz::decode(content.into()).context(|| format!("the outputs of {}", self.name))?, time))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
