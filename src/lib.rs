//! A pure-Rust ONNX graph optimizer whose levels mirror ONNX Runtime's.

pub mod dim;
mod error;
pub mod exec;
pub mod infer;
mod files;
pub mod ir;
pub mod onnx;
pub mod kernels;
pub mod ops;
pub mod tensor;

pub use error::{Context, Error, Result};
pub use files::{Loaded, Saved, load, load_with_warnings, save};
