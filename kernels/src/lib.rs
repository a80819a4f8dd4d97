//! Arithmetic on plain `f32` slices: matrix products, convolutions, attention and element-wise work.
//!
//! Each kernel is written once, against an abstract vector, and compiled for every instruction set; an [`Isa`]
//! picks one at run time. Nothing here knows about graphs. Sizes that do not fit together are a fault of the
//! calling code and panic, as slice indexing does.
//!
//! This is a crate of its own so that editing a pass does not compile it again. Programs use it through
//! `graphwright::kernels`; whatever that leaves out may change in any release.

mod activation;
mod attention;
mod buffer;
mod conv;
mod gemm;
mod math;
mod matrix;
mod normalize;
mod pooling;
mod quantize;
mod reduce;
mod rows;
mod simd;
mod strided;
#[cfg(test)]
mod tests;
mod threads;
mod tiling;
mod window;
mod workspace;

pub use activation::Activation;
pub use attention::{Attention, Head};
pub use buffer::Buffer;
pub use conv::{Chain, ConvShape, Convolution, Epilogue, Filters, Link, LinkOperands, Storage};
pub use gemm::{Bias, Gemm, PackedMatrix, RightOperand};
pub use matrix::Matrix;
pub use normalize::Normalization;
pub use pooling::{Pool, Pooling};
pub use quantize::quantize_to_range;
pub use reduce::Reduction;
pub use simd::Isa;
pub use strided::{Arithmetic, Walk};
pub use threads::ThreadPool;
pub use window::Axis;
pub use workspace::Workspace;
