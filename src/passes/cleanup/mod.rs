//! Passes that remove work without adding any.

pub mod common_subexpressions;
pub mod constant_folding;
pub mod dead_code;
pub mod duplicate_constants;
pub mod duplicate_weights;
pub mod identity;
pub mod no_ops;
pub mod zero_states;
