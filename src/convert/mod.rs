//! Conversions that change a model on request: its sizes, its interface, its precision, or what it asks of a runtime.
//!
//! [`to_standard`] takes back what only ONNX Runtime can run: fused operators and the blocked layout.
//! [`to_opset`] moves a model to an older or newer opset.

mod batch;
mod block_size;
mod constants;
mod cut;
mod expand;
mod half;
mod labels;
mod opset;
mod ports;
mod quantize;
mod retired;
mod sizes;
mod standard;
mod standing;
mod unblock;

pub use batch::free_batch;
#[doc(hidden)]
pub use block_size::block_size;
pub(crate) use block_size::record_block_size;
pub use block_size::{BlockSize, Evidence};
pub(crate) use constants::unlisted_weights;
pub use cut::cut;
pub(crate) use half::with_interface_of;
pub use half::{HalfOptions, Halving, Kept, optimize_to_half, to_half};
pub use labels::{set_denotation, set_metadata, strip};
pub use opset::{OpsetChange, to_opset};
pub use quantize::{Calibration, QuantizeOptions, Quantized, QuantizedForm, Quantizer, RangeMethod, SkippedLayer};
pub use sizes::{fix_dim, fix_shape};
pub use standard::{Repair, StandardOptions, to_standard};
pub use standing::Objection;
pub(crate) use standing::{lost_to_onnx_runtime, objections, unused_imports};
