//! What a runtime takes. This is all data: nothing here runs a model.
//!
//! A [`Target`] names a runtime. [`passes::Options::target`](crate::passes::Options::target) optimizes for it, and
//! [`portability_to`] lists the nodes that it does not run.
//!
//! ```
//! use graphwright::passes::{Level, Options, optimize};
//! use graphwright::target::{Target, portability_to};
//!
//! let mut model = graphwright::load("examples/six_nodes.onnxtxt")?;
//! optimize(&mut model, &Options::at(Level::Extended))?;
//! assert_eq!(portability_to(&model, Target::TensorRt).gaps[0].operator, "com.microsoft.FusedGemm");
//!
//! let mut options = Options::default();
//! options.target = Target::TensorRt;
//! optimize(&mut model, &options)?;
//! assert!(portability_to(&model, Target::TensorRt).portable);
//! # Ok::<(), graphwright::Error>(())
//! ```

// `table` reads the files in `tables/`, with `condition` and `pitfall`. `support` asks them about one node, and `gaps`
// about a model. `standing` holds operators against the standard instead, which is the test for `any`.

mod block_size;
mod condition;
mod decompositions;
mod gaps;
mod names;
mod pitfall;
mod portability;
mod standing;
mod support;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use block_size::record_block_size;
pub use block_size::{BlockSize, Evidence, block_size};
pub(crate) use condition::Usage;
pub(crate) use decompositions::{decomposition, has_decomposition};
pub use gaps::Gap;
pub(crate) use gaps::Survey;
pub use names::Target;
pub(crate) use pitfall::{Harm, Pitfall};
pub use portability::{DomainUse, NonStandard, Portability, portability, portability_to};
pub use standing::Objection;
pub(crate) use standing::{lost_to_onnx_runtime, objection, objections, unused_imports};
pub use support::Consequence;
pub(crate) use support::Lack;
pub(crate) use table::Mark;
