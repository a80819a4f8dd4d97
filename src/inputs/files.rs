//! Reading a model's inputs from the files that people have them in.

use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::exec::check_feed;
use crate::files::has_extension;
use crate::ir::Model;
use crate::npz::{self, Content};
use crate::runtimes::Tensors;

/// Reads the inputs of one run, and checks that they suit the model.
///
/// `path` is an archive, a lone tensor, or a folder with a file for each input, such as ONNX's `test_data_set_0`.
pub(crate) fn read_inputs(model: &Model, path: &Path) -> Result<Tensors> {
    let inputs = read_some_inputs(model, path)?;
    check_feed(model, &inputs).context(|| path.display())?;
    Ok(inputs)
}

/// As [`read_inputs`], without the check. A prompt may leave inputs out.
pub(crate) fn read_some_inputs(model: &Model, path: &Path) -> Result<Tensors> {
    let files = if path.is_dir() { input_files(path).context(|| path.display())? } else { vec![path.to_owned()] };
    let mut inputs = Tensors::new();
    for file in &files {
        let tensors = match npz::read_content(file)? {
            Content::Named(tensors) => tensors,
            Content::Unnamed(tensor) => Tensors::from([(input_for(model, file, files.len() == 1), tensor)]),
        };
        for (name, tensor) in tensors {
            if inputs.insert(name.clone(), tensor).is_some() {
                return Err(Error::Usage(format!("two files hold the input `{name}`")).at(path.display()));
            }
        }
    }
    Ok(inputs)
}

/// The sets of inputs that a folder holds, each for [`read_inputs`], in the order of their names.
pub(crate) fn input_sets(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_data_set = |folder: &Path| folder.join("input_0.pb").is_file();
    if is_data_set(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    let sets =
        list(folder, |path| is_data_set(path) || ["npz", "npy", "pb"].iter().any(|kind| has_extension(path, kind)))?;
    if sets.is_empty() {
        return Err(Error::Usage("the folder has no .npz file, nor an .npy or .pb file or a test data set".into()));
    }
    Ok(sets)
}

/// Whether a folder holds the inputs of one run, and not a run in each file.
pub(crate) fn has_a_file_for_each_input(model: &Model, folder: &Path) -> bool {
    let has_parts = input_files(folder).is_ok();
    let has_archives = list(folder, |path| has_extension(path, "npz")).is_ok_and(|files| !files.is_empty());
    has_parts && !has_archives && (model.required_inputs().count() > 1 || read_inputs(model, folder).is_ok())
}

/// The input that a tensor without a name is for: the one that its file names or numbers, or else the only one.
fn input_for(model: &Model, file: &Path, is_alone: bool) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let is_input = model[model.main()].inputs().iter().any(|port| model[port.value()].name == stem);
    let required: Vec<&str> = model.required_inputs().map(|port| model[port.value()].name.as_str()).collect();
    let position = numbered(file, "input_").or((is_alone && required.len() == 1).then_some(0)).filter(|_| !is_input);
    position.and_then(|position| required.get(position).copied()).unwrap_or(&stem).to_owned()
}

/// The number in a name such as `input_2.pb`.
fn numbered(file: &Path, prefix: &str) -> Option<usize> {
    file.file_stem()?.to_str()?.strip_prefix(prefix)?.parse().ok()
}

fn input_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_tensor = |path: &Path| has_extension(path, "npy") || has_extension(path, "pb");
    let files = list(folder, |path| is_tensor(path) && numbered(path, "output_").is_none())?;
    if files.is_empty() {
        return Err(Error::Usage("the folder has no .npy or .pb file; it needs one for each input".into()));
    }
    Ok(files)
}

/// The wanted entries of a folder, sorted. Hidden ones do not count: macOS leaves a `._NAME` beside each file.
fn list(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let mut entries = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    entries
        .retain(|path| is_wanted(path) && !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
    entries.sort();
    Ok(entries)
}
