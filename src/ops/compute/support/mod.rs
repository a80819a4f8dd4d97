//! What the families share: the types they compute in, walks over strided data, and checks on facts.

mod facts;
mod number;
mod walk;

pub(in crate::ops) use facts::*;
pub(in crate::ops) use number::*;
pub(in crate::ops) use walk::*;

pub(super) use crate::dim::Dim;
pub(super) use crate::error::{Result, ensure, invalid, unsupported};
pub(super) use crate::ops::work::spend;
pub(super) use crate::ops::{Call, Class, Dims, Fact, Fallback, Op, broadcast_shapes, normalize_axis};
pub(super) use crate::tensor::{DType, Shape, Tensor, element_count};
