//! Finding a model's data files without leaving its folder.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::mapped;
use super::names::folder_of;
use super::stream::is_stream;
use crate::error::{Context, Result, ensure, invalid};
use crate::ir::{DataFiles, refuse_failed_download};

/// The data files of one model, each opened once.
pub(crate) struct Folder<'a> {
    model: &'a Path,
    by_location: FxHashMap<String, Bytes>,
    by_path: IndexMap<PathBuf, Bytes>,
}

impl<'a> Folder<'a> {
    pub fn of(model: &'a Path) -> Folder<'a> {
        Folder { model, by_location: FxHashMap::default(), by_path: IndexMap::new() }
    }

    /// The canonical paths of the files that were opened.
    pub fn into_paths(self) -> Vec<PathBuf> {
        self.by_path.into_keys().collect()
    }

    fn resolve(&self, location: &str) -> Result<PathBuf> {
        let descends = Path::new(location).components().all(|c| matches!(c, Component::Normal(_) | Component::CurDir));
        ensure!(descends, "it must lie inside the model's folder, at a relative path without `..`");
        ensure!(!is_stream(self.model), "a model that comes from a pipe has no folder to hold it");
        let folder = folder_of(self.model);
        let path = folder.join(location).canonicalize().map_err(|error| match error.kind() {
            ErrorKind::NotFound => invalid!("it is missing; it belongs in the model's folder"),
            _ => error.into(),
        })?;
        // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
        let is_inside = path.starts_with(folder.canonicalize()?)
            || self.model.canonicalize().is_ok_and(|model| path.parent() == model.parent());
        ensure!(is_inside, "it is a link that leads outside the model's folder");
        ensure!(path.is_file(), "it is not a regular file");
        Ok(path)
    }

    fn read(&mut self, location: &str) -> Result<Bytes> {
        let path = self.resolve(location)?;
        let content = self.by_path.get(&path).cloned().map_or_else(|| mapped::read(&path), Ok)?;
        refuse_failed_download(&content)?;
        self.by_path.insert(path, content.clone());
        self.by_location.insert(location.to_owned(), content.clone());
        Ok(content)
    }
}

impl DataFiles for Folder<'_> {
    fn open(&mut self, location: &str) -> Result<Bytes> {
        match self.by_location.get(location) {
            Some(content) => Ok(content.clone()),
            None => self.read(location).context(|| format!("data file `{location}`")),
        }
    }
}
