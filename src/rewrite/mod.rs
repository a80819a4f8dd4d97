//! Rules propose; only the driver edits.
//!
//! A [`Rule`] reads the graph through [`Node`] and [`Value`], and gives an [`Answer`]: no match, declined
//! with a reason, or a [`Patch`]. The driver then makes the checks that no rule should have to
//! remember, applies the patch, keeps the inferred facts current, and writes each answer to a [`Record`].

// To follow one rewrite: `worklist` picks a node and `roster` the rules to ask about it. `checks` judges their patch,
// with `removal`, `exactness`, `reach`, `suitability`, `growth` and `keep`, and `apply` carries it out. `fate` notes
// what became of each node. `driver` is the loop around them.

mod answer;
mod apply;
mod checks;
pub(crate) mod choices;
mod context;
mod cost;
mod driver;
mod effort;
mod exactness;
mod exposure;
mod fate;
mod growth;
mod keep;
pub(crate) mod level;
mod node;
mod pass;
mod patch;
pub(crate) mod proposed;
mod provenance;
mod proving;
mod reach;
mod record;
mod removal;
mod roster;
mod settings;
mod suitability;
#[cfg(test)]
mod tests;
mod value;
mod watch;
mod width;
mod worklist;

pub use crate::ops::{Builder, Call, Class, Symbols};
pub use answer::{Answer, Match, Miss, OrMiss};
#[doc(inline)]
pub use answer::{decline, matching, require};
pub(crate) use choices::{EVERY_LAYER, Form};
pub(crate) use cost::USUAL_OPEN_SIZE;
pub(crate) use driver::Driver;
pub use fate::{Fate, FateKind};
pub(crate) use growth::WEIGHT_BYTES;
pub use node::Node;
pub(crate) use node::OLDEST_OPSET;
pub use pass::{Pass, Roots, Rule};
pub use patch::Patch;
pub use provenance::Provenance;
pub(crate) use proving::Proving;
pub use record::{Checkpoint, Decline, Record, Rewrite};
pub(crate) use settings::Settings;
pub(crate) use value::OVERRIDABLE;
pub use value::Value;
pub(crate) use watch::{Event, Watcher};
pub(crate) use width::shows_width;
