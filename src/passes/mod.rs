//! The passes, and the four levels that they make up.
//!
//! Each pass is one file, which opens with its pattern, why the rewrite is sound, and when it must not
//! fire. `catalogue.rs` lists them all; [`optimize`] runs the ones that [`Options`] select.
//!
//! The folders group the passes by subject. What several of them share is in `guards.rs`, `bounds.rs`,
//! `scaling.rs` and `near_miss.rs`.

mod algebra;
mod alternatives;
mod attention;
mod bounds;
mod catalogue;
mod cleanup;
mod control;
pub(crate) mod decompose;
mod fused;
mod guards;
mod layout;
mod linear;
mod movement;
mod near_miss;
mod notes;
mod options;
mod pipeline;
mod recognize;
mod scaling;
mod shapes;
mod transposes;

pub use crate::rewrite::level::Level;
pub(crate) use catalogue::{STAGES, is_late, recognizes};
pub use catalogue::{all, find, level_of};
pub(crate) use notes::notes_on;
pub use options::Options;
pub use pipeline::optimize;
pub(crate) use pipeline::{optimize_watched, survey};
