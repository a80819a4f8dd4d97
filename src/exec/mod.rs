//! The native engine: prepares a model once, and runs it many times.

mod control;
mod flatten;
mod interpret;
mod plan;
mod program;
mod signature;

pub use interpret::{Budget, evaluate_node};
pub use plan::{Options, Plan};
