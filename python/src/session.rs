//! A model that is ready to run.

use std::sync::{Mutex, PoisonError};

use graphwright::check::{Engine, PlacedNode};
use graphwright::exec;
use graphwright::internal::jobs::Prepared;
use graphwright::tensor::Tensor;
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

    fn decoder(&self, py: Python<'_>) -> PyResult<Decoder> {
        long_call(py, || self.0.decoder()).map(|decoder| Decoder(Mutex::new(decoder)))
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

/// A language model with its tokens so far. Threads that share it take turns.
#[pyclass(frozen, module = "graphwright._native")]
pub struct Decoder(Mutex<exec::Decoder>);

#[pymethods]
impl Decoder {
    fn start<'py>(&self, prompt: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
        let inputs = tensors::from_feed(prompt)?;
        self.call(prompt.py(), |decoder| decoder.start(&inputs))
    }

    fn extend<'py>(&self, tokens: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let tensor = tensors::from_array(tokens)?;
        self.call(tokens.py(), |decoder| decoder.extend(&tensor))
    }

    fn generate<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Bound<'py, PyAny>> {
        self.call(py, |decoder| decoder.generate(count))
    }
}

impl Decoder {
    fn call<'py>(
        &self,
        py: Python<'py>,
        work: impl FnOnce(&mut exec::Decoder) -> graphwright::Result<Tensor> + Send,
    ) -> PyResult<Bound<'py, PyAny>> {
        tensors::to_array(py, &long_call(py, || work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))?)
    }
}
