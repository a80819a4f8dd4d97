//! The golden harness, for `graphwright.testing`.

use std::path::PathBuf;

use graphwright::check::Engine;
use graphwright::check::golden::{self, Harness, Outcome};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::long_call::long_call;
use crate::model::Model;
use crate::options::get;
use crate::rules;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(find_cases, module)?)?;
    module.add_function(wrap_pyfunction!(check_cases, module)?)?;
    module.add_function(wrap_pyfunction!(check_snapshot, module)?)
}

/// The cases at or below a path.
#[pyfunction]
fn find_cases(py: Python<'_>, root: PathBuf) -> PyResult<Vec<PathBuf>> {
    golden::find_cases(&root).or_raise(py)
}

/// Checks the cases at or below a path, and describes each one that fails.
#[pyfunction]
fn check_cases(py: Python<'_>, root: PathBuf, settings: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    let harness = harness(settings)?;
    long_call(py, || harness.check_all(&root).map(failures))
}

/// The same for a model and its snapshot.
#[pyfunction]
fn check_snapshot(
    py: Python<'_>,
    model: &Model,
    snapshot: PathBuf,
    settings: &Bound<'_, PyAny>,
) -> PyResult<Vec<String>> {
    let harness = harness(settings)?;
    long_call(py, || Ok(failures(vec![harness.check_model(&model.0, &snapshot)?])))
}

fn harness(settings: &Bound<'_, PyAny>) -> PyResult<Harness> {
    let engines: Vec<String> = get(settings, "engines")?;
    let oracles = engines.iter().map(|name| name.parse()).collect::<graphwright::Result<Vec<Engine>>>();
    let mut harness = long_call(settings.py(), || Harness::new(&oracles?))?;
    harness.bless = get(settings, "bless")?;
    harness.overrides = get(settings, "directives")?;
    harness.custom = rules::passes(&settings.get_item("rules")?)?;
    Ok(harness)
}

fn failures(outcomes: Vec<Outcome>) -> Vec<String> {
    outcomes.iter().filter(|outcome| !outcome.failures.is_empty()).map(Outcome::to_string).collect()
}
