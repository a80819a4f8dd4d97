//! ONNX Runtime's blocked layout for convolutional networks.
//!
//! `form` says which nodes can run on blocked data, `regions` chooses those that should, `nchwc_layout` rewrites
//! them, `padding` fills their last block, and `epilogue` fuses what follows a blocked Conv into it.

mod elementwise;
mod epilogue;
mod form;
pub(super) mod nchwc_layout;
mod padding;
mod regions;
mod reorders;
mod spatial;
