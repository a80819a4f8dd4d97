//! A file that takes its place only once it is complete.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tempfile::{NamedTempFile, TempPath};

use super::names::folder_of;
use super::{mapped, stream, system};
use crate::error::{Context, Error, Result};

/// How much of a mapped weight is resident at a time.
const CHUNK: usize = 4 << 20;

/// An output being written. Dropping it leaves the target as it was, and nothing else behind.
pub(crate) struct Pending {
    file: File,
    state: State,
    target: PathBuf,
}

enum State {
    /// The file has no name yet, so it vanishes even if the process is killed.
    Unnamed,
    Named(TempPath),
    /// The target is a pipe or a device, which cannot be replaced and is written directly.
    Stream,
}

/// Replaces a file in one step. An error names the file, which is then as it was.
pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    let mut pending = Pending::create(path).context(|| path.display())?;
    pending.write_pieces([content]).and_then(|()| pending.commit()).context(|| path.display())
}

/// Calls `create` with unused names beside `target` until it succeeds.
fn temporary<T>(target: &Path, create: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix("graphwright-").suffix(".tmp").make_in(folder_of(target), create)
}

impl Pending {
    pub fn create(target: &Path) -> Result<Pending> {
        let folder = folder_of(target);
        if target.is_dir() || target.file_name().is_none() {
            return Err(Error::Usage("this is a folder, not a file".to_owned()));
        }
        if !folder.is_dir() {
            return Err(Error::Usage(format!("the folder `{}` does not exist", folder.display())));
        }
        if stream::is_stream(target) {
            return Ok(Pending { file: stream::open(target)?, state: State::Stream, target: target.to_owned() });
        }
        let pending = match system::create_unnamed(folder) {
            Some(file) => Pending { file, state: State::Unnamed, target: target.to_owned() },
            None => Pending::named(target)?,
        };
        pending.copy_permissions(target);
        Ok(pending)
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self.state, State::Stream)
    }

    /// Takes the permissions of the file at `path`, if there is one.
    pub(super) fn copy_permissions(&self, path: &Path) {
        if let Some(earlier) = fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file) {
            // Some file systems have no permissions to set.
            let _ = self.file.set_permissions(earlier.permissions());
        }
    }

    fn named(target: &Path) -> io::Result<Pending> {
        // Opened the ordinary way, so that the file gets ordinary permissions and not a temporary file's.
        let (file, path) = temporary(target, |path| File::create_new(path))?.into_parts();
        Ok(Pending { file, state: State::Named(path), target: target.to_owned() })
    }

    /// Announces the size of the whole content, before it is written.
    pub(super) fn reserve(&self, size: u64) {
        system::preallocate(&self.file, size);
    }

    /// Writes the pieces in order, without leaving mapped ones resident.
    pub fn write_pieces<'a>(&mut self, pieces: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
        for chunk in pieces.into_iter().flat_map(|piece| piece.chunks(CHUNK)) {
            crate::support::interrupt::check().map_err(io::Error::other)?;
            match self.file.write_all(chunk) {
                // A reader such as `head` has seen enough.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
                written => written?,
            }
            mapped::release(chunk);
        }
        Ok(())
    }

    /// Waits until the content is on the disk.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    /// The content, once all of it is written.
    pub(super) fn read(&self) -> Result<Bytes> {
        (&self.file).rewind()?;
        mapped::read_open(&self.file)
    }

    /// Moves the file into place, in one step.
    pub fn commit(self) -> io::Result<()> {
        let path = match self.state {
            State::Stream => return Ok(()),
            State::Named(path) => path,
            State::Unnamed => temporary(&self.target, |path| system::give_name(&self.file, path))?.into_temp_path(),
        };
        drop(self.file);
        path.persist(&self.target).map_err(|failed| failed.error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_changes_only_on_commit() {
        let ways: [fn(&Path) -> Pending; 2] = [|p| Pending::create(p).unwrap(), |p| Pending::named(p).unwrap()];
        for create in ways {
            let folder = tempfile::tempdir().unwrap();
            let target = folder.path().join("out");
            fs::write(&target, "earlier").unwrap();
            for (commits, expected) in [(false, "earlier"), (true, "later")] {
                let mut pending = create(&target);
                pending.write_pieces([&b"la"[..], b"ter"]).unwrap();
                assert_eq!(fs::read_to_string(&target).unwrap(), "earlier");
                if commits {
                    pending.commit().unwrap()
                } else {
                    drop(pending)
                }
                assert_eq!(fs::read_to_string(&target).unwrap(), expected);
                assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
            }
        }
    }
}
