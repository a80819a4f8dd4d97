//! Reading a model from a path.

use std::path::Path;

use bytes::Bytes;

use super::folder::Folder;
use super::format::{self, Format};
use super::mapped;
use crate::error::{Context, Result, invalid};
use crate::ir::{DataFiles, Model, NoDataFiles};
use crate::{onnx, text};

/// A model, and what reading it had to say.
#[derive(Debug)]
#[non_exhaustive]
pub struct Loaded {
    /// The model.
    pub model: Model,
    /// What the file holds that will not be written back, one line each.
    pub warnings: Vec<String>,
}

/// Reads a binary or a text model, whichever the file holds.
///
/// Weights stay in the mapped file and its data files, so nothing may change those in place while
/// the model lives. Replacing or removing them is safe, and so is [`save`](crate::save).
///
/// # Errors
/// Name the file, the node or tensor at fault, and the cause.
pub fn load(path: impl AsRef<Path>) -> Result<Model> {
    Ok(load_with_warnings(path)?.model)
}

/// As [`load`], but also tells what could not be kept.
pub fn load_with_warnings(path: impl AsRef<Path>) -> Result<Loaded> {
    let path = path.as_ref();
    read(path).context(|| path.display())
}

fn read(path: &Path) -> Result<Loaded> {
    let (content, mut folder) = (mapped::read(path)?, Folder::of(path));
    let Loaded { mut model, warnings } = parse(&content, &mut folder)?;
    // Reading the fields between the weights has mapped much of the weights too.
    mapped::release(&content);
    model.sources.model = path.canonicalize().ok();
    model.sources.data = folder.into_paths();
    Ok(Loaded { model, warnings })
}

/// Reads what a file would hold, in either format. It can refer to no data file.
pub fn load_content(content: &Bytes) -> Result<Loaded> {
    parse(content, &mut NoDataFiles)
}

pub(super) fn parse(content: &Bytes, folder: &mut impl DataFiles) -> Result<Loaded> {
    let (model, warnings) = match format::identify(content)? {
        Format::Binary => onnx::decode_with(content, folder)?,
        Format::Unrecognized => {
            onnx::decode_with(content, folder).context(|| "it does not start as an ONNX model does")?
        }
        Format::Text => (parse_text(content, folder)?, Vec::new()),
    };
    Ok(Loaded { model, warnings })
}

fn parse_text(content: &[u8], folder: &mut impl DataFiles) -> Result<Model> {
    let text =
        format::as_text(content).map_err(|why| invalid!("{why}: the file is neither a binary model nor a text one"))?;
    let parsed = text::parse_file(text, folder);
    // Without a graph's arrow this is some other text, and a syntax error alone would mislead.
    if text.contains("=>") { parsed } else { parsed.context(|| "this is text, but not an ONNX model") }
}
