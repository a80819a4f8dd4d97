//! The fused kernels by themselves, on plain `f32` slices.
//!
//! Each is compiled for every instruction set, and an [`Isa`] picks one at run time. Sizes that do not fit together
//! are a fault of the calling code and panic, as slice indexing does.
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

pub use graphwright_kernels::{
    Activation, Bias, Gemm, Isa, Matrix, Normalization, PackedMatrix, RightOperand, ThreadPool, Workspace,
};
