//! Passes that fuse decomposed activations and normalizations.
//!
//! They match on meaning: [`polynomial`] reads a stretch of arithmetic as a sum of products, whatever the order of
//! its operands, and a rule then compares coefficients. Each rule is rooted at the one operator that gives its
//! function away, such as `Erf`, and looks both ways from there. Where a rule finds only something like its
//! function, [`obstacles`] names the node that differs.

mod decomposition;
pub mod elu;
pub mod gelu;
pub mod hard_sigmoid;
pub mod leaky_relu;
pub mod mish;
pub mod normalization;
mod obstacles;
pub(super) mod polynomial;
mod sign_choice;
pub mod soft;
pub mod softmax;
mod statistics;
pub mod swish;
