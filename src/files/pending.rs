//! A file that takes its place only once it is complete.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::folder::folder_of;
use super::mapped;
use crate::error::{Error, Result, invalid};

/// How much of a mapped weight is resident at a time.
const CHUNK: usize = 4 << 20;

/// An output being written. Dropping it leaves the target as it was, and nothing else behind.
pub(crate) struct Pending {
    file: File,
    /// Absent for a pipe or a device, which cannot be replaced and is written directly.
    temporary: Option<TempPath>,
    target: PathBuf,
}

/// Whether a path is a pipe or a device, or a name for an open descriptor such as `/dev/stdout`.
pub(super) fn is_stream(path: &Path) -> bool {
    let names_descriptor =
        ["/dev", "/dev/fd", "/proc/self/fd"].iter().any(|&place| folder_of(path) == Path::new(place));
    fs::metadata(path).is_ok_and(|found| !found.is_dir() && (names_descriptor || !found.is_file()))
}

impl Pending {
    pub fn create(target: &Path) -> Result<Pending> {
        if target.is_dir() || target.file_name().is_none() {
            return Err(Error::Usage("this is a folder, not a file".to_owned()));
        }
        if is_stream(target) {
            return Ok(Pending { file: File::create(target)?, temporary: None, target: target.to_owned() });
        }
        let folder = folder_of(target);
        if !folder.is_dir() {
            return Err(invalid!("the folder `{}` does not exist", folder.display()));
        }
        // Opened the ordinary way, so that the file gets ordinary permissions and not a temporary file's.
        let create = |path: &Path| File::create_new(path);
        let (file, temporary) =
            tempfile::Builder::new().prefix("graphwright-").suffix(".tmp").make_in(folder, create)?.into_parts();
        if let Some(earlier) = fs::symlink_metadata(target).ok().filter(fs::Metadata::is_file) {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(earlier.permissions());
        }
        Ok(Pending { file, temporary: Some(temporary), target: target.to_owned() })
    }

    /// Writes the pieces in order, without leaving mapped ones resident.
    pub fn write_pieces<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
        for chunk in pieces.into_iter().flat_map(|piece| piece.chunks(CHUNK)) {
            self.file.write_all(chunk)?;
            mapped::release(chunk);
        }
        Ok(())
    }

    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Moves the file into place, in one step.
    pub fn commit(self) -> io::Result<()> {
        drop(self.file);
        self.temporary.map_or(Ok(()), |temporary| temporary.persist(&self.target).map_err(|failed| failed.error))
    }
}
