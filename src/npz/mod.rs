//! Named tensors in NumPy's files, which carry a model's inputs and outputs.

mod array;
mod header;
#[cfg(test)]
mod tests;

use std::io::{Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use indexmap::IndexMap;
use zip::read::ZipFile;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::{Context, Error, Result, ensure, invalid, unsupported};
use crate::files::{self, Folder};
use crate::ir::{DataFiles, NoDataFiles, refuse_failed_download};
use crate::onnx;
use crate::tensor::Tensor;

/// An archive may unpack to this many bytes, or to [`MOST_EXPANSION`] times its size if that is more.
const ALWAYS_UNPACKED: u64 = 1 << 30;
const MOST_EXPANSION: u64 = 100;

/// What a file of tensors holds.
pub(crate) enum Content {
    Named(IndexMap<String, Tensor>),
    /// An `.npy` array, or a `TensorProto` without a name.
    Unnamed(Tensor),
}

impl Content {
    fn named(self, otherwise: &str) -> IndexMap<String, Tensor> {
        match self {
            Content::Named(tensors) => tensors,
            Content::Unnamed(tensor) => IndexMap::from([(otherwise.to_owned(), tensor)]),
        }
    }
}

/// Reads an `.npz` archive, an `.npy` array or an ONNX `TensorProto`, whichever the file holds.
///
/// A lone tensor without a name of its own takes the file's, less the extension.
///
/// # Errors
/// Name the file, the array and the cause.
pub fn read(path: impl AsRef<Path>) -> Result<IndexMap<String, Tensor>> {
    let path = path.as_ref();
    Ok(read_content(path)?.named(&path.file_stem().unwrap_or_default().to_string_lossy()))
}

pub(crate) fn read_content(path: &Path) -> Result<Content> {
    files::read(path).and_then(|content| decode_with(&content, &mut Folder::of(path))).context(|| path.display())
}

/// As [`read`], from memory. A lone tensor without a name gets an empty one.
///
/// # Errors
/// Name the array and the cause.
pub fn decode(content: Bytes) -> Result<IndexMap<String, Tensor>> {
    Ok(decode_with(&content, &mut NoDataFiles)?.named(""))
}

fn decode_with(content: &Bytes, data_files: &mut dyn DataFiles) -> Result<Content> {
    ensure!(!content.is_empty(), "the file is empty");
    if content.starts_with(b"PK") {
        return unpack(content).map(Content::Named);
    }
    if content.starts_with(header::MAGIC) {
        return array::decode(content).map(Content::Unnamed);
    }
    refuse_failed_download(content)?;
    let (name, tensor) =
        onnx::decode_tensor(content, data_files).context(|| "it is no .npz or .npy file, and as an ONNX tensor")?;
    Ok(match name.filter(|name| !name.is_empty()) {
        Some(name) => Content::Named(IndexMap::from([(name, tensor)])),
        None => Content::Unnamed(tensor),
    })
}

fn unpack(content: &[u8]) -> Result<IndexMap<String, Tensor>> {
    let damaged = |error| invalid!("the archive is truncated or damaged ({error})");
    let mut archive = ZipArchive::new(Cursor::new(content)).map_err(damaged)?;
    let is_checkpoint = archive.file_names().any(|name| name.ends_with("data.pkl"));
    ensure!(!is_checkpoint, "this is a file of `torch.save`; save the tensors with `numpy.savez`");
    let limit = ALWAYS_UNPACKED.max(content.len() as u64 * MOST_EXPANSION);
    let (mut tensors, mut total) = (IndexMap::new(), 0u64);
    for index in 0..archive.len() {
        require_readable(&archive.by_index_raw(index).map_err(damaged)?)?;
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let name = entry.name().strip_suffix(".npy").unwrap_or(entry.name()).to_owned();
        if entry.is_dir() {
            continue;
        }
        let size = entry.size();
        total = total.saturating_add(size);
        if total > limit {
            return Err(Error::Limit(format!("it unpacks to more than {limit} bytes; save it uncompressed")));
        }
        let tensor = read_entry(&mut entry, size).context(|| format!("array `{name}`"))?;
        total += tensor.strings().map_or(0, size_of_val) as u64;
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}

/// Refuses an entry that is sound, but stored in a way that NumPy never writes.
fn require_readable(entry: &ZipFile<impl Read>) -> Result<()> {
    let obstacle = match entry.compression() {
        _ if entry.encrypted() => "encrypted",
        CompressionMethod::STORE | CompressionMethod::DEFLATE => return Ok(()),
        CompressionMethod::BZIP2 => "compressed with bzip2",
        CompressionMethod::LZMA => "compressed with LZMA",
        CompressionMethod::XZ => "compressed with xz",
        CompressionMethod::ZSTD => "compressed with zstd",
        _ => "compressed with a method other than deflate",
    };
    Err(unsupported!("`{}` is {obstacle}; save it with `numpy.savez` or `numpy.savez_compressed`", entry.name()))
}

fn read_entry(entry: impl Read, size: u64) -> Result<Tensor> {
    // The buffer grows with the data that really comes. Asking for one byte more reaches the checksum.
    let mut bytes = Vec::new();
    entry.take(size + 1).read_to_end(&mut bytes).context(|| "it cannot be unpacked")?;
    ensure!(bytes.len() as u64 == size, "it is damaged: it does not unpack to the {size} bytes that it states");
    array::decode(&bytes.into())
}

/// Writes an uncompressed `.npz` archive, replacing the file in one step. bfloat16 widens to float, as NumPy lacks it.
///
/// # Errors
/// If a tensor has another type that NumPy lacks, or the file cannot be written. An earlier file is then as it was.
pub fn write(path: impl AsRef<Path>, tensors: &IndexMap<String, Tensor>) -> Result<()> {
    let path = path.as_ref();
    files::write(path, &pack(tensors).context(|| path.display())?)
}

fn pack(tensors: &IndexMap<String, Tensor>) -> Result<Vec<u8>> {
    let failed = |error: ZipError| match error {
        ZipError::Io(error) => Error::Io(error),
        other => invalid!("{other}"),
    };
    // Built in memory: the zip writer needs to seek, which a pipe cannot.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, tensor) in tensors {
        let (header, elements) = array::encode(tensor).context(|| format!("tensor `{name}`"))?;
        let entry = format!("{name}.npy");
        ensure!(entry.len() <= usize::from(u16::MAX), "the name `{name:.40}...` is too long for an archive");
        let is_large = (header.len() + elements.len()) as u64 >= u64::from(u32::MAX);
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(is_large);
        archive.start_file(entry, options).map_err(failed)?;
        archive.write_all(&header)?;
        archive.write_all(&elements)?;
    }
    Ok(archive.finish().map_err(failed)?.into_inner())
}
