//! A model that Python holds between calls.

use std::path::PathBuf;

use bytes::Bytes;
use graphwright::{Context, internal, ir};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::long_call::long_call;

/// A loaded model. It never changes: a call that rewrites it returns another.
#[pyclass(frozen, module = "graphwright._native")]
pub struct Model(pub ir::Model);

#[pymethods]
impl Model {
    /// Reads and checks a binary or text file. Also returns the warnings.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<(Model, Vec<String>)> {
        long_call(py, || {
            let loaded = graphwright::load_with_warnings(&path)?;
            internal::check_arity(&loaded.model).context(|| path.display())?;
            Ok((Model(loaded.model), loaded.warnings))
        })
    }

    /// Reads and checks the content of a file, whose weights it shares. Also returns the warnings.
    #[staticmethod]
    fn decode(py: Python<'_>, content: PyBackedBytes) -> PyResult<(Model, Vec<String>)> {
        long_call(py, || {
            let loaded = internal::load_content(&Bytes::from_owner(content))?;
            internal::check_arity(&loaded.model)?;
            Ok((Model(loaded.model), loaded.warnings))
        })
    }

    /// The binary form, with every weight inline.
    fn encode<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &long_call(py, || graphwright::onnx::encode(&self.0))?))
    }

    /// Writes the model, whole or not at all, and returns the warnings.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<Vec<String>> {
        long_call(py, || Ok(graphwright::save(&self.0, path)?.warnings))
    }
}
