//! A model that is ready to run.

use graphwright::check::{Engine, PlacedNode};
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
        let (passes, provider) = (options::passes(passes)?, options::provider(job)?);
        hosted(job.py(), |host| Prepared::new(model.0.clone(), engine, passes, threads, provider, host)).map(Session)
    }

    /// The inputs and the outputs.
    fn ports(&self, py: Python<'_>) -> PyResult<Ports> {
        ports(py, self.0.model())
    }

    /// Takes packed arrays by name, and returns arrays by name.
    fn run<'py>(&self, inputs: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let (py, inputs) = (inputs.py(), tensors::from_feed(inputs)?);
        tensors::to_arrays(py, &long_call(py, || self.0.run(&inputs))?)
    }

    /// Each provider that took part in the first run, with the name and the operator of its nodes.
    fn placement(&self, py: Python<'_>) -> Option<Vec<(String, Vec<[String; 2]>)>> {
        let describe = |node: &PlacedNode| [node.node.clone(), node.operator.clone()];
        let placement = py.detach(|| self.0.placement())?;
        Some(
            placement
                .providers()
                .map(|(name, nodes)| (name.into(), nodes.into_iter().map(describe).collect()))
                .collect(),
        )
    }
}
