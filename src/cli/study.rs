//! The flags of `optimize` that look into a run: dumps, and the bisection of a failed verification.

use std::path::{Path, PathBuf};

use clap::Args;

use super::Console;
use crate::check::{self, Bisection, Verdict, Verification, VerifyOptions};
use crate::error::{Context, Result};
use crate::files::Pending;
use crate::ir::Model;
use crate::passes::{self, Options};
use crate::text::print_readable;

#[derive(Args)]
#[command(next_help_heading = "Looking into the run")]
pub(super) struct StudyArgs {
    /// Write the graph as text after each pass, into this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// If verification fails, write the smallest golden case that shows the fault
    #[arg(long, value_name = "FILE", requires = "verify")]
    save_case: Option<PathBuf>,
}

impl StudyArgs {
    /// Replays a run up to each of its checkpoints. A file is named by the number of rewrites before it, so the files
    /// sort in order, and `--stop-after` gives the same graph with its weights.
    pub(super) fn dump(&self, console: &Console, model: &Model, options: &Options) -> Result<()> {
        let Some(folder) = &self.dump else { return Ok(()) };
        let record = passes::optimize(&mut model.clone(), options)?;
        std::fs::create_dir_all(folder).context(|| folder.display())?;
        let digits = record.rewrites.len().to_string().len();
        let mut stops = vec![(0, "start".to_owned())];
        stops.extend(record.checkpoints().into_iter().map(|checkpoint| (checkpoint.after, checkpoint.pass)));
        let mut progress = console.progress();
        for (done, &(after, ref name)) in stops.iter().enumerate() {
            progress(done, stops.len());
            let mut state = model.clone();
            passes::optimize(&mut state, &Options { stop_after: Some(after), ..options.clone() })?;
            write_text(&folder.join(format!("{after:0digits$}-{name}.txt")), &print_readable(&state))?;
        }
        drop(progress);
        console.tell("note", format_args!("wrote {} dumps to {}", stops.len(), folder.display()));
        Ok(())
    }

    /// Finds the rewrite at fault if verification failed, and saves its case if that was asked for.
    pub(super) fn bisect(
        &self,
        console: &Console,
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
            Err(_) => bisect().ok().flatten().inspect(|found| console.tell("hint", found.summary())),
        };
        if let Some((path, case)) = self.save_case.as_ref().zip(found.as_ref().and_then(|found| found.case.as_ref())) {
            write_text(path, case)?;
            console.tell("note", format_args!("wrote the golden case to {}", path.display()));
        }
        Ok(found)
    }
}

fn write_text(path: &Path, text: &str) -> Result<()> {
    let mut file = Pending::create(path).context(|| path.display())?;
    file.write_pieces([text.as_bytes()]).and_then(|()| file.commit()).context(|| path.display())
}
