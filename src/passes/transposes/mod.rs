//! Passes that remove Transposes, each of which copies a whole tensor.

pub mod merge_transposes;
mod permutation;
mod push;
pub mod push_transposes;
pub mod reshaped_transpose;
pub mod transposed_reductions;
pub mod unit_transpose;

pub(super) use permutation::{Permutation, transposed};
