//! A model that is ready to run.

use graphwright::check::Engine;
use graphwright::internal::jobs::Prepared;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::jobs::hosted;
use crate::long_call::long_call;
use crate::model::{Model, Ports, ports};
use crate::{options, tensors};

/// A prepared model, which threads may share.
#[pyclass(frozen, module = "graphwright._native")]
pub struct Session(Prepared);

#[pymethods]
impl Session {
    #[new]
    fn new(model: &Model, job: &Bound<'_, PyAny>, passes: &Bound<'_, PyAny>) -> PyResult<Session> {
        let (engine, threads) = (options::engine(job)?.unwrap_or(Engine::Native), options::get(job, "threads")?);
        let passes = options::passes(passes)?;
        hosted(job.py(), |host| Prepared::new(model.0.clone(), engine, passes, threads, host)).map(Session)
    }

    /// The inputs and the outputs.
    fn ports(&self, py: Python<'_>) -> PyResult<Ports> {
        ports(py, self.0.model())
    }

    /// Takes packed arrays by name, and returns arrays by name.
    fn run<'py>(&self, inputs: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let (py, inputs) = (inputs.py(), tensors::from_feed(inputs)?);
        let arrays = PyDict::new(py);
        for (name, tensor) in long_call(py, || self.0.run(&inputs))? {
            arrays.set_item(name, tensors::to_array(py, &tensor)?)?;
        }
        Ok(arrays)
    }
}
