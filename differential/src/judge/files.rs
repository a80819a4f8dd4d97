//! Holding a written file to the loaders that took the original.
//!
//! The result is asked first, since it mostly passes, and then the original need not be asked at all.

use std::path::{Path, PathBuf};

use graphwright::ir::Model;

use super::loaders::{Loaders, Sizes};
use super::reference::Reference;
use super::site::{Symptom, Work, explain_in_any_run};
use super::{Check, Fault};

/// Each check gives the remarks to be counted.
pub(super) struct Files<'a> {
    pub loaders: &'a Loaders,
    pub reference: &'a Reference,
    pub work: &'a Work,
}

impl Files<'_> {
    pub fn check_with_onnx(&self, bytes: &[u8]) -> Result<String, Fault> {
        self.check_path(&self.loaders.write("result.onnx", bytes))
    }

    fn check_path(&self, path: &Path) -> Result<String, Fault> {
        let Err(message) = self.loaders.check(path) else { return Ok("checked: ONNX's checker".into()) };
        // ONNX Runtime has put its own normalizations in the default domain.
        if self.work.fuses && message.starts_with("No Op registered for") && message.contains("LayerNormalization") {
            return Ok("ONNX's checker does not know an operator of ONNX Runtime".into());
        }
        if !self.reference.passes_checker.get_or_init(|| self.loaders.check(&self.original()).is_ok()) {
            return Ok("ONNX's checker refuses the original too".into());
        }
        explain_in_any_run(self.reference, self.work, Symptom::Refusal(&message))
            .ok_or_else(|| Fault::new(Check::Checker, message))
    }

    pub fn check_with_tract(&self, bytes: &[u8], sizes: &[Sizes]) -> Result<Vec<String>, Fault> {
        let path = self.loaders.write("result.onnx", bytes);
        sizes.iter().map(|&sizes| self.run_in_tract(&path, sizes)).collect()
    }

    fn run_in_tract(&self, path: &Path, sizes: Sizes) -> Result<String, Fault> {
        let (feed, answers) = (&self.reference.sample.feeds[0], &self.reference.answers[0]);
        let Err(message) = self.loaders.run_in_tract(path, feed, sizes) else {
            return Ok(format!("checked: tract with {sizes}"));
        };
        let runs_original = || {
            let shapes = self.loaders.run_in_tract(&self.original(), feed, sizes);
            shapes.is_ok_and(|shapes| shapes.iter().eq(answers.values().map(|answer| answer.shape())))
        };
        if !self.reference.runs_in_tract[sizes as usize].get_or_init(runs_original) {
            return Ok(format!("tract with {sizes} does not run the original either"));
        }
        explain_in_any_run(self.reference, self.work, Symptom::TractRefusal(&message))
            .ok_or_else(|| Fault::new(Check::Tract, format!("with {sizes}: {message}")))
    }

    /// Writes a model that came with a data file, checks the files, and reads them again.
    pub fn save_with_data_file(&self, model: &Model) -> Result<(Model, String), Fault> {
        let (path, failed) = (self.loaders.path("saved.onnx"), |error| Fault::new(Check::Structure, error));
        // Saving over the files of an earlier model would keep them, and pick other names.
        self.loaders.remove_all("saved.");
        graphwright::save(model, &path).map_err(failed)?;
        Ok((graphwright::load(&path).map_err(failed)?, self.check_path(&path)?))
    }

    fn original(&self) -> PathBuf {
        self.loaders.write("original.onnx", &self.reference.bytes)
    }
}

/// The original, read from a file whose float weights lie in a data file. `None` if ONNX's checker refuses that.
pub(super) fn load_with_data_file(loaders: &Loaders, reference: &Reference) -> Result<Option<Model>, Fault> {
    let path = loaders.write("external.onnx", &reference.bytes);
    let is_valid = loaders.move_weights(&path).and_then(|()| loaders.check(&path)).is_ok();
    is_valid.then(|| graphwright::load(&path)).transpose().map_err(|error| Fault::new(Check::Error, error))
}
