//! Tensors as `(type name, shape, data)`, which `graphwright._arrays` makes of NumPy arrays and back.

use bytes::Bytes;
use graphwright::Error;
use graphwright::check::Tensors;
use graphwright::internal::Context;
use graphwright::tensor::{DType, Tensor};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyList};

use crate::errors::OrRaise;

/// The tensor of an array, or of whatever NumPy makes one of.
pub fn from_array(array: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    from_packed(&array.py().import("graphwright._arrays")?.call_method1("pack", (array,))?)?.or_raise(array.py())
}

/// The tensors of a dictionary of packed arrays.
pub fn from_feed(feed: &Bound<'_, PyDict>) -> PyResult<Tensors> {
    let entry = |(name, packed): (Bound<'_, PyAny>, _)| {
        let name: String = name.extract()?;
        let tensor = from_packed(&packed)?.context(|| format!("input `{name}`")).or_raise(feed.py())?;
        Ok((name, tensor))
    };
    feed.iter().map(entry).collect()
}

fn from_packed(packed: &Bound<'_, PyAny>) -> PyResult<graphwright::Result<Tensor>> {
    let (name, shape, data): (String, Vec<usize>, Bound<'_, PyAny>) = packed.extract()?;
    Ok(match DType::from_name(&name) {
        None => Err(Error::Usage(format!("ONNX has no type {name}"))),
        Some(DType::String) => {
            let strings: Vec<PyBackedBytes> = data.extract()?;
            Tensor::from_strings(&shape, strings.iter().map(|string| Bytes::copy_from_slice(string)).collect())
        }
        Some(dtype) => Tensor::from_bytes(dtype, &shape, Bytes::from_owner(data.extract::<PyBackedBytes>()?)),
    })
}

/// New arrays, by name.
pub fn to_arrays<'py>(py: Python<'py>, tensors: &Tensors) -> PyResult<Bound<'py, PyDict>> {
    let arrays = PyDict::new(py);
    tensors.iter().try_for_each(|(name, tensor)| arrays.set_item(name, to_array(py, tensor)?))?;
    Ok(arrays)
}

/// A new array with a tensor's content.
pub fn to_array<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    let data = match tensor.strings() {
        Some(strings) => PyList::new(py, strings.iter().map(|string| PyBytes::new(py, string)))?.into_any(),
        None => PyByteArray::new(py, tensor.bytes()).into_any(),
    };
    py.import("graphwright._arrays")?.call_method1("unpack", (tensor.dtype().to_string(), tensor.shape(), data))
}
