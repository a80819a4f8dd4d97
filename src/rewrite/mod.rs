//! Rules propose; only the driver edits.
//!
//! A [`Rule`] reads the graph through [`Node`] and [`Value`], and gives an [`Answer`]: no match, declined
//! with a reason, or a [`Patch`]. The driver then makes the checks that no rule should have to
//! remember, applies the patch, keeps the inferred facts current, and writes each answer to a [`Record`].

mod answer;
mod apply;
mod checks;
mod driver;
mod growth;
mod keep;
mod node;
mod pass;
mod patch;
mod provenance;
mod record;
mod removal;
mod roster;
#[cfg(test)]
mod tests;
mod value;
mod watch;
mod worklist;

pub use crate::ops::{Builder, Call, Class};
pub use answer::{Answer, Match, Miss, OrMiss};
#[doc(inline)]
pub use answer::{decline, matching, require};
pub(crate) use driver::{Driver, Settings};
pub(crate) use growth::WEIGHT_BYTES;
pub use node::Node;
pub(crate) use node::OLDEST_OPSET;
pub use pass::{Pass, Roots, Rule};
pub use patch::Patch;
pub use provenance::Provenance;
pub use record::{Checkpoint, Decline, Record, Rewrite};
pub(crate) use value::OVERRIDABLE;
pub use value::Value;
pub(crate) use watch::{Event, Watcher};
