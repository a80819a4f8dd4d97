//! The native part of the Python package. It is private to it: `python/graphwright` holds the public API.

mod errors;
mod golden;
mod jobs;
mod long_call;
mod looking;
mod model;
mod options;
mod rules;
mod session;
mod tensors;
mod timer;

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;

/// Runs the `graphwright` command, and returns its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| graphwright::internal::main(arguments))
}

/// Names the folder of this interpreter's `onnxruntime` package.
#[pyfunction]
fn use_onnxruntime(folder: PathBuf) {
    graphwright::internal::use_python_package(folder);
}

/// Names a command that calls [`serve_if_worker`].
#[pyfunction]
fn use_worker_command(program: OsString, arguments: Vec<OsString>) {
    graphwright::internal::use_worker_command(program, arguments);
}

/// Hosts ONNX Runtime until the caller ends, if this process was started for that.
#[pyfunction]
fn serve_if_worker(py: Python<'_>) {
    py.detach(graphwright::internal::serve_if_worker);
}

/// Ends the workers that no session uses.
#[pyfunction]
fn end_idle_workers(py: Python<'_>) {
    py.detach(graphwright::internal::end_idle_workers);
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(use_onnxruntime, module)?)?;
    module.add_function(wrap_pyfunction!(use_worker_command, module)?)?;
    module.add_function(wrap_pyfunction!(serve_if_worker, module)?)?;
    module.add_function(wrap_pyfunction!(end_idle_workers, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::explain, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::levels, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::merge, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::optimize, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::portability, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::quantize, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::repair, module)?)?;
    module.add_function(wrap_pyfunction!(jobs::verify, module)?)?;
    module.add_class::<jobs::Reply>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Decoder>()?;
    looking::register(module)?;
    golden::register(module)?;
    rules::register(module)
}
