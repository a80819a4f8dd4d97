//! Arithmetic on plain `f32` slices: matrix products, convolutions, attention and element-wise work.
//!
//! Each kernel is written once, against an abstract vector, and compiled for every instruction set; an [`Isa`]
//! picks one at run time. Nothing here knows about graphs. Sizes that do not fit together are a fault of the
//! calling code and panic, as slice indexing does.
//!
//! ```
//! use graphwright::kernels::{Activation, Bias, Gemm, Matrix, PackedMatrix, Workspace};
//!
//! let mut workspace = Workspace::new();
//! let weights = PackedMatrix::new(Matrix::new(&[1.0, -1.0, 2.0, -2.0], 2, 2), workspace.isa());
//! let mut y = [0.0; 2];
//! Gemm::new(Matrix::new(&[3.0, 4.0], 1, 2), &weights)
//!     .bias(Bias::PerColumn(&[0.5, 0.5]))
//!     .activation(Activation::Relu)
//!     .run(&mut y, &mut workspace);
//! assert_eq!(y, [11.5, 0.0]);
//! ```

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
pub(crate) use attention::{Attention, Head};
pub(crate) use buffer::Buffer;
pub(crate) use conv::{Chain, ConvShape, Convolution, Epilogue, Filters, Link, LinkOperands, Storage};
pub use gemm::{Bias, Gemm, PackedMatrix, RightOperand};
pub use matrix::Matrix;
pub use normalize::Normalization;
pub(crate) use pooling::{Pool, Pooling};
pub(crate) use quantize::quantize_to_range;
pub(crate) use reduce::Reduction;
pub use simd::Isa;
pub(crate) use strided::{Arithmetic, Walk};
pub use threads::ThreadPool;
pub(crate) use window::Axis;
pub use workspace::Workspace;
