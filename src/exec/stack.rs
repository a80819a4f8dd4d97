//! Taking a tensor apart along an axis and putting one together, as Loop and Scan do, for any element type.

use bytes::Bytes;

use crate::error::{Result, invalid, unsupported};
use crate::ops::normalize_axis;
use crate::tensor::{DType, Tensor};

/// Elements on their way into a tensor.
enum Parts {
    Plain { dtype: DType, size: usize, bytes: Vec<u8> },
    Strings(Vec<Bytes>),
}

impl Parts {
    fn empty(dtype: DType) -> Result<Parts> {
        match dtype.size() {
            Some(size) => Ok(Parts::Plain { dtype, size, bytes: Vec::new() }),
            None if dtype == DType::String => Ok(Parts::Strings(Vec::new())),
            None => Err(unsupported!("scanning over {dtype}")),
        }
    }

    /// Appends the `index`th run of `len` elements of a tensor of the same type.
    fn push(&mut self, from: &Tensor, index: usize, len: usize) {
        match self {
            Parts::Plain { size, bytes, .. } => bytes.extend(&from.bytes()[index * len * *size..][..len * *size]),
            Parts::Strings(all) => all.extend_from_slice(&from.strings().unwrap_or_default()[index * len..][..len]),
        }
    }

    fn into_tensor(self, shape: &[usize]) -> Result<Tensor> {
        match self {
            Parts::Plain { dtype, bytes, .. } => Tensor::from_bytes(dtype, shape, bytes.into()),
            Parts::Strings(strings) => Tensor::from_strings(shape, strings),
        }
    }
}

/// The part of a tensor at one position of an axis, without that axis.
pub(super) fn slice(tensor: &Tensor, axis: usize, position: usize) -> Result<Tensor> {
    let mut shape = tensor.shape().to_vec();
    let len = shape.remove(axis);
    let mut parts = Parts::empty(tensor.dtype())?;
    if !tensor.is_empty() {
        for outer in 0..shape[..axis].iter().product() {
            parts.push(tensor, outer * len + position, shape[axis..].iter().product());
        }
    }
    parts.into_tensor(&shape)
}

/// Joins at least one tensor along a new axis.
pub(super) fn stack(slices: &[Tensor], axis: i64) -> Result<Tensor> {
    let first = &slices[0];
    if let Some(other) = slices.iter().find(|slice| slice.dtype() != first.dtype() || slice.shape() != first.shape()) {
        return Err(invalid!("a scan output changes from {first:?} to {other:?} between iterations"));
    }
    let mut shape = first.shape().to_vec();
    let axis = normalize_axis(axis, shape.len() + 1)?;
    let mut parts = Parts::empty(first.dtype())?;
    if !first.is_empty() {
        for outer in 0..shape[..axis].iter().product() {
            slices.iter().for_each(|slice| parts.push(slice, outer, shape[axis..].iter().product()));
        }
    }
    shape.insert(axis, slices.len());
    parts.into_tensor(&shape)
}

/// What no tensors of this type and shape give when they are joined along a new axis.
pub(super) fn empty_stack(dtype: DType, mut shape: Vec<usize>, axis: i64) -> Result<Tensor> {
    shape.insert(normalize_axis(axis, shape.len() + 1)?, 0);
    Parts::empty(dtype)?.into_tensor(&shape)
}
