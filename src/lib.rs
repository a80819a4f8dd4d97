//! A pure-Rust ONNX graph optimizer whose levels mirror ONNX Runtime's.
//!
//! [`load`] a model, [`passes::optimize`] it, [`check::verify`] it against the original, and [`save`] it.
//! [`exec::Plan`] runs it, and [`rewrite`] is for writing passes of your own.
//!
//! ```
//! use graphwright::passes::{Level, Options, optimize};
//!
//! let mut model = graphwright::load("examples/six_nodes.onnxtxt")?;
//! optimize(&mut model, &Options::at(Level::Extended))?;
//! let operators: Vec<_> = model.nodes(model.main()).map(|node| model[node].op().to_string()).collect();
//! assert_eq!(operators, ["com.microsoft.FusedGemm", "Mul"]);
//! # Ok::<(), graphwright::Error>(())
//! ```

// Some of the crate's private functions serve only the command and the Python package.
#![cfg_attr(not(feature = "app"), allow(dead_code, unused_imports))]

#[cfg(feature = "app")]
mod app;
#[cfg(feature = "app")]
mod bench;
pub mod check;
pub mod convert;
pub mod dim;
mod error;
pub mod exec;
mod files;
pub mod infer;
mod inputs;
#[cfg(feature = "app")]
#[doc(hidden)]
pub mod internal;
pub mod ir;
pub mod kernels;
pub mod npz;
pub mod onnx;
mod ops;
pub mod passes;
pub mod prove;
mod quantize;
pub mod rewrite;
mod runtimes;
mod support;
pub mod target;
pub mod tensor;
pub mod text;
pub mod tune;

// Their types appear in signatures, so callers need these very versions.
#[doc(no_inline)]
pub use {bytes, half, indexmap, ndarray, smallvec};

pub use error::{Error, Result};
pub use files::{Loaded, Saved, load, load_with_warnings, save};

/// Makes the Rust blocks of these pages doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../docs/guide/custom-passes.md")]
    struct CustomPasses;
    #[doc = include_str!("../docs/guide/library.md")]
    struct Library;
    #[doc = include_str!("../docs/guide/studying.md")]
    struct Studying;
}
