//! Results go to standard output and everything else to standard error. A closed pipe is no failure.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish};

use super::Status;
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::jobs::{Host, Outcome, Report};

pub(super) struct Console {
    pub(super) json: bool,
}

impl Console {
    pub(super) fn report(&self, report: &dyn Report) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        match stdout.write_all(report.render(self.json)?.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context(|| "standard output"),
        }
    }

    /// Writes an error, a warning or a hint.
    pub(super) fn tell(&self, kind: &str, message: impl Display) {
        // There is nowhere left to report a failure of this write.
        let _ = writeln!(std::io::stderr(), "{kind}: {message}");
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
