//! The core's jobs that look at a model, draw it or time it.

use std::num::NonZeroUsize;
use std::time::Duration;

use graphwright::check::{self, InputOptions};
use graphwright::internal::jobs::{self, BenchOptions};
use graphwright::{Result, ir};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::jobs::{ORIGIN, Options, Reply, of_report, reply};
use crate::long_call::long_call;
use crate::model::Model;
use crate::options::{self, get};
use crate::tensors;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(benchmark, module)?)?;
    module.add_function(wrap_pyfunction!(diff, module)?)?;
    module.add_function(wrap_pyfunction!(draw, module)?)?;
    module.add_function(wrap_pyfunction!(generate_inputs, module)?)?;
    module.add_function(wrap_pyfunction!(inspect, module)?)?;
    module.add_function(wrap_pyfunction!(list_passes, module)?)
}

#[pyfunction]
fn inspect(model: &Model, job: &Options) -> PyResult<Reply> {
    let mut sizes = InputOptions::default();
    options::add_sizes(&mut sizes, job)?;
    let plan = get::<Option<String>>(job, "plan")?.map(|level| level.parse()).transpose().or_raise(job.py())?;
    let inspect = jobs::Inspect { sizes, plan, graph: get(job, "graph")?, shows_all: get(job, "all")? };
    reply(job.py(), |host| of_report(&inspect.run(&model.0, ORIGIN, host)?))
}

/// The text is cut short unless `all` is set, and the data never is.
#[pyfunction]
fn diff(py: Python<'_>, before: &Model, after: &Model, all: bool) -> PyResult<Reply> {
    reply(py, |_| {
        let mut rendered = of_report(&jobs::diff(&before.0, &after.0, true).0)?;
        if !all {
            rendered.text = of_report(&jobs::diff(&before.0, &after.0, false).0)?.text;
        }
        Ok(rendered)
    })
}

#[pyfunction]
fn list_passes(name: Option<&str>, all: bool, passes: &Options) -> PyResult<Reply> {
    let options = options::passes(passes)?;
    reply(passes.py(), |_| of_report(&jobs::list_passes(name, &options, all)?))
}

#[pyfunction]
fn draw(model: &Model, job: &Options, passes: &Options, comparing: Option<&Options>) -> PyResult<Reply> {
    let (name, outputs, passes) = (get(job, "name")?, get(job, "outputs")?, options::passes(passes)?);
    let (times, options) = (get(job, "times")?, comparing.map(options::comparing).transpose()?);
    let opset = get(job, "opset")?;
    reply(job.py(), |host| {
        let comparing = options.map(|options| move |model: &ir::Model| options.of(model));
        let verify = comparing.as_ref().map(|comparing| comparing as jobs::Comparing);
        let draw = jobs::Draw { name, outputs, level: passes.level, opset, passes, verify, times };
        Ok(draw.run(model.0.clone(), ORIGIN, host, of_report)?.0)
    })
}

#[pyfunction]
fn benchmark(models: Vec<(String, Py<Model>)>, job: &Options, passes: &Options, inputs: &Options) -> PyResult<Reply> {
    let (py, mut options) = (job.py(), BenchOptions::default());
    let levels = get::<Vec<String>>(job, "levels")?.iter().map(|name| name.parse()).collect::<Result<_>>();
    let engines = get::<Vec<String>>(job, "engines")?.iter().map(|name| name.parse()).collect::<Result<_>>();
    (options.levels, options.engines) = (levels.or_raise(py)?, engines.or_raise(py)?);
    (options.engine_optimizes, options.profile) = (get(job, "engine_optimizes")?, get(job, "profile")?);
    (options.batches, options.passes) = (get(job, "batches")?, options::passes(passes)?);
    options.rounds = get::<Option<NonZeroUsize>>(job, "rounds")?.unwrap_or(options.rounds);
    options.round_time = get::<Option<u64>>(job, "round_time")?.map_or(options.round_time, Duration::from_millis);
    let inputs = options::comparing(inputs)?;
    reply(py, |host| {
        let models: Vec<_> = models.iter().map(|(label, model)| (label.clone(), model.get().0.clone())).collect();
        let mut chosen = inputs.of(&models[0].1)?;
        if chosen.given.len() > 1 {
            return Err(graphwright::Error::Usage("--inputs must hold the inputs of one run".into()));
        }
        options.threads = chosen.threads.and_then(NonZeroUsize::new).unwrap_or(options.threads);
        (options.given, options.generated, options.provider) = (chosen.given.pop(), chosen.generated, chosen.provider);
        of_report(&jobs::bench(&models, &options, host)?)
    })
}

#[pyfunction]
fn generate_inputs<'py>(model: &Model, inputs: &Options<'py>) -> PyResult<Bound<'py, PyDict>> {
    let (py, options) = (inputs.py(), options::comparing(inputs)?);
    tensors::to_arrays(py, &long_call(py, || check::generate_inputs(&model.0, &options.of(&model.0)?.generated))?)
}
