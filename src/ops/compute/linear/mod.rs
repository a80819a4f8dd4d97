//! Linear algebra.

pub(in crate::ops) mod determinant;
pub(in crate::ops) mod einsum;
pub(in crate::ops) mod grouped;
pub(in crate::ops) mod product;
