//! What a runtime takes. This is all data: nothing here runs a model.

mod block_size;
mod names;
mod portability;
mod standing;

pub(crate) use block_size::record_block_size;
pub use block_size::{BlockSize, Evidence, block_size};
pub use names::Target;
pub use portability::{DomainUse, NonStandard, Portability, portability};
pub use standing::Objection;
pub(crate) use standing::{lost_to_onnx_runtime, objection, objections, unused_imports};
