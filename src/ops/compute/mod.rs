//! The operators that compute new numbers, as opposed to moving data.

pub(super) mod declared;
pub(super) mod elementwise;
pub(super) mod linear;
pub(super) mod quantized;
pub(super) mod spatial;
pub(super) mod statistics;
pub(super) mod support;
pub(super) mod temporal;
#[cfg(test)]
mod tests;

pub(crate) use elementwise::activation::biased_activation_of;
pub use elementwise::activation::{Clip, activation_of, fused_activation};
pub(crate) use elementwise::random::generator;
pub(crate) use linear::einsum::einsum_as_matmul;
pub use linear::product::Gemm;
pub use spatial::conv::Conv;
pub use spatial::window::{AutoPad, Window};
pub use statistics::normalization::{BatchNormalization, LayerNormalization};
pub use statistics::reduce::Reduce;
pub use statistics::softmax::Softmax;
