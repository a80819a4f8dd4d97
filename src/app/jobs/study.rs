//! Looking into a run of `optimize`: dumps, the bisection of a failed verification, and the cases of faults.

use std::path::{Path, PathBuf};

use super::Host;
use crate::check::{self, Bisection, Verdict, Verification, VerifyOptions};
use crate::error::{Context, Result};
use crate::files;
use crate::ir::Model;
use crate::passes::{self, Options};
use crate::prove::Refutation;
use crate::text::print_readable;

/// What to write about a run.
#[derive(Default)]
pub struct Study {
    /// The folder for the graph's text after each pass.
    pub dump: Option<PathBuf>,
    /// The file for the smallest golden case that shows a fault.
    pub save_case: Option<PathBuf>,
}

impl Study {
    /// Replays a run up to each of its checkpoints. A file is named by the number of rewrites before it, so the files
    /// sort in order, and `--stop-after` gives the same graph with its weights.
    pub(super) fn dump(&self, host: &dyn Host, model: &Model, options: &Options) -> Result<()> {
        let Some(folder) = &self.dump else { return Ok(()) };
        let record = passes::optimize(&mut model.clone(), options)?;
        std::fs::create_dir_all(folder).context(|| folder.display())?;
        let digits = record.rewrites.len().to_string().len();
        let mut stops = vec![(0, "start".to_owned())];
        stops.extend(record.checkpoints().into_iter().map(|checkpoint| (checkpoint.after, checkpoint.pass)));
        let mut progress = host.progress();
        for (done, &(after, ref name)) in stops.iter().enumerate() {
            progress(done, stops.len());
            let mut state = model.clone();
            passes::optimize(&mut state, &Options { stop_after: Some(after), ..options.clone() })?;
            files::write(&folder.join(format!("{after:0digits$}-{name}.txt")), print_readable(&state).as_bytes())?;
        }
        drop(progress);
        host.tell("note", &format!("wrote {} dumps to {}", stops.len(), folder.display()));
        Ok(())
    }

    /// Finds the rewrite at fault if verification failed, and saves its case if that was asked for.
    pub(super) fn bisect(
        &self,
        host: &dyn Host,
        verified: &Result<Verification>,
        model: &Model,
        options: &Options,
        verify: &VerifyOptions,
    ) -> Result<Option<Bisection>> {
        let bisect = || check::bisect(model, options, verify);
        let found = match verified {
            Ok(verified) if verified.verdict == Verdict::Different => bisect()?,
            Ok(_) => None,
            // An engine that refuses the result gives no verdict and no report, but one rewrite may be the cause.
            Err(_) => bisect().ok().flatten().inspect(|found| host.tell("hint", &found.summary())),
        };
        if let Some((path, case)) = self.save_case.as_ref().zip(found.as_ref().and_then(|found| found.case.as_ref())) {
            save(host, case, model, path)?;
        }
        Ok(found)
    }

    /// Writes the case of a refuted rewrite where that was asked for, or else beside the file that it keeps from being
    /// written. Returns the place, if there is one.
    pub(super) fn save_refutation(
        &self,
        host: &dyn Host,
        refutation: &Refutation,
        model: &Model,
        output: Option<&Path>,
    ) -> Result<Option<PathBuf>> {
        let beside =
            output.filter(|output| !files::is_stream(output)).map(|output| output.with_extension("refuted.onnxtxt"));
        let place = self.save_case.clone().or(beside).zip(refutation.case.as_ref());
        place.map(|(path, case)| save(host, case, model, &path).map(|()| path)).transpose()
    }
}

fn save(host: &dyn Host, case: &str, model: &Model, path: &Path) -> Result<()> {
    files::protect_sources(model, path)?;
    files::write(path, case.as_bytes())?;
    host.tell("note", &format!("wrote the golden case to {}", path.display()));
    Ok(())
}
