//! Results go to standard output and everything else to standard error. A closed pipe is no failure.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

use crate::convert::{BlockSize, Evidence};
use crate::error::{Context, Result};
use crate::ir::Model;
use crate::report;

pub(super) struct Console {
    pub(super) json: bool,
}

impl Console {
    pub(super) fn report(&self, report: &(impl Display + Serialize)) -> Result<()> {
        let mut stdout = std::io::stdout().lock();
        match stdout.write_all(report::render(report, self.json)?.as_bytes()).and_then(|()| stdout.flush()) {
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

    /// Warns if nothing but this CPU tells a model's block size.
    pub(super) fn warn_if_assumed(&self, size: BlockSize) {
        if size.evidence == Evidence::ThisCpu {
            self.tell("warning", format!("the model is read in {size}"));
        }
    }

    /// Loads and checks a model, and passes its warnings on.
    pub(super) fn load(&self, path: &Path) -> Result<Model> {
        let loaded = crate::load_with_warnings(path)?;
        loaded.warnings.iter().for_each(|warning| self.tell("warning", warning));
        crate::infer::check_arity(&loaded.model).context(|| path.display())?;
        Ok(loaded.model)
    }
}
