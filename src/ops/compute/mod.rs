//! The operators that compute new numbers, as opposed to moving data.

pub(super) mod elementwise;
pub(super) mod linear;
mod support;

pub use elementwise::activation::{Clip, activation_of, fused_activation};
pub use linear::product::Gemm;
