//! Passes on shapes: the arithmetic that computes them, and the operators that only change them.

pub mod gemm_reshapes;
mod known_sizes;
pub mod reshape_chains;
pub mod reshape_targets;
pub mod shape_arithmetic;
mod target;

pub(super) use target::{applies_alike_to, proved_nonzero, reshape_to};
