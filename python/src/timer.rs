//! A runtime of the caller's own, which a Python function loads models into.

use std::num::NonZeroUsize;
use std::time::Duration;

use graphwright::check::{Session, Tensors};
use graphwright::ir::Model;
use graphwright::tune::Runtime;
use graphwright::{Error, Result};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::long_call::abort;
use crate::tensors;

/// Holds the caller's function.
pub struct Callable(pub Py<PyAny>);

/// Holds a `graphwright._timers.Loaded`.
struct Loaded(Py<PyAny>);

/// An exception rules out one candidate, but Ctrl-C ends the whole call.
fn calling<T>(call: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| {
        call(py).map_err(|exception| match exception.is_instance_of::<PyException>(py) {
            true => Error::Engine(format!("the timer: {exception}")),
            false => abort(exception),
        })
    })
}

impl Runtime for Callable {
    fn name(&self) -> String {
        "the timer".into()
    }

    fn open(&self, model: &Model) -> Result<Box<dyn Session>> {
        let model = crate::model::Model(model.clone());
        let load =
            |py: Python<'_>| Ok(py.import("graphwright._timers")?.call_method1("Loaded", (&self.0, model))?.unbind());
        Ok(Box::new(Loaded(calling(load)?)))
    }
}

impl Session for Loaded {
    fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        Ok(self.time(inputs, NonZeroUsize::MIN)?.0)
    }

    fn time(&mut self, inputs: &Tensors, times: NonZeroUsize) -> Result<(Tensors, Duration)> {
        calling(|py| {
            let arrays = PyDict::new(py);
            for (name, tensor) in inputs {
                arrays.set_item(name, tensors::to_array(py, tensor)?)?;
            }
            let timed = self.0.bind(py).call_method1("time", (arrays, times.get()))?;
            let (outputs, nanoseconds): (Bound<'_, PyDict>, u64) = timed.extract()?;
            Ok((tensors::from_feed(&outputs)?, Duration::from_nanos(nanoseconds)))
        })
    }
}
