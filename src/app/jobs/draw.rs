//! Writing an optimization as a page or as pictures.

use std::path::{Path, PathBuf};

use super::{Comparing, Host, Origin, Report, to_opset};
use crate::app::report::{Format, Page, PageReport, WrittenFile};
use crate::check::{LevelsOptions, Verdict};
use crate::error::{Context, Result};
use crate::files::{Pending, protect_models};
use crate::ir::Model;
use crate::passes::{self, Level};

/// The job of `report`.
pub struct Draw<'a> {
    /// What the page calls the model.
    pub name: String,
    /// The files to write. Their extensions choose the formats.
    pub outputs: Vec<PathBuf>,
    /// The level that a picture shows, and at which the page opens.
    pub level: Level,
    /// The opset to convert to first. The converted model is then the original that the page shows.
    pub opset: Option<i64>,
    /// Which passes run.
    pub passes: passes::Options,
    /// How to compare each level's outputs with the model's, if the model is to be run.
    pub verify: Option<Comparing<'a>>,
    /// Whether a page shows the time of each node, if the model is run.
    pub times: bool,
}

impl Draw<'_> {
    /// Does the job, and hands its summary to `show`. Also tells whether a level was found to be wrong.
    pub fn run<T>(
        self,
        mut model: Model,
        origin: Origin,
        host: &dyn Host,
        show: impl FnOnce(&dyn Report) -> Result<T>,
    ) -> Result<(T, bool)> {
        let outputs = self.outputs.iter().map(|path| Output::open(path).context(|| path.display()));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.outputs.iter().try_for_each(|path| protect_models(&model, path))?;
        let passes = self.passes.for_opset(self.opset);
        origin.blame(self.opset.map(|opset| to_opset(&mut model, opset, &passes, host)).transpose())?;
        let verify = self.verify.map(|comparing| comparing(&model)).transpose()?;
        let options = LevelsOptions { passes, verify, ..LevelsOptions::default() };
        let mut page = origin.blame(Page::of(self.name, model, &options))?;
        let shows_times = self.times && outputs.iter().any(|output| output.format == Format::Html);
        options.verify.iter().filter(|_| shows_times).try_for_each(|verify| page.measure(verify))?;

        let written = outputs.into_iter().map(|output| output.write(&page, self.level)).collect::<Result<_>>()?;
        let shown = show(&PageReport { levels: page.summaries(), written })?;
        let mut levels = page.summaries().iter();
        Ok((shown, levels.any(|level| level.verdict() == Some(Verdict::Different) || level.refutation().is_some())))
    }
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
