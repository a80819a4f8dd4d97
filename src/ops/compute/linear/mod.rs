//! Linear algebra.

pub(in crate::ops) mod product;
