//! Results go to standard output and everything else to standard error, unless an output file has taken either.
//! A closed pipe is no failure.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish};

use super::Status;
use crate::app::jobs::{Host, Outcome, Report};
use crate::error::{Context, Result};
use crate::files::shared_with;
use crate::ir::Model;
use crate::support::printable::Line;

pub(super) struct Console {
    pub(super) json: bool,
    stdout_is_taken: bool,
    stderr_is_taken: bool,
}

impl Console {
    /// The console of a command that writes these files.
    pub(super) fn new(json: bool, outputs: &[&Path]) -> Console {
        Console {
            json,
            stdout_is_taken: outputs.iter().any(|path| shared_with(path, io::stdout()).is_some()),
            stderr_is_taken: outputs.iter().any(|path| shared_with(path, io::stderr()).is_some()),
        }
    }

    pub(super) fn report(&self, report: &dyn Report) -> Result<()> {
        let (name, mut stream): (_, Box<dyn Write>) = match (self.stdout_is_taken, self.stderr_is_taken) {
            (false, _) => ("standard output", Box::new(io::stdout())),
            (true, false) => ("standard error", Box::new(io::stderr())),
            (true, true) => return Ok(()),
        };
        match stream.write_all(report.render(self.json)?.as_bytes()).and_then(|()| stream.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context(|| name),
        }
    }

    /// Writes an error, a warning or a hint, on one line.
    pub(super) fn tell(&self, kind: &str, message: impl Display) {
        if kind == "error" || !self.stderr_is_taken {
            // There is nowhere left to report a failure of this write.
            let _ = writeln!(io::stderr(), "{kind}: {}", Line(message));
        }
    }

    /// A progress bar on standard error. It is drawn on a terminal only, and vanishes when it is dropped.
    pub(super) fn progress(&self) -> impl FnMut(usize, usize) + use<> {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        move |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    }

    /// Prints a job's report, and gives the exit status of its verdict.
    pub(super) fn conclude(&self, outcome: Outcome) -> Result<Status> {
        self.report(&*outcome.report)?;
        Ok(outcome.verdict.map_or(Status::Yes, Status::from))
    }

    /// Loads and checks a model, and passes its warnings on.
    pub(super) fn load(&self, path: &Path) -> Result<Model> {
        let loaded = crate::load_with_warnings(path)?;
        loaded.warnings.iter().for_each(|warning| self.tell("warning", warning));
        crate::infer::check_arity(&loaded.model).context(|| path.display())?;
        Ok(loaded.model)
    }
}

impl Host for Console {
    fn tell(&self, kind: &str, message: &dyn Display) {
        Console::tell(self, kind, message);
    }

    fn progress(&self) -> Box<dyn FnMut(usize, usize)> {
        Box::new(Console::progress(self))
    }
}
