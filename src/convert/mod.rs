//! Conversions that change what a model asks of a runtime, and not its answers.
//!
//! [`to_standard`] takes back what only ONNX Runtime can run: fused operators and the blocked layout.

mod block_size;
mod expand;
mod retired;
mod standard;
mod standing;
mod unblock;

pub use block_size::{BlockSize, Evidence, block_size, record_block_size};
pub(crate) use standard::unlisted_weights;
pub use standard::{Repair, StandardOptions, to_standard};
pub use standing::Objection;
pub(crate) use standing::{objections, unused_imports};
