//! The part of `optimize` that times alternatives.

use std::ffi::OsString;
use std::path::PathBuf;

use super::Host;
use crate::check::VerifyOptions;
use crate::error::Result;
use crate::files;
use crate::ir::Model;
use crate::passes;
use crate::tune::{self, End, Runtime, TuneOptions, Tuning};

/// How to tune.
pub struct Tune {
    /// What times the candidates; by default the target's own runtime.
    pub runtime: Option<Box<dyn Runtime>>,
    /// The interpreter that reaches OpenVINO and OpenCV.
    pub python: OsString,
    /// The budget, and how to stop early. The inputs and the tolerance are those of the comparison.
    pub options: TuneOptions,
    /// Where to save the choices.
    pub record: Option<PathBuf>,
}

impl Tune {
    pub(super) fn run(
        self,
        model: &Model,
        passes: &passes::Options,
        comparing: VerifyOptions,
        host: &dyn Host,
    ) -> Result<Tuning> {
        let threads = comparing.threads.unwrap_or(1);
        let runtime = self.runtime.map_or_else(|| tune::runtime_of(passes.target, threads, &self.python), Ok)?;
        let options = TuneOptions { inputs: comparing.given, tolerance: comparing.tolerance, ..self.options };
        if let Some(path) = &self.record {
            files::protect_models(model, path)?;
        }

        let (mut bar, mut saved) = (host.progress(), passes.choices.clone());
        let tuning = tune::tune(model, passes, &*runtime, &options, |progress| {
            bar(progress.elapsed.as_millis() as usize, options.budget.as_millis() as usize);
            // Each gain is saved at once, so that whatever ends the run loses none. The last write reports a failure.
            if let Some(path) =
                self.record.as_ref().filter(|path| *progress.choices != saved && !files::is_stream(path))
            {
                saved = progress.choices.clone();
                let _ = saved.save(path);
            }
        })?;
        drop(bar);
        match tuning.end {
            End::Finished => {}
            End::OutOfTime => {
                host.tell("hint", &"tuning ran out of time, and may find more with a longer --tune-seconds")
            }
            End::Stopped => host.tell("warning", &"tuning was interrupted; the result has what it had found by then"),
        }
        self.record.iter().try_for_each(|path| tuning.choices.save(path))?;
        Ok(tuning)
    }
}
