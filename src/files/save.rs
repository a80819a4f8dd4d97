//! Writing a model, and its data file, to a path.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::names::{entry, escaped, has_extension};
use super::pending::Pending;
use super::stream::is_stream;
use super::{load, protect};
use crate::error::{Context, Error, Result};
use crate::ir::{DataFiles, Model, NoDataFiles};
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
/// Weights go to a data file if the model was loaded with one or would pass 2 GiB. It is named as the model plus
/// `.data`, unless another model needs the file of that name. Whenever the process stops, the path holds either the
/// earlier model or the new one, whole. It may be the path that the model was loaded from.
///
/// # Errors
/// Name the file and the cause. The earlier files are then as they were.
pub fn save(model: &Model, path: impl AsRef<Path>) -> Result<Saved> {
    stage(model, path.as_ref())?.commit()
}

/// Writes a model as [`save`] does, but leaves it in temporary files.
pub(crate) fn stage<'a>(model: &'a Model, path: &'a Path) -> Result<Staged<'a>> {
    let in_place = model.sources.model.is_some() && model.sources.model == entry(path);
    let output = Output { model: model.with_sound_names(), path, in_place };
    let (file, data) = output.write().context(|| path.display())?;
    Ok(Staged { output, file, data })
}

/// A model that is written, but not yet in place. Dropping it leaves everything as it was.
pub(crate) struct Staged<'a> {
    output: Output<'a>,
    file: Written,
    data: Option<Data>,
}

struct Output<'a> {
    model: Cow<'a, Model>,
    path: &'a Path,
    /// Whether the output replaces the file that the model came from.
    in_place: bool,
}

/// A file with its content. A stream cannot take anything back, so it gets the content only on commit.
struct Written {
    pending: Pending,
    content: Encoded,
}

struct Data {
    name: String,
    file: Written,
    /// Whether it also holds the large weights that the input had inline.
    moves_all: bool,
}

impl Staged<'_> {
    /// Reads the model from the very bytes that [`Staged::commit`] puts in place.
    pub fn load(&self) -> Result<Model> {
        let read = || match &self.data {
            Some(data) => load::parse(&self.file.read()?, &mut OneFile(data.file.read()?)),
            None => load::parse(&self.file.read()?, &mut NoDataFiles),
        };
        Ok(read().context(|| format!("{}, as written", self.output.path.display()))?.model)
    }

    /// Puts the files in place.
    pub fn commit(self) -> Result<Saved> {
        let Staged { output, file, data } = self;
        let saved = match data {
            Some(data) => output.replace_pair(file, data),
            None => file.commit().map(|bytes| Saved { bytes, ..Saved::default() }),
        };
        let mut saved = saved.context(|| output.path.display())?;
        if output.is_text() {
            let warning = "text is not lossless: it drops doc strings, node metadata and how weights are stored";
            saved.warnings.push(warning.to_owned());
        }
        Ok(saved)
    }
}

/// The data file of a model that has only one.
struct OneFile(Bytes);

impl DataFiles for OneFile {
    fn open(&mut self, _: &str) -> Result<Bytes> {
        Ok(self.0.clone())
    }
}

impl Written {
    fn read(&self) -> Result<Bytes> {
        if self.pending.is_stream() { Ok(self.content.to_vec().into()) } else { self.pending.read() }
    }

    /// Returns the size.
    fn commit(mut self) -> Result<u64> {
        if self.pending.is_stream() {
            self.pending.write_pieces(self.content.pieces())?;
        }
        self.pending.commit()?;
        Ok(self.content.len())
    }
}

impl Output<'_> {
    fn is_text(&self) -> bool {
        has_extension(self.path, "onnxtxt")
    }

    fn write(&self) -> Result<(Written, Option<Data>)> {
        if self.path.canonicalize().is_ok_and(|path| self.model.sources.data.contains(&path)) {
            return Err(Error::Usage("this is the input's data file".to_owned()));
        }
        if !self.in_place && !protect::is_model(self.path) {
            protect::protect_data(self.path)?;
        }
        if self.is_text() {
            return Ok((self.prepare(self.path, text::print_file(&self.model)?.into_bytes().into())?, None));
        }
        if self.model.sources.data.is_empty() || is_stream(self.path) {
            let (encoded, _) = onnx::encode_with(&self.model, Placement::Inline);
            if encoded.len() <= onnx::MAX_MESSAGE || is_stream(self.path) {
                onnx::check_size(&encoded)?;
                return Ok((self.prepare(self.path, encoded)?, None));
            }
        }
        let name = self.data_name(|path| self.may_replace(path));
        self.write_pair(name, self.model.sources.data.is_empty())
    }

    fn write_pair(&self, name: String, moves_all: bool) -> Result<(Written, Option<Data>)> {
        let placement = if moves_all { Placement::Large(&name) } else { Placement::AsRead(&name) };
        let (encoded, data) = onnx::encode_with(&self.model, placement);
        if encoded.len() > onnx::MAX_MESSAGE && !moves_all {
            return self.write_pair(name, true);
        }
        onnx::check_size(&encoded)?;
        let model_file = self.prepare(self.path, encoded)?;
        if data.len() == 0 {
            return Ok((model_file, None));
        }
        let file = self.prepare(&self.path.with_file_name(&name), data).context(|| format!("data file `{name}`"))?;
        Ok((model_file, Some(Data { name, file, moves_all })))
    }

    fn prepare(&self, target: &Path, content: Encoded) -> Result<Written> {
        let mut pending = Pending::create(target)?;
        if !pending.is_stream() {
            pending.copy_permissions(self.path);
            pending.reserve(content.len());
            pending.write_pieces(content.pieces())?;
            // Waiting for the disk takes longer than all else, so it is kept for when the only copy is at stake.
            if self.in_place {
                pending.sync()?;
            }
        }
        Ok(Written { pending, content })
    }

    /// The first name for a data file that is usable: `NAME.data`, then `NAME.1.data` and so on.
    fn data_name(&self, is_usable: impl Fn(&Path) -> bool) -> String {
        let model = escaped(self.path.file_name().unwrap_or_default());
        let numbered = (1u64..).map(|number| format!("{model}.{number}.data"));
        let mut names = std::iter::once(format!("{model}.data")).chain(numbered);
        names.find(|name| is_usable(&self.path.with_file_name(name))).unwrap_or_default()
    }

    /// Whether no model that stays needs the file at `path`.
    fn may_replace(&self, path: &Path) -> bool {
        let sources = &self.model.sources;
        let replaces_input = sources.model.is_some() && self.path.canonicalize().ok() == sources.model;
        let input_needs = !replaces_input && path.canonicalize().is_ok_and(|path| sources.data.contains(&path));
        let is_other = path.is_dir() || is_stream(path) || protect::is_model(path);
        !is_other && !input_needs && protect::reader_of(path, self.path).is_none()
    }

    fn replace_pair(&self, file: Written, data: Data) -> Result<Saved> {
        let (name, data_path) = (data.name.clone(), self.path.with_file_name(&data.name));
        if !self.path.exists() || data_path.symlink_metadata().is_err() {
            return self.commit_pair(file, Some(data));
        }
        // The earlier model may read the earlier data file, and two files cannot be replaced in one step. So a
        // pair under a spare name bridges the change. A hard link would save writing twice, but ONNX's loader
        // refuses a data file that has two.
        let spare = self.data_name(|path| path.symlink_metadata().is_err());
        let (bridge_file, bridge_data) = self.write_pair(spare.clone(), data.moves_all)?;
        let mut bridge = self.commit_pair(bridge_file, bridge_data)?;
        match self.commit_pair(file, Some(data)) {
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
    fn commit_pair(&self, file: Written, data: Option<Data>) -> Result<Saved> {
        let mut saved = Saved::default();
        if let Some(Data { name, file, .. }) = data {
            saved.data_bytes = file.commit().context(|| format!("data file `{name}`"))?;
            saved.data_file = Some(self.path.with_file_name(name));
        }
        saved.bytes = file.commit().inspect_err(|_| drop(saved.data_file.as_ref().map(fs::remove_file)))?;
        Ok(saved)
    }
}
