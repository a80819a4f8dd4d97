//! ONNX Runtime's blocked layout for convolutional networks.
//!
//! `form` says which nodes can run on blocked data, `regions` chooses those that should, `nchwc_layout` rewrites
//! them, and `epilogue` fuses what follows a blocked Conv into it.

mod elementwise;
mod epilogue;
mod form;
pub(super) mod nchwc_layout;
mod regions;
mod reorders;
mod spatial;
