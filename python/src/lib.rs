//! The native part of the Python package. It is private to it: `python/graphwright` holds the public API.

mod errors;
mod long_call;
mod model;
mod options;
mod tensors;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

/// Runs the `graphwright` command, and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| graphwright::cli::main(arguments))
}

/// Names the folder of this interpreter's `onnxruntime` package.
#[pyfunction]
fn use_onnxruntime(folder: PathBuf) {
    graphwright::internal::use_python_package(folder);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(use_onnxruntime, module)?)?;
    module.add_class::<model::Model>()?;
    Ok(())
}
