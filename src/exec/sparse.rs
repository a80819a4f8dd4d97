//! Initializers as dense tensors, however they are stored.

use crate::error::{Error, Result, ensure, invalid, unsupported};
use crate::ir::{Initializer, SparseTensor};
use crate::tensor::{Tensor, element_count};

/// All the elements of an initializer.
pub(super) fn dense(initializer: &Initializer) -> Result<Tensor> {
    match initializer {
        Initializer::Dense(stored) => Ok(stored.tensor.clone()),
        Initializer::Sparse(sparse) => densify(sparse),
    }
}

fn densify(sparse: &SparseTensor) -> Result<Tensor> {
    let (values, indices) = (&sparse.values.tensor, &sparse.indices.tensor);
    let size = values.dtype().size().ok_or_else(|| unsupported!("a sparse tensor of {}", values.dtype()))?;
    let shape: Result<Vec<usize>, _> = sparse.dims.iter().map(|&size| usize::try_from(size)).collect();
    let shape = shape.map_err(|_| invalid!("shape {:?} has a negative size", sparse.dims))?;
    let count = element_count(&shape)?;
    // Indices are either flat, or one row of coordinates for each value.
    let bounds = if indices.rank() == 1 { vec![count] } else { shape.clone() };
    ensure!(!bounds.is_empty() && indices.len() == values.len() * bounds.len(), "its indices do not match its values");

    let mut bytes = Vec::new();
    let len = count.saturating_mul(size);
    bytes.try_reserve_exact(len).map_err(|_| Error::Limit(format!("{shape:?} does not fit in memory")))?;
    bytes.resize(len, 0);
    for (coordinates, value) in indices.to_i64s()?.chunks(bounds.len()).zip(values.bytes().chunks(size)) {
        let flat = coordinates.iter().zip(&bounds).try_fold(0, |flat, (&index, &bound)| {
            usize::try_from(index).ok().filter(|&index| index < bound).map(|index| flat * bound + index)
        });
        let flat = flat.ok_or_else(|| invalid!("index {coordinates:?} is outside {shape:?}"))?;
        bytes[flat * size..][..size].copy_from_slice(value);
    }
    Tensor::from_bytes(values.dtype(), &shape, bytes.into())
}
