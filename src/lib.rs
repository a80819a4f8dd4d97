//! A pure-Rust ONNX graph optimizer whose levels mirror ONNX Runtime's.

pub mod check;
pub mod cli;
pub mod convert;
pub mod dim;
mod error;
pub mod exec;
mod files;
pub mod infer;
pub mod ir;
pub mod kernels;
pub mod npz;
pub mod onnx;
pub mod ops;
pub mod passes;
mod report;
pub mod rewrite;
pub mod tensor;
pub mod text;

pub use error::{Context, Error, Result};
pub use files::{Loaded, Saved, load, load_with_warnings, save};
