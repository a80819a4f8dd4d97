//! Floats aligned for vector loads, on huge pages where there are enough of them.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// A fixed number of floats that start on a cache line.
pub struct Buffer {
    start: NonNull<f32>,
    len: usize,
}

// SAFETY: a buffer owns its floats, as a `Box<[f32]>` does.
unsafe impl Send for Buffer {}
// SAFETY: a shared buffer only allows reading.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(len: usize) -> Buffer {
        Buffer::try_zeroed(len).unwrap_or_else(|| alloc::handle_alloc_error(layout(len)))
    }

    /// `None` if the system refuses that much memory.
    pub fn try_zeroed(len: usize) -> Option<Buffer> {
        if len == 0 {
            return Some(Buffer { start: NonNull::dangling(), len });
        }
        let layout = (len < isize::MAX as usize / (2 * size_of::<f32>())).then(|| layout(len))?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        // Streaming through small pages costs a TLB miss every 4 KiB. The advice must come before the first write,
        // and covers whole huge pages only, so it wastes no memory.
        #[cfg(all(target_os = "linux", not(miri)))]
        if layout.size() >= HUGE_PAGE {
            // SAFETY: the range is ours, and the advice does not change its contents. A refusal is harmless.
            unsafe { libc::madvise(start.as_ptr().cast(), layout.size() / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
        // SAFETY: exactly these bytes were just allocated.
        unsafe { start.write_bytes(0, layout.size()) };
        Some(Buffer { start: start.cast(), len })
    }
}

fn layout(len: usize) -> Layout {
    let bytes = len.saturating_mul(size_of::<f32>());
    let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
    Layout::from_size_align(bytes, alignment).expect("a buffer fits the address space")
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        // SAFETY: the buffer owns `len` initialized floats.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        // SAFETY: the buffer owns `len` initialized floats, and is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: `try_zeroed` allocated this memory with the same layout.
            unsafe { alloc::dealloc(self.start.as_ptr().cast(), layout(self.len)) };
        }
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "[f32; {}]", self.len)
    }
}
