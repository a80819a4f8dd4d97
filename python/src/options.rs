//! The core's options, from the dictionaries that `graphwright._options` has checked.

use std::path::PathBuf;
use std::time::Duration;

use graphwright::check::{
    Bounds, BuildPrecision, Engine, InputOptions, ProviderOptions, Samples, Tensors, VerifyOptions,
};
use graphwright::internal::jobs::Tune;
use graphwright::ir::Model;
use graphwright::passes;
use graphwright::tune::{Choices, Runtime, TimerCommand, TuneOptions};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::OrRaise;
use crate::{tensors, timer};

/// An entry of a dictionary.
pub fn get<'py, T: FromPyObjectOwned<'py>>(options: &Bound<'py, PyAny>, key: &str) -> PyResult<T> {
    options.get_item(key)?.extract().map_err(Into::into)
}

/// Which passes run.
pub fn passes(given: &Bound<'_, PyAny>) -> PyResult<passes::Options> {
    let mut options = passes::Options::at(get::<String>(given, "level")?.parse().or_raise(given.py())?);
    options.target = get::<String>(given, "target")?.parse().or_raise(given.py())?;
    options.only = get(given, "passes")?;
    options.skip = get(given, "skip")?;
    options.exact_only = get(given, "exact")?;
    options.freeze_initializers = get(given, "freeze_initializers")?;
    options.growth_budget = get(given, "growth_budget")?;
    options.block_size = get(given, "block_size")?;
    options.keep = get(given, "keep")?;
    options.stop_after = get(given, "stop_after")?;
    options.nonempty_inputs = get(given, "nonempty_inputs")?;
    options.prove = get(given, "prove")?;
    options.binary_masks = get(given, "binary_masks")?;
    let tuning = get::<Option<PathBuf>>(given, "tuning")?.map(Choices::read).transpose();
    options.choices = tuning.or_raise(given.py())?.unwrap_or_default();
    options.custom = crate::rules::passes(&given.get_item("rules")?)?;
    Ok(options)
}

/// How to tune, if the job asks for it. The timer is a function, the words of a command, or no words.
pub fn tune(job: &Bound<'_, PyAny>) -> PyResult<Option<Tune>> {
    if !get::<bool>(job, "tune")? {
        return Ok(None);
    }
    let timer = job.get_item("timer")?;
    let runtime: Option<Box<dyn Runtime>> = if timer.is_callable() {
        Some(Box::new(timer::Callable(timer.unbind())))
    } else {
        let words: Vec<String> = timer.extract()?;
        words.split_first().map(|(program, arguments)| Box::new(TimerCommand::new(program, arguments)) as _)
    };
    let mut options = TuneOptions::default();
    if let Some(seconds) = get(job, "tune_seconds")? {
        options.budget = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    }
    let python = job.py().import("sys")?.getattr("executable")?.extract()?;
    Ok(Some(Tune { runtime, python, options, record: get(job, "save_tuning")? }))
}

/// The engine that an entry names, which must be usable.
pub fn engine(given: &Bound<'_, PyAny>) -> PyResult<Option<Engine>> {
    let usable = |name: String| name.parse().and_then(|engine: Engine| engine.require().map(|()| engine));
    get::<Option<String>>(given, "engine")?.map(usable).transpose().or_raise(given.py())
}

/// The provider that an entry describes.
pub fn provider(given: &Bound<'_, PyAny>) -> PyResult<Option<ProviderOptions>> {
    fn bounds<T>((min, opt, max): (T, T, T)) -> Bounds<T> {
        Bounds { min, opt, max }
    }
    let Some(given) = &get::<Option<Bound<'_, PyAny>>>(given, "provider")? else { return Ok(None) };
    let mut options = ProviderOptions::default();
    options.provider = get::<String>(given, "provider")?.parse().or_raise(given.py())?;
    (options.device, options.engine_cache) = (get(given, "device")?, get(given, "engine_cache")?);
    options.precision = match get::<Option<String>>(given, "precision")?.as_deref() {
        Some("fp16") => BuildPrecision::Fp16,
        Some(_) => BuildPrecision::Int8 { table: get(given, "int8_table")? },
        None => BuildPrecision::AsWritten,
    };
    options.profile.batch = get::<Option<_>>(given, "batch_profile")?.map(bounds);
    let shapes: Vec<(String, _)> = get(given, "shape_profile")?;
    options.profile.shapes.extend(shapes.into_iter().map(|(input, shapes)| (input, bounds(shapes))));
    Ok(Some(options))
}

/// Adds the entries `dims` and `shapes`.
pub fn add_sizes(options: &mut InputOptions, given: &Bound<'_, PyAny>) -> PyResult<()> {
    options.dims.extend(get::<Vec<(String, usize)>>(given, "dims")?);
    options.shapes.extend(get::<Vec<(String, Vec<usize>)>>(given, "shapes")?);
    Ok(())
}

/// How answers are compared. Files of inputs are read once the model is known that they are for.
pub struct Comparing {
    options: VerifyOptions,
    inputs: Vec<Inputs>,
}

enum Inputs {
    Arrays(Tensors),
    Path(PathBuf),
}

impl Comparing {
    /// The options for this reference.
    pub fn of(&self, model: &Model) -> graphwright::Result<VerifyOptions> {
        let mut options = self.options.clone();
        for inputs in &self.inputs {
            match inputs {
                Inputs::Arrays(arrays) => options.given.push(arrays.clone()),
                Inputs::Path(path) => {
                    options.given.extend(Samples::find_for(model, std::slice::from_ref(path))?.read(model)?)
                }
            }
        }
        Ok(options)
    }
}

/// Reads the dictionary of the `CheckOptions`.
pub fn comparing(given: &Bound<'_, PyAny>) -> PyResult<Comparing> {
    let mut options = VerifyOptions::default();
    options.engine = engine(given)?;
    options.threads = get(given, "threads")?;
    options.tolerance = get(given, "tolerance")?;
    (options.fp16, options.answers_only) = (get(given, "fp16")?, get(given, "answers_only")?);
    options.generated.seed = get(given, "seed")?;
    let ranges: Vec<(String, f64, f64)> = get(given, "ranges")?;
    options.generated.ranges.extend(ranges.into_iter().map(|(name, least, most)| (name, least..=most)));
    add_sizes(&mut options.generated, given)?;
    options.provider = provider(given)?;
    let inputs = |item: &Bound<'_, PyAny>| match item.cast::<PyDict>() {
        Ok(arrays) => tensors::from_feed(arrays).map(Inputs::Arrays),
        Err(_) => item.extract().map(Inputs::Path),
    };
    let inputs = get::<Vec<Bound<'_, PyAny>>>(given, "inputs")?.iter().map(inputs).collect::<PyResult<_>>()?;
    Ok(Comparing { options, inputs })
}
