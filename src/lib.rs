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
mod quantize;
pub mod rewrite;
mod runtimes;
mod support;
pub mod target;
pub mod tensor;
pub mod text;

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

    /// The fields and methods that the pages name only in their prose.
    ///
    /// ```
    /// use graphwright::check::{self, golden::Harness};
    /// use graphwright::convert::{Calibration, Quantizer};
    /// use graphwright::kernels::{Normalization, Workspace};
    /// use graphwright::rewrite::{Answer, Miss, Node, Pass, decline};
    /// use graphwright::{Error, dim::Dim, exec, infer::Facts, passes};
    ///
    /// let _ = (Quantizer::probe, Calibration::observe, Dim::known_le, Facts::update, Workspace::with_isa);
    /// let _ = (Node::is_never_zero, Node::is_zero_only_for_empty_input, Node::comes_from_input_shapes);
    /// let _ = (Facts::is_never_zero, Facts::is_zero_only_for_empty_input, Facts::comes_from_input_shapes);
    /// let _ = <dyn check::Session>::time;
    /// let _ = (Pass::rounding, Pass::for_onnx_runtime, exec::Options::with_fuse, None::<Normalization>);
    /// let _ = |options: passes::Options| (options.only, options.skip, options.uncommon_operators);
    /// let _ = |options: exec::Options| (options.threads, options.fuse, options.isa);
    /// let _ = |options: check::VerifyOptions, harness: Harness| (options.fp16, harness.custom);
    /// let _ = |error: Error| matches!(error, Error::Crashed { .. } | Error::Rule { .. });
    /// let _ = |error: Error| -> [Answer; 2] { [Err(decline!("reason")), Err(Miss::failed(error))] };
    /// ```
    struct NamedInProse;
}
