//! Mapping files, and handing their pages back once they have been read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use memmap2::Mmap;

use crate::error::{Error, Result};

/// A smaller file is read, which is as fast and leaves it free to change.
const MAPPED_FROM: u64 = 256 << 10;

/// The most that is read from a pipe or a device, which may never end.
const LONGEST_STREAM: u64 = 2 << 30;

/// The live mappings by their first address, since [`Bytes`] does not tell what owns it.
static MAPPINGS: Mutex<BTreeMap<usize, Arc<Mmap>>> = Mutex::new(BTreeMap::new());

fn mappings() -> MutexGuard<'static, BTreeMap<usize, Arc<Mmap>>> {
    MAPPINGS.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Registered(Arc<Mmap>);

impl AsRef<[u8]> for Registered {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        mappings().remove(&self.0.as_ptr().addr());
    }
}

/// The content of a file, mapped if it is large.
pub(crate) fn read(path: &Path) -> Result<Bytes> {
    if path.is_dir() {
        return Err(Error::Usage("this is a folder, not a file".to_owned()));
    }
    read_open(&File::open(path)?)
}

/// As [`read`], for a file that is open and at its start.
pub(super) fn read_open(file: &File) -> Result<Bytes> {
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() >= MAPPED_FROM {
        // SAFETY: the mapping is read-only, and this crate replaces files by renaming, never in place.
        // That no other program changes the file meanwhile is a documented condition of `load`.
        if let Ok(map) = unsafe { Mmap::map(file) } {
            let map = Arc::new(map);
            mappings().insert(map.as_ptr().addr(), Arc::clone(&map));
            return Ok(Bytes::from_owner(Registered(map)));
        }
    }
    let (mut content, limit) = (Vec::new(), metadata.len().max(LONGEST_STREAM));
    content.try_reserve_exact(metadata.len() as usize).map_err(std::io::Error::from)?;
    if file.take(limit + 1).read_to_end(&mut content)? as u64 > limit {
        return Err(Error::Limit("the stream goes on past 2 GiB".to_owned()));
    }
    Ok(content.into())
}

/// Takes these bytes out of the resident set, if they lie in a mapped file. They stay readable.
pub(crate) fn release(bytes: &[u8]) {
    #[cfg(unix)]
    {
        // A fault also maps neighbouring pages, up to a huge page's worth.
        const AROUND: usize = 2 << 20;
        let address = bytes.as_ptr().addr();
        let Some(map) = mappings().range(..=address).next_back().map(|(_, map)| Arc::clone(map)) else { return };
        let offset = address - map.as_ptr().addr();
        if offset < map.len() {
            let (start, end) = (offset.saturating_sub(AROUND), map.len().min(offset + bytes.len()));
            // SAFETY: the range lies in a shared, read-only mapping of a file, so a later read finds the same bytes.
            // A failure only leaves the pages resident.
            let _ = unsafe { map.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, end - start) };
        }
    }
    #[cfg(not(unix))]
    let _ = bytes;
}
