//! `graphwright report`

use std::path::{Path, PathBuf};

use clap::Args;

use super::args::{CheckArgs, PassArgs};
use super::{Console, Status};
use crate::app::report::{Format, Page, PageReport, WrittenFile};
use crate::check::{LevelsOptions, Verdict};
use crate::error::{Context, Result};
use crate::files::{Pending, protect_models};
use crate::passes::{Level, Options};

#[derive(Args)]
pub(super) struct Report {
    /// The model, as a binary or in ONNX's text syntax
    model: PathBuf,
    /// Where to write: a page (.html), a picture (.svg) or a Graphviz file (.dot); may be repeated
    #[arg(short, long, value_name = "FILE", required = true)]
    pub(super) output: Vec<PathBuf>,
    /// The level that a picture shows, and at which the page opens: disable, basic, extended or all
    #[arg(long, default_value_t = Level::Basic)]
    level: Level,
    /// Do not run the model
    #[arg(long, conflicts_with = "CheckArgs")]
    no_verify: bool,
    /// Do not measure the time of each node
    #[arg(long)]
    no_times: bool,
    /// Check each rewrite by itself, and show whether it is proved, tested, skipped or refuted
    #[arg(long)]
    prove: bool,
    #[command(flatten)]
    passes: PassArgs,
    #[command(flatten)]
    check: CheckArgs,
}

/// A file that is open, so that a bad path is refused before the work starts.
struct Output<'a> {
    path: &'a Path,
    format: Format,
    file: Pending,
}

impl Output<'_> {
    fn open(path: &Path) -> Result<Output<'_>> {
        Ok(Output { path, format: Format::of(path)?, file: Pending::create(path)? })
    }

    fn write(mut self, page: &Page, level: Level) -> Result<WrittenFile> {
        let (path, text) = (self.path, page.render(self.format, level)?);
        self.file.write_pieces([text.as_bytes()]).context(|| path.display())?;
        self.file.commit().context(|| path.display())?;
        Ok(WrittenFile { path: path.display().to_string(), format: self.format, bytes: text.len() as u64 })
    }
}

impl Report {
    pub(super) fn execute(self, console: &Console) -> Result<Status> {
        let outputs = self.output.iter().map(|path| Output::open(path).context(|| path.display()));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let model = console.load(&self.model)?;
        self.output.iter().try_for_each(|path| protect_models(&model, path))?;
        let verify = (!self.no_verify).then(|| self.check.options(&model)).transpose()?;
        let passes = Options { prove: self.prove, ..self.passes.options(Level::All) };
        let options = LevelsOptions { passes, verify, ..LevelsOptions::default() };
        let name = self.model.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut page = Page::of(name, model, &options).context(|| self.model.display())?;
        let shows_times = !self.no_times && outputs.iter().any(|output| output.format == Format::Html);
        options.verify.iter().filter(|_| shows_times).try_for_each(|verify| page.measure(verify))?;

        let written = outputs.into_iter().map(|output| output.write(&page, self.level)).collect::<Result<_>>()?;
        console.report(&PageReport { levels: page.summaries(), written })?;
        let differs = page
            .summaries()
            .iter()
            .any(|summary| summary.verdict() == Some(Verdict::Different) || summary.refutation().is_some());
        Ok(if differs { Status::No } else { Status::Yes })
    }
}
