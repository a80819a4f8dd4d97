//! The core's errors as the exceptions of `graphwright._errors`.

use std::io::ErrorKind;

use graphwright::Error;
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

/// The exception for an error, chosen by its innermost cause.
pub fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    let class = match error.root() {
        Error::Interrupted => return PyKeyboardInterrupt::new_err(()),
        Error::Invalid(_) => "InvalidModelError",
        Error::Unsupported(_) => "UnsupportedError",
        Error::Usage(_) => "UsageError",
        Error::Limit(_) => "LimitError",
        Error::Engine(_) | Error::Crashed(_) => "EngineError",
        Error::Io(cause) if cause.kind() == ErrorKind::NotFound => "MissingFileError",
        Error::Io(_) => "FileError",
        _ => "Error",
    };
    let build = || py.import("graphwright._errors")?.call_method1("from_native", (class, error.to_string()));
    build().map_or_else(|failure| failure, PyErr::from_value)
}

/// Turns a core result into a Python one.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for graphwright::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| to_python(py, &error))
    }
}
