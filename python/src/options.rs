//! The core's options, from the dictionaries that `graphwright._options` has checked.

use std::path::PathBuf;

use graphwright::check::{Engine, Tensors, VerifyOptions};
use graphwright::passes;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::tensors;

/// An entry of a dictionary.
pub fn get<'py, T: FromPyObjectOwned<'py>>(options: &Bound<'py, PyAny>, key: &str) -> PyResult<T> {
    options.get_item(key)?.extract().map_err(Into::into)
}

/// Which passes run.
pub fn passes(given: &Bound<'_, PyAny>) -> PyResult<passes::Options> {
    let mut options = passes::Options::at(get::<String>(given, "level")?.parse().or_raise(given.py())?);
    options.only = get(given, "passes")?;
    options.skip = get(given, "skip")?;
    options.exact_only = get(given, "exact")?;
    options.freeze_initializers = get(given, "freeze_initializers")?;
    options.growth_budget = get(given, "growth_budget")?;
    options.block_size = get(given, "block_size")?;
    options.keep = get(given, "keep")?;
    options.stop_after = get(given, "stop_after")?;
    options.binary_masks = get(given, "binary_masks")?;
    options.custom = crate::rules::passes(&given.get_item("rules")?)?;
    Ok(options)
}

/// The engine that an entry names, which must be usable.
pub fn engine(given: &Bound<'_, PyAny>) -> PyResult<Option<Engine>> {
    let usable = |name: String| name.parse().and_then(|engine: Engine| engine.require().map(|()| engine));
    get::<Option<String>>(given, "engine")?.map(usable).transpose().or_raise(given.py())
}

/// How answers are compared.
pub fn comparing(given: &Bound<'_, PyAny>) -> PyResult<VerifyOptions> {
    let mut options = VerifyOptions::default();
    options.engine = engine(given)?;
    options.threads = get(given, "threads")?;
    options.tolerance = get(given, "tolerance")?;
    options.given = get::<Vec<Bound<'_, PyAny>>>(given, "inputs")?.iter().map(feed).collect::<PyResult<_>>()?;
    options.generated.seed = get(given, "seed")?;
    let ranges: Vec<(String, f64, f64)> = get(given, "ranges")?;
    options.generated.ranges.extend(ranges.into_iter().map(|(name, least, most)| (name, least..=most)));
    options.generated.dims.extend(get::<Vec<(String, usize)>>(given, "dims")?);
    options.generated.shapes.extend(get::<Vec<(String, Vec<usize>)>>(given, "shapes")?);
    Ok(options)
}

/// One set of inputs: packed arrays, or the path of an `.npz` file.
pub fn feed(given: &Bound<'_, PyAny>) -> PyResult<Tensors> {
    match given.cast::<PyDict>() {
        Ok(arrays) => tensors::from_feed(arrays),
        Err(_) => graphwright::npz::read(given.extract::<PathBuf>()?).or_raise(given.py()),
    }
}
