//! Operators that sum up, rank or normalize the elements along some axes.

pub(in crate::ops) mod cumulative;
pub(in crate::ops) mod loss;
pub(in crate::ops) mod normalization;
pub(in crate::ops) mod reduce;
pub(in crate::ops) mod softmax;
