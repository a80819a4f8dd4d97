//! Keeping an output from taking the place of a file that a model needs.

use std::path::{Path, PathBuf};

use super::names::{entry, has_extension};
use super::stream::is_stream;
use crate::error::{Error, Result};
use crate::ir::Model;

/// Refuses to let an output that is no model, such as a cache, take the place of any model or of its data.
pub(crate) fn protect_models(input: &Model, output: &Path) -> Result<()> {
    protect_sources(input, output)?;
    if is_model(output) {
        return Err(Error::Usage("this is a model, which would be lost".into()).at(output.display()));
    }
    Ok(())
}

/// Refuses to let an output take the place of the input, or of any model's data.
pub(crate) fn protect_sources(input: &Model, output: &Path) -> Result<()> {
    let mut sources = input.sources.model.iter().chain(&input.sources.data);
    if output.canonicalize().is_ok_and(|output| sources.any(|source| *source == output)) {
        return Err(Error::Usage("this is the model or its data file, which would be lost".into()).at(output.display()));
    }
    protect_data(output).map_err(|error| error.at(output.display()))
}

/// Refuses to let an output take the place of a model's data file.
pub(super) fn protect_data(output: &Path) -> Result<()> {
    match reader_of(output, output) {
        Some(reader) => Err(Error::Usage(format!("this is the data file of {}", reader.display()))),
        None => Ok(()),
    }
}

/// Whether there is a file at `path` that holds a model.
pub(super) fn is_model(path: &Path) -> bool {
    path.is_file() && !is_stream(path) && super::load(path).is_ok()
}

/// A model that keeps weights in the file `data`, other than the one that writing to `output` replaces.
///
/// A data file lies at or below its model's folder. Beside it a copy may have any name, such as `net.onnx.bak`.
pub(super) fn reader_of(data: &Path, output: &Path) -> Option<PathBuf> {
    let content = data.canonicalize().ok().filter(|content| content.is_file() && !is_stream(data))?;
    let (place, replaced) = (entry(data)?, entry(output)?);
    let files = place.ancestors().skip(1).flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let may_be_model = |path: &PathBuf| {
        path.parent() == place.parent() || has_extension(path, "onnx") || has_extension(path, "onnxtxt")
    };
    // A link to the output will lead to the new model.
    let stays = |path: &PathBuf| *path != replaced && path.canonicalize().is_ok_and(|file| file != replaced);
    let reads = |path: &PathBuf| super::load(path).is_ok_and(|model| model.sources.data.contains(&content));
    files.map(|file| file.path()).filter(may_be_model).filter(|path| path.is_file()).filter(stays).find(reads)
}
