//! Writing a model, and its data file, to a path.

use std::fs;
use std::path::{Path, PathBuf};

use super::names::{escaped, folder_of, has_extension};
use super::pending::{Pending, is_stream};
use crate::error::{Context, Error, Result};
use crate::ir::Model;
use crate::onnx::{self, Encoded, Placement};
use crate::text;

/// What [`save`] wrote.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Saved {
    /// The size of the model's file.
    pub bytes: u64,
    /// The data file beside it, if it has one.
    pub data_file: Option<PathBuf>,
    /// The size of the data file.
    pub data_bytes: u64,
    /// What the user should know about the result, one line each.
    pub warnings: Vec<String>,
}

/// Writes a model: as text if the path ends in `.onnxtxt`, else as binary.
///
/// Weights go to a data file, named as the model plus `.data`, if the model was loaded with one or would
/// pass 2 GiB. Whenever the process stops, the path holds either the earlier model or the new one, whole.
/// It may be the path that the model was loaded from.
///
/// # Errors
/// Name the file and the cause. The earlier files are then as they were.
pub fn save(model: &Model, path: impl AsRef<Path>) -> Result<Saved> {
    let path = path.as_ref();
    let in_place = model.sources.model.is_some() && model.sources.model == entry(path);
    Output { model: &model.with_sound_names(), path, in_place }.save().context(|| path.display())
}

/// Refuses to let an output that is no model, such as a cache, take the place of the model or of its data.
pub(crate) fn protect_sources(model: &Model, output: &Path) -> Result<()> {
    let mut sources = model.sources.model.iter().chain(&model.sources.data);
    if !is_stream(output) && output.canonicalize().is_ok_and(|output| sources.any(|source| *source == output)) {
        return Err(Error::Usage("this is the model or its data file, which would be lost".into()).at(output.display()));
    }
    Ok(())
}

/// The canonical path of what writing to `path` replaces: a link itself, not what it leads to.
fn entry(path: &Path) -> Option<PathBuf> {
    Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?))
}

struct Output<'a> {
    model: &'a Model,
    path: &'a Path,
    /// Whether the output replaces the file that the model came from.
    in_place: bool,
}

impl Output<'_> {
    fn save(&self) -> Result<Saved> {
        if self.path.canonicalize().is_ok_and(|path| self.model.sources.data.contains(&path)) {
            return Err(Error::Usage("this is the input's data file".to_owned()));
        }
        if has_extension(self.path, "onnxtxt") {
            let warning = "text is not lossless: it drops doc strings, node metadata and how weights are stored";
            let saved = self.save_alone(&text::print_file(self.model)?.into_bytes().into())?;
            return Ok(Saved { warnings: vec![warning.to_owned()], ..saved });
        }
        if self.model.sources.data.is_empty() || is_stream(self.path) {
            let (encoded, _) = onnx::encode_with(self.model, Placement::Inline);
            if encoded.len() <= onnx::MAX_MESSAGE || is_stream(self.path) {
                onnx::check_size(&encoded)?;
                return self.save_alone(&encoded);
            }
        }
        self.save_with_data()
    }

    fn prepare(&self, target: &Path, content: &Encoded) -> Result<Pending> {
        let mut pending = Pending::create(target)?;
        pending.copy_permissions(self.path);
        pending.reserve(content.len());
        pending.write_pieces(content.pieces())?;
        // Waiting for the disk takes longer than all else, so it is kept for when the only copy is at stake.
        if self.in_place {
            pending.sync()?;
        }
        Ok(pending)
    }

    fn save_alone(&self, content: &Encoded) -> Result<Saved> {
        self.prepare(self.path, content)?.commit()?;
        Ok(Saved { bytes: content.len(), ..Saved::default() })
    }

    /// The first name for a data file that is usable: `NAME.data`, then `NAME.1.data` and so on.
    fn data_name(&self, is_usable: impl Fn(&str, &Path) -> bool) -> String {
        let model = escaped(self.path.file_name().unwrap_or_default());
        let numbered = (1u64..).map(|number| format!("{model}.{number}.data"));
        let mut names = std::iter::once(format!("{model}.data")).chain(numbered);
        names.find(|name| is_usable(name, &self.path.with_file_name(name))).unwrap_or_default()
    }

    /// Whether an input that stays still needs the file at `path`.
    fn input_needs(&self, path: &Path) -> bool {
        let sources = &self.model.sources;
        let is_input = |path: PathBuf| sources.data.contains(&path) || sources.model.as_ref() == Some(&path);
        let replaces_input = sources.model.is_some() && self.path.canonicalize().ok() == sources.model;
        !replaces_input && path.canonicalize().is_ok_and(is_input)
    }

    fn save_with_data(&self) -> Result<Saved> {
        let name = self.data_name(|_, path| !self.input_needs(path) && !path.is_dir());
        let as_read = (!self.model.sources.data.is_empty())
            .then(|| onnx::encode_with(self.model, Placement::AsRead(&name)))
            .filter(|(encoded, _)| encoded.len() <= onnx::MAX_MESSAGE);
        let moves_all = as_read.is_none();
        let encode = |name: &str| {
            onnx::encode_with(self.model, if moves_all { Placement::Large(name) } else { Placement::AsRead(name) })
        };
        let (encoded, data) = as_read.unwrap_or_else(|| encode(&name));
        onnx::check_size(&encoded)?;
        if data.len() == 0 {
            return self.save_alone(&encoded);
        }
        let data_path = self.path.with_file_name(&name);
        if !self.path.exists() || data_path.symlink_metadata().is_err() {
            return self.save_pair(&encoded, data_path, &data);
        }

        // The earlier model may read the earlier data file, and two files cannot be replaced in one step. So a
        // pair under a spare name bridges the change. A hard link would save writing twice, but ONNX's loader
        // refuses a data file that has two.
        let spare = self.data_name(|other, path| other != name && path.symlink_metadata().is_err());
        let mut bridge = self.save_pair(&encode(&spare).0, self.path.with_file_name(&spare), &data)?;
        let _ = fs::remove_file(&data_path);
        match self.save_pair(&encoded, data_path, &data) {
            Ok(saved) => {
                let _ = fs::remove_file(self.path.with_file_name(&spare));
                Ok(saved)
            }
            Err(error) => {
                bridge.warnings.push(format!("the data file is `{spare}` and not `{name}` ({})", error.root()));
                Ok(bridge)
            }
        }
    }

    /// Puts in place a data file that the earlier model does not read, then the model that reads it.
    fn save_pair(&self, content: &Encoded, data_path: PathBuf, data: &Encoded) -> Result<Saved> {
        let model_file = self.prepare(self.path, content)?;
        let written = self.prepare(&data_path, data).and_then(|pending| Ok(pending.commit()?));
        written.context(|| format!("data file `{}`", data_path.display()))?;
        model_file.commit().inspect_err(|_| drop(fs::remove_file(&data_path)))?;
        Ok(Saved { bytes: content.len(), data_file: Some(data_path), data_bytes: data.len(), warnings: Vec::new() })
    }
}
