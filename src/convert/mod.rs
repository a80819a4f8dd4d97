//! Conversions that change a model on request: its sizes, its interface, its precision, or what it asks of a runtime.
//!
//! [`to_standard`] takes back what only ONNX Runtime can run: fused operators and the blocked layout.
//! [`to_opset`] moves a model to an older or newer opset, and [`merge()`] feeds one model into another.

mod batch;
mod channels;
pub(crate) mod constants;
mod cut;
mod expand;
mod half;
mod image;
mod labels;
mod merge;
mod opset;
mod ports;
mod rename;
mod sizes;
mod standard;
mod unblock;
mod values;

pub use batch::free_batch;
pub use cut::{cut, expose};
pub use half::{HalfOptions, Halving, Kept, optimize_to_half, to_half};
pub(crate) use half::{halved_nodes, with_interface_of};
pub use image::{ImageInput, take_image};
pub use labels::{set_denotation, set_metadata, strip};
pub use merge::{MergeOptions, Merged, merge};
pub use opset::{OpsetChange, to_opset};
pub use rename::rename;
pub(crate) use sizes::fix_sizes;
pub use sizes::{fix_dim, fix_shape};
pub(crate) use standard::undo_layout;
pub use standard::{Repair, StandardOptions, to_standard};

// These are defined in other modules, and have their one public path here.
pub use crate::quantize::{
    Budget, BudgetSearch, Calibration, QuantizeOptions, Quantized, QuantizedForm, Quantizer, RaisedLayer, RangeMethod,
    Scheme, SkippedLayer, half_within, quantize_within,
};
pub use crate::target::block_size;
pub use crate::target::{BlockSize, Evidence, Objection};
