//! Models as files: telling their format, mapping them, and replacing them safely.

mod folder;
mod format;
mod load;
mod mapped;
mod names;
mod pending;
mod protect;
mod save;
mod stream;
mod system;
#[cfg(test)]
mod tests;

pub(crate) use folder::Folder;
pub(crate) use format::as_text;
pub use load::{Loaded, load, load_content, load_with_warnings};
pub(crate) use mapped::{read, release};
pub(crate) use names::{entry, has_extension, serialize_path};
pub(crate) use pending::{Pending, write};
pub(crate) use protect::{protect_models, protect_sources};
pub use save::{Saved, save};
pub(crate) use save::{Staged, stage};
pub(crate) use stream::{is_stream, shared_with};
