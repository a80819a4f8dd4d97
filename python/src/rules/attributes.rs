//! Attributes as Python objects, and back.

use bytes::Bytes;
use graphwright::internal::rules::Fallback;
use graphwright::ir::AttrValue;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::tensors;

/// An attribute that has no Python form, such as a subgraph. It can only be handed on to a new node.
#[pyclass(frozen, module = "graphwright._native")]
pub struct OpaqueAttribute(AttrValue);

pub fn to_python<'py>(py: Python<'py>, value: &AttrValue) -> PyResult<Bound<'py, PyAny>> {
    // ONNX's strings need not be UTF-8.
    let text = |bytes: &Bytes| match str::from_utf8(bytes) {
        Ok(text) => text.into_bound_py_any(py),
        Err(_) => bytes[..].into_bound_py_any(py),
    };
    match value {
        AttrValue::Int(number) => number.into_bound_py_any(py),
        AttrValue::Float(number) => number.into_bound_py_any(py),
        AttrValue::String(bytes) => text(bytes),
        AttrValue::Ints(numbers) => numbers.into_bound_py_any(py),
        AttrValue::Floats(numbers) => numbers.into_bound_py_any(py),
        AttrValue::Strings(strings) => strings.iter().map(text).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py),
        AttrValue::Tensor(stored) => tensors::to_array(py, &stored.tensor),
        other => OpaqueAttribute(other.clone()).into_bound_py_any(py),
    }
}

pub fn default_to_python(py: Python<'_>, default: Fallback) -> PyResult<Bound<'_, PyAny>> {
    match default {
        Fallback::Int(number) => number.into_bound_py_any(py),
        Fallback::Float(number) => number.into_bound_py_any(py),
        Fallback::String(text) => text.into_bound_py_any(py),
    }
}

/// `kind` is what `graphwright.rules` has taken the value for.
pub fn from_python(kind: &str, value: &Bound<'_, PyAny>) -> PyResult<AttrValue> {
    let copy = |bytes: PyBackedBytes| Bytes::copy_from_slice(&bytes);
    Ok(match kind {
        "int" => AttrValue::Int(value.extract()?),
        "float" => AttrValue::Float(value.extract()?),
        "string" => AttrValue::String(copy(value.extract()?)),
        "ints" => AttrValue::Ints(value.extract()?),
        "floats" => AttrValue::Floats(value.extract()?),
        "strings" => AttrValue::Strings(value.extract::<Vec<_>>()?.into_iter().map(copy).collect()),
        "dtype" => AttrValue::Int(tensors::from_array(value)?.dtype().code().into()),
        "tensor" => tensors::from_array(value)?.into(),
        _ => value.cast::<OpaqueAttribute>()?.get().0.clone(),
    })
}
