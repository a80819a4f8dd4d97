//! Pipes, devices and open descriptors, which cannot be replaced and are written directly.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::names::folder_of;
use crate::error::{Error, Result};

/// As many links as Linux follows.
const MOST_LINKS: usize = 40;

/// Whether a path is a pipe or a device, or a name for an open descriptor such as `/dev/stdout`.
pub(crate) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_dir() && (!found.is_file() || names_descriptor(path)))
}

fn names_descriptor(path: &Path) -> bool {
    let follow = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    let steps = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS);
    let mut folders = steps.filter_map(|step| folder_of(&step).canonicalize().ok());
    folders.any(|folder| folder == Path::new("/dev/fd") || folder.starts_with("/proc") && folder.ends_with("fd"))
}

/// Opens a stream for writing. A descriptor may stand for a file, whose content must not be lost or added to.
pub(super) fn open(path: &Path) -> Result<File> {
    if fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Err(Error::Usage("this leads to a file that is not empty; name the file to replace it".to_owned()));
    }
    // A socket cannot be opened a second time.
    Ok(shared_with(path, io::stdout()).map_or_else(|| File::options().write(true).open(path), Ok)?)
}

/// A handle of one of this process's streams, if what is written to `path` would mix with what is written to that.
#[cfg(unix)]
pub(crate) fn shared_with(path: &Path, stream: impl std::os::fd::AsFd) -> Option<File> {
    use std::os::unix::fs::{FileTypeExt, MetadataExt};

    let stream = File::from(stream.as_fd().try_clone_to_owned().ok()?);
    let (named, own) = (fs::metadata(path).ok()?, stream.metadata().ok()?);
    // A terminal and `/dev/null` keep nothing that could be spoiled.
    ((named.dev(), named.ino()) == (own.dev(), own.ino()) && !own.file_type().is_char_device()).then_some(stream)
}

#[cfg(not(unix))]
pub(crate) fn shared_with<S>(_: &Path, _: S) -> Option<File> {
    None
}
