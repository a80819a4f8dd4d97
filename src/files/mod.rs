//! Models as files: telling their format, mapping them, and replacing them safely.

mod folder;
mod format;
mod load;
mod mapped;
mod pending;
mod save;

pub use load::{Loaded, load, load_with_warnings};
pub use save::{Saved, save};
