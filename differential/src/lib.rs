//! Random graphs, checked against ONNX Runtime. docs/internals/differential.md describes the method.
//!
//! A seed stands for a [`sample`], which comes from [`generate`] or [`mutate`]. The [`judge`] checks it in a
//! [`worker`] process, and [`shrink`] cuts a failure down to a small [`finding`]. A [`run`] shares seeds out among
//! workers, and the [`tally`] counts it all.

mod edit;
pub mod finding;
pub mod generate;
pub mod judge;
pub mod mutate;
pub mod run;
pub mod sample;
pub mod shrink;
pub mod tally;
pub mod worker;
