//! The inputs on which a model is calibrated and measured.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::{has_a_file_for_each_input, input_sets, read_inputs};
use crate::error::{Context, Result, ensure};
use crate::exec::check_feed;
use crate::ir::Model;
use crate::runtimes::Tensors;

/// Sets of inputs, one run each. Files are read one at a time, so there may be more of them than memory holds.
#[derive(Clone, Debug, Default)]
pub struct Samples(Vec<Sample>);

#[derive(Clone, Debug)]
enum Sample {
    File(PathBuf),
    Given(Tensors),
}

impl Samples {
    /// The samples in these files and folders.
    pub fn find(paths: &[PathBuf]) -> Result<Samples> {
        let mut samples = Samples::default();
        paths.iter().try_for_each(|path| samples.add_files(path))?;
        Ok(samples)
    }

    /// As [`Samples::find`], except that a folder whose files are named after this model's inputs is one sample.
    pub fn find_for(model: &Model, paths: &[PathBuf]) -> Result<Samples> {
        let mut samples = Samples::default();
        for path in paths {
            match has_a_file_for_each_input(model, path) {
                true => samples.0.push(Sample::File(path.clone())),
                false => samples.add_files(path)?,
            }
        }
        Ok(samples)
    }

    /// Adds a file as it is, or a folder's files of tensors and test data sets in the order of their names.
    pub fn add_files(&mut self, path: &Path) -> Result<()> {
        let files = match path.metadata().context(|| path.display())?.is_dir() {
            true => input_sets(path).context(|| path.display())?,
            false => vec![path.to_owned()],
        };
        self.0.extend(files.into_iter().map(Sample::File));
        Ok(())
    }

    /// Adds inputs that are in memory.
    pub fn add(&mut self, inputs: Tensors) {
        self.0.push(Sample::Given(inputs));
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// At most `count` of them, evenly spaced.
    pub(crate) fn spread(&self, count: usize) -> Samples {
        let count = count.min(self.len());
        Samples((0..count).map(|pick| self.0[pick * self.len() / count].clone()).collect())
    }

    /// Takes `count` of them out, evenly spaced. There are more than that.
    pub(crate) fn take_out(&mut self, count: usize) -> Samples {
        let all = self.len();
        Samples((0..count).rev().map(|pick| self.0.remove((pick + 1) * all / count - 1)).collect())
    }

    /// Whether both have one of the same files, or equal inputs in memory.
    pub(crate) fn overlaps(&self, other: &Samples) -> bool {
        let file = |sample: &Sample| if let Sample::File(path) = sample { path.canonicalize().ok() } else { None };
        let files: FxHashSet<PathBuf> = self.0.iter().filter_map(file).collect();
        let is_own = |sample: &Sample| match sample {
            Sample::File(_) => file(sample).is_some_and(|path| files.contains(&path)),
            Sample::Given(inputs) => self.0.iter().any(|own| matches!(own, Sample::Given(own) if own == inputs)),
        };
        other.0.iter().any(is_own)
    }

    /// Reads each of them, and fails on the first that does not suit the model.
    pub(crate) fn check(&self, model: &Model) -> Result<()> {
        self.for_each(model, |_, _| {}, |_| Ok(()))
    }

    /// Reads them all into memory, as inputs for this model.
    pub fn read(&self, model: &Model) -> Result<Vec<Tensors>> {
        let read = |sample: &Sample| match sample {
            Sample::File(path) => read_inputs(model, path),
            Sample::Given(inputs) => Ok(inputs.clone()),
        };
        self.0.iter().map(read).collect()
    }

    /// Hands each set of inputs to `run`, and tells `progress` how many are done, and of how many.
    pub(crate) fn for_each(
        &self,
        model: &Model,
        mut progress: impl FnMut(usize, usize),
        mut run: impl FnMut(&Tensors) -> Result<()>,
    ) -> Result<()> {
        progress(0, self.0.len());
        for (done, sample) in self.0.iter().enumerate() {
            crate::support::interrupt::check()?;
            let (inputs, place) = match sample {
                Sample::File(path) => (read_inputs(model, path)?, path.display().to_string()),
                Sample::Given(inputs) => (inputs.clone(), format!("sample {done}")),
            };
            check_sample(model, &inputs).and_then(|()| run(&inputs)).context(|| place)?;
            progress(done + 1, self.0.len());
        }
        Ok(())
    }
}

fn check_sample(model: &Model, inputs: &Tensors) -> Result<()> {
    check_feed(model, inputs)?;
    let holds_values = inputs.is_empty() || inputs.values().any(|tensor| !tensor.is_empty());
    ensure!(holds_values, "it holds no samples: every input has an axis of size 0");
    for (name, tensor) in inputs.iter().filter(|(_, tensor)| tensor.dtype().is_float() && !tensor.is_finite()) {
        ensure!(!tensor.to_f64s()?.iter().any(|value| value.is_nan()), "the input `{name}` holds NaN");
    }
    Ok(())
}
