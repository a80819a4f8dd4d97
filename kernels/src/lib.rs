//! Arithmetic on plain slices: products and convolutions of floats and of 8-bit or 4-bit levels, attention,
//! recurrent cells, Fourier transforms and element-wise work.
//!
//! Each kernel is written once, against an abstract vector, and compiled for every instruction set; an [`Isa`]
//! picks one at run time. Nothing here knows about graphs. Sizes that do not fit together are a fault of the
//! calling code and panic, as slice indexing does.
//!
//! This is a crate of its own so that editing a pass does not compile it again. Programs use it through
//! `graphwright::kernels`; whatever that leaves out may change in any release.

mod activation;
mod attention;
mod blockwise;
mod buffer;
mod conv;
mod fourier;
mod gates;
mod gemm;
mod group_norm;
mod halves;
mod integer;
mod math;
mod matrix;
mod normalize;
mod pooling;
mod quantize;
mod reduce;
mod rotary;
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
pub use blockwise::{BlockGemm, BlockWeights, PackedBlocks};
pub use buffer::Buffer;
pub use conv::{Chain, ConvShape, Convolution, Epilogue, Filters, Link, LinkOperands, Storage};
pub use fourier::{Fourier, Signals};
pub use gates::{Gates, Update};
pub use gemm::{Bias, Gemm, PackedMatrix, RightOperand};
pub use group_norm::GroupNorm;
pub use halves::{narrow_to_halves, widen_halves};
pub use integer::{IntegerFilters, IntegerGemm, Left, Levels, PackedLevels, Rescaling, Results};
pub use matrix::Matrix;
pub use normalize::{Normalization, normalize_levels};
pub use pooling::{Pool, Pooling};
pub use quantize::Quantization;
pub use reduce::Reduction;
pub use rotary::Rotation;
pub use simd::{Isa, look_up};
pub use strided::{Arithmetic, Binary, Formula, FormulaWalk, Stored, Term, Unary, Walk};
pub use threads::ThreadPool;
pub use window::Axis;
pub use workspace::Workspace;
